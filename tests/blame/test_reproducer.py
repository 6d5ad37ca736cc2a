"""A reproducer is smaller than its kernel, and shows the fault from its bundle alone."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from passblame_runner.blame.by_execution.bundle import BundleError, unpack
from tests.harness import case_file, copy_cases, environment, problems_of, run_suite, truth


def reduced(folder, name, seconds):
    section = run_suite(
        copy_cases(folder, [name]),
        f"--passblame-reduce-seconds={seconds}",
        triton="3.8.0",
        options=["--reduce"],
    )
    (problem,) = problems_of(section, case_file(name))
    return problem.reproducer, folder / "out" / "artifacts" / problem.reproducer.bundle


def replay(bundle, folder, triton):
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "passblame_runner.replay", shutil.copy(bundle, folder)]
    return subprocess.run(
        command, cwd=folder, env=environment(triton), capture_output=True, text=True
    )


slow = pytest.mark.full("reduces for long")


@pytest.mark.parametrize(
    "name",
    [
        "pooled-history",
        "codebook-lookup",
        *(pytest.param(n, marks=slow) for n in ("zero-points", "two-norms", "shard-sums")),
        *(pytest.param(n, marks=slow) for n in ("chunk-offsets", "int8-gemm", "streaming-scale")),
    ],
)
def test_the_fault_shows_again(tmp_path, name):
    reproducer, bundle = reduced(tmp_path, name, 6)
    assert reproducer.ops_after < reproducer.ops_before
    assert reproducer.module.strip() in reproducer.report
    assert str(tmp_path) not in reproducer.report
    shown = replay(bundle, tmp_path / "elsewhere", "3.8.0")
    assert shown.returncode == 1, shown.stderr
    # A fault in the PTX is replayed through the whole lowering.
    named = truth(name).get("fails_in", truth(name)["pass"])
    assert (" to llvm" if named == "convert-triton-gpu-to-llvm" else named) in shown.stdout
    if "3.9.0" in truth(name)["good"]:
        assert replay(bundle, tmp_path / "elsewhere", "3.9.0").returncode == 0


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (None, "cannot be read as a bundle"),
        ({"other.txt": ""}, "manifest.json"),
        ({"manifest.json": "{"}, "not a bundle"),
        ({"manifest.json": json.dumps({"version": 2})}, "format version 2"),
    ],
)
def test_a_bad_bundle_is_refused_with_its_cause(tmp_path, files, cause):
    path = tmp_path / "bundle.zip"
    path.write_text("not an archive")
    if files:
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    with pytest.raises(BundleError, match=cause):
        unpack(path)
