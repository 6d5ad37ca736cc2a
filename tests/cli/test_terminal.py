"""`run`, `triage`, `diff` and `replay`, as a user starts them."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from passblame import __version__
from passblame.cli import main
from passblame.cli import passblame as group
from tests.environments.projects import commit, git, write
from tests.results.samples import PASS, jsonl, launch, miscompile, section

ROOT = Path(__file__).parents[2]
PASSES = {"test_a.py": "def test_a(): pass"}


@pytest.fixture(autouse=True)
def _plain_surroundings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)


def passblame(folder, *arguments, command=(sys.executable, "-m", "passblame")):
    return subprocess.run([*command, *arguments], cwd=folder, capture_output=True, text=True)


def report(folder, name, *arguments, **options):
    done = passblame(folder, name, "--format", "json", *arguments, **options)
    found = json.loads(done.stdout)
    assert done.returncode == ["clean", "regressed", "inconclusive"].index(found["verdict"])
    return found


@pytest.fixture
def call(capsys):
    """The command in this process, for what starts no runner."""

    def call(*arguments):
        with pytest.raises(SystemExit) as caught:
            main(arguments)
        return caught.value.code, *capsys.readouterr()

    return call


def example_with_new_pin(tmp_path):
    folder = tmp_path / "pooling"
    shutil.copytree(ROOT / "examples/pooling", folder, ignore=shutil.ignore_patterns("__py*"))
    commit(folder, {".gitignore": "__pycache__"})
    return write(folder, {"requirements.txt": "triton==3.8.0\n"})


def test_triage_names_the_pass_behind_a_new_pin_and_replay_shows_it(tmp_path):
    folder = example_with_new_pin(tmp_path)
    found = report(folder / "kernels", "triage", "--reduce", "--out", str(tmp_path / "out"))
    (finding,) = found["findings"]
    assert (found["verdict"], found["launches"]["judged"]) == ("regressed", 5)
    assert (finding["status"], finding["kernel"]) == ("new", "pool_kernel")
    assert (finding["culprit"]["pass"], finding["culprit"]["confidence"]) == (PASS, "confirmed")
    assert finding["location"]["path"] == "kernels/pooling.py"
    assert git(folder, "status", "--porcelain") == "M requirements.txt"
    assert report(tmp_path, "diff", "out", tmp_path / "out")["findings"] == found["findings"]
    (bundle,) = (tmp_path / "out/artifacts").glob("*.zip")
    shown = passblame(tmp_path, "replay", str(bundle))
    assert (shown.returncode, "Triton 3.8.0" in shown.stdout) == (1, True)


@pytest.mark.full("runs a suite three times")
def test_a_known_finding_blocks_nothing(tmp_path):
    folder = example_with_new_pin(tmp_path)
    arguments = ("--with", "triton==3.8.0", "--out", str(tmp_path / "out"))
    selection = ("--", "tests/test_pooling.py::test_no_events")
    (finding,) = report(folder, "run", *arguments, *selection)["findings"]
    config = f"tests: {selection[1]}\nknown: [{{id: {finding['id']}, reason: reported}}]"
    write(folder, {".github/passblame.yml": config})
    assert report(folder, "run", *arguments)["verdict"] == "clean"


def test_a_new_failure_is_run_again_before_it_is_blamed(tmp_path):
    suite = "import os\ndef test_broken(): {}\ndef test_once(): {}"
    folder = tmp_path / "project"
    commit(folder, {"sub/test_a.py": suite.format("pass", "pass")})
    once = f"os.path.exists({str(tmp_path / 'ran')!r}) or os.mkdir({str(tmp_path / 'ran')!r}).x"
    write(folder, {"sub/test_a.py": suite.format("1 / 0", once)})
    found = report(folder / "sub", "triage", "--base", "main", "--out", str(tmp_path / "out"))
    statuses = {finding["tests"][0]: finding["status"] for finding in found["findings"]}
    assert statuses == {"test_a.py::test_broken": "new", "test_a.py::test_once": "suspected"}


def test_base_is_checked_out_at_the_same_path_each_time_so_that_compiles_are_reused(tmp_path):
    commit(tmp_path, PASSES)
    logs = [passblame(tmp_path, "triage", "--base=HEAD", "--out=out").stderr for _ in range(2)]
    first, second = (re.search(r"rootdir: (.*/checkout)", log)[1] for log in logs)
    assert first == second and not os.path.exists(first)


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["run", "--out=out"], ["triage", "--base=HEAD", "--out=out"], ["diff", "a", "a"]],
    ids=lambda arguments: arguments[0],
)
def test_the_terminal_needs_none_of_the_service_s_libraries(tmp_path, arguments):
    commit(tmp_path, PASSES | {"a": jsonl(section(launch())).decode()})
    script = """if True:
        import atexit, sys
        atexit.register(lambda: print("loaded:", *sys.modules, file=sys.stderr))
        from passblame.cli import main
        main()"""
    done = passblame(tmp_path, *arguments, command=(sys.executable, "-c", script))
    loaded = set(done.stderr.rpartition("loaded:")[2].split())
    assert "click" in loaded and done.stdout and "test session" not in done.stdout
    heavy = {"github", "sqlalchemy", "aiohttp", "jsonschema", "yaml", "torch", "triton", "numpy"}
    assert loaded & heavy == set()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "--arch", "sm_1"], "sm_90"),
        (["run", "-k", "pool"], "pytest's options go after `--`"),
        (["run", "--cell", "h100"], "Cells: default"),
        (["run", "--config", "bad.yml"], "bad.yml, line 1: unknown key `test`"),
        (["run", "--out", "bad.yml/out"], "cannot write to"),
        (["run", "--out", "out", "--python", "/nowhere"], "no Python at /nowhere"),
        (["run", "--out", "out", "--with", "triton=3"], "is not a requirement"),
        (["triage"], "not in a git repository"),
        (["diff", "bad.yml", "bad.yml"], "bad.yml: not results of passblame"),
        (["diff", "gone", "gone"], "No such file"),
    ],
)
def test_bad_input_is_an_inconclusive_report(call, tmp_path, arguments, words):
    write(tmp_path, {"bad.yml": "test: a"})
    code, out, err = call(*arguments, "--format=json")
    assert (code, json.loads(out)["verdict"]) == (2, "inconclusive")
    assert words in out and words in err


def test_an_unexpected_exception_exits_2(call, monkeypatch):
    monkeypatch.setattr("passblame.cli.diff.read_run", lambda path, side: 1 / 0)
    code, out, err = call("diff", "a", "b", "--format", "json")
    assert (code, json.loads(out)["verdict"]) == (2, "inconclusive")
    assert "ZeroDivisionError" in err


@pytest.mark.parametrize("view", ["text", "markdown", "json"])
def test_diff_exits_by_its_verdict(call, tmp_path, view):
    (tmp_path / "good").write_bytes(jsonl(section(launch())))
    (tmp_path / "bad").write_bytes(jsonl(section(launch(miscompile()))))
    code, out, err = call("diff", "good", "bad", "--format", view)
    assert (code, PASS in out, err) == (1, True, "")
    assert call("diff", "bad", "good", "--format", view)[0] == 0


def test_the_version_and_a_mistyped_command(call):
    assert call("--version") == (0, f"passblame {__version__}\n", "")
    code, _, err = call("traige")
    assert (code, "Did you mean triage?" in err) == (2, True)


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        ({"compiler": "triton", "compiler_version": "3.8.0 @ ./x.whl"}, "not a version"),
        ({"compiler": "triton", "compiler_version": "3.8.0\n"}, "not a version"),
        ({"compiler": "other", "compiler_version": "1.0"}, "known compilers: triton"),
        ([], "is not a reproducer"),
    ],
)
def test_a_bundle_cannot_choose_what_is_installed(call, tmp_path, manifest, words):
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
    code, out, err = call("replay", "bundle.zip")
    assert (code, out, words in err) == (2, "", True)


@pytest.mark.parametrize(
    "name", ["run", "triage", "diff", "replay", "bisect", "trace", "judge", "init", "doctor", "job"]
)
def test_the_manual_names_every_option(name):
    options = {o for p in group.get_command(None, name).params for o in p.opts if o[0] == "-"}
    assert options <= set(re.findall(r"--[\w-]+", (ROOT / "docs/reference/cli.md").read_text()))


@pytest.mark.full("builds and installs passblame")
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_outside_the_checkout_it_names_the_pass(tmp_path, way):
    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":  # `build` makes the sdist, and the wheel from that
        subprocess.run([sys.executable, "-m", "build", "-o", "dist", ROOT], check=True)
        (source,) = tmp_path.glob("dist/*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "own"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", "own/bin/python", "install", "--no-compile"]
    subprocess.run([*pip, "-q", source], check=True)
    # passblame's own environment has no torch, so the suite runs in this one.
    arguments = ("--python", sys.executable, "--out", str(tmp_path / "out"))
    command = (os.fspath(tmp_path / "own/bin/passblame"),)
    done = passblame(example_with_new_pin(tmp_path), "triage", *arguments, command=command)
    assert (done.returncode, PASS in done.stdout) == (1, True), done.stderr
