"""Head takes base's verdict on a launch only where nothing that decides it has changed."""

import gzip
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.environments.projects import commit
from tests.harness import run_suite

SUITE = (Path(__file__).with_name("suites") / "reused.py").read_text()
EDITS = {
    '"""Base and head': '\n\n"""Lines have moved. Base and head',
    "    return n\n": "    return n + 1\n",
    "tl.constexpr(64)": "tl.constexpr(65)",
    "LARGEST = 63.0": "LARGEST = 64.0",
    '"DISABLE_LLVM_OPT", "0"': '"DISABLE_LLVM_OPT", "1"',
    "num_warps=1)": "num_warps=1, enable_fp_fusion=False)",
    ", passes.add_coalesce)": ", lambda manager: None)",
    "bytes(0)": "bytes(4)",
    "module.max_shared_mem)": "lambda device: 1 << 17)",
}


def side(folder, text, *options, **rest):
    folder.mkdir()
    (folder / "test_it.py").write_text(text)
    return run_suite(folder, options=["--cache", folder / "cache", *options], **rest)


def by_test(section):
    assert section.complete, section.end
    return {launch.test.partition("::test_")[2]: launch for launch in section.launches}


def plain(launch):
    """Less what differs between any two runs. `test_reuse_changes_no_count` has the builds."""
    inputs = None if launch.kernel.endswith("through") else launch.inputs
    return replace(launch, seconds=0, reused=False, inputs=inputs, builds=())


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sides") / "base"
    section = side(folder, SUITE, "--keep-evidence")
    assert not any(launch.problems or launch.reused for launch in section.launches)
    return folder / "out/artifacts"


def test_one_change_of_any_kind_is_judged_anew_and_no_record_differs(base, tmp_path):
    text = SUITE
    for old, new in EDITS.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    section = side(tmp_path / "with", text, "--evidence", base)
    reusing, anew = by_test(section), by_test(side(tmp_path / "without", text))
    assert {test.outcome for test in section.tests} == {"passed"}
    assert list(map(plain, reusing.values())) == list(map(plain, anew.values()))
    faulty = {test for test, launch in reusing.items() if launch.problems}
    assert faulty == {"copy[helper]", "copy[constant]", "float", "tuned[helper]"}
    reused = {test for test, launch in reusing.items() if launch.reused}
    # Of `tuned[helper]`, only a config that does not win has changed.
    assert reused == {"copy[nothing]", "tuned[nothing]", "tuned[helper]", "binary"}
    compiles = [
        len(list((tmp_path / name / "cache").glob("*/index"))) for name in ("with", "without")
    ]
    assert compiles[0] == compiles[1] - 4  # one of `copy`, and three configs
    assert not list((tmp_path / "with/out").glob("artifacts/*.evidence"))


def test_the_same_launches_need_no_compile_and_damaged_evidence_is_passed_over(base, tmp_path):
    given = shutil.copytree(base, tmp_path / "given")
    (given / "a.evidence").write_bytes(b"no gzip")
    (given / "b.evidence").write_bytes(gzip.compress(b"no evidence\n")[:-5])
    text = SUITE.partition("def test_table")[0]
    section = side(tmp_path / "head", text, "--evidence", given)
    assert len(section.launches) == 8 and all(launch.reused for launch in section.launches)
    assert not list((tmp_path / "head").glob("cache/*"))


@pytest.mark.full("needs another release")
def test_another_compiler_reuses_nothing(base, tmp_path):
    section = side(tmp_path / "head", SUITE, "--evidence", base, triton="3.8.0")
    assert section.launches and not any(launch.reused for launch in section.launches)


@pytest.mark.full("runs each sample twice")
@pytest.mark.parametrize("part", range(4))
def test_no_finding_of_the_samples_depends_on_it(shared, tmp_path, part):
    def findings(folder, truth, flag):
        options = ["--base=main", "--device=cpu", "--format=json", flag, *truth.get("options", [])]
        command = [sys.executable, "-m", "passblame", "triage", *options, "--"]
        done = subprocess.run(
            [*command, *truth.get("tests", ["."])], cwd=folder, capture_output=True
        )
        report = json.loads(done.stdout)
        found = [(each["id"], each["status"], each["tests"]) for each in report["findings"]]
        return report["verdict"], found, report["launches"] | {"reused": 0}

    for sample in sorted(shared.glob("prs/*/*/truth.json"))[part::4]:
        truth, folder = json.loads(sample.read_text()), tmp_path / sample.parent.name
        if truth.get("needs_gpu"):
            continue
        commit(shutil.copytree(sample.with_name("base"), folder), {".gitignore": "__pycache__"})
        if sample.with_name("head").is_dir():
            shutil.copytree(
                sample.with_name("head"), folder, dirs_exist_ok=True, copy_function=shutil.copy
            )
        for path in truth.get("removed", []):
            (folder / path).unlink()
        assert findings(folder, truth, "--reuse") == findings(folder, truth, "--no-reuse"), sample
