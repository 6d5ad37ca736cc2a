"""`passblame job` on real repositories, with the real runner."""

import json
import os
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from passblame.jobs.sections import carry_section
from passblame.results import read_results
from passblame.spec import Cell, JobKind, JobSpec, Recipe, Side, to_json
from passblame_runner.records import End
from tests.environments.projects import (
    commit,
    offline_index,  # noqa: F401
    project_files,
    wheel,
    write,
)
from tests.environments.sandboxes import needs_landlock
from tests.results.samples import environment, jsonl, launch, section

pytestmark = pytest.mark.usefixtures("index")

HANGS = """
    import os, subprocess, time

    def test_first(): pass

    def test_hangs():
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        with open(os.environ["PIDS"], "w") as file:
            print(os.getpid(), child.pid, file=file)
        time.sleep(600)
"""


def telling(expression, setup=""):
    """A suite whose one test is skipped with the value of `expression` as the reason."""
    body = f"def test_it():\n    pytest.skip(json.dumps({expression}))\n"
    return {"test_it.py": f"import importlib.util, json, os, sys, pytest\n{setup}\n{body}"}


def told(side):
    assert side.complete, side.end
    (test,) = side.tests
    assert test.outcome == "skipped", test.log
    return json.loads(test.message.removeprefix("Skipped: "))


def start(tmp_path, commits, *options, recipe=None, kind=JobKind.VALIDATE, **fields):
    names = ("base", "head")[-len(commits) :]
    sides = tuple(Side(n, c, recipe or Recipe()) for n, c in zip(names, commits, strict=True))
    spec = JobSpec("1", kind, "o/n", Cell(device="cpu"), sides, **fields)
    (tmp_path / "spec.json").write_text(to_json(spec))
    arguments = ["spec.json", "--source", "source", "--out", "out", "--work", "work", *options]
    return subprocess.Popen([sys.executable, "-m", "passblame", "job", *arguments], cwd=tmp_path)


def finish(process, tmp_path):
    assert process.wait(120) == 0
    assert not list((tmp_path / "work").iterdir())
    return read_results(tmp_path / "out/results.jsonl").sections


def run(tmp_path, *arguments, **options):
    return finish(start(tmp_path, *arguments, **options), tmp_path)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def test_each_side_gets_its_own_commit_and_pins(tmp_path, index):
    wheel(index, "alpha", "1.0")
    wheel(index, "alpha", "2.0")
    suite = telling("alpha.VERSION", "import alpha")
    commits = [commit(tmp_path / "source", suite | {"r.txt": f"alpha=={v}.0"}) for v in "12"]
    base, head = run(tmp_path, commits, recipe=Recipe(requirements="r.txt"))
    assert (told(base), told(head)) == ("1.0", "2.0")
    assert [side.environment.commit for side in (base, head)] == commits


@pytest.mark.parametrize(("kind", "needs"), [("retry", [("test_it.py::test_a",)]), ("trials", [])])
def test_both_sides_get_further_seeds_and_a_retrys_head_its_order(tmp_path, kind, needs):
    suite = {"test_it.py": "X = []\ndef test_a(): X.append(1)\ndef test_b(): assert not X\n"}
    commits = [commit(tmp_path / "source", suite)] * 2
    only = ("test_it.py::test_b",)
    base, head = run(tmp_path, commits, kind=JobKind(kind), rounds=4, only_tests=only)
    assert base.complete and head.complete
    assert [test.passes for test in (*base.tests, head.tests[0])] == [3, 3]
    assert [test.needs for test in head.tests[1:]] == needs


def test_tested_code_gets_the_runner_alone_no_secret_and_no_shared_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSBLAME_WEBHOOK_SECRET", "hush")
    monkeypatch.setenv("GH_TOKEN", "hush")
    monkeypatch.setenv("PIP_INDEX_URL", "https://bot:hush@index.invalid/simple")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    shared = str(tmp_path / "cache")
    facts = f"""[
        os.listdir(os.environ["PYTHONPATH"]),
        [k for k, v in os.environ.items() if "hush" in v or {shared!r} in v],
        "/work/passblame-" in os.environ["HOME"],
    ]"""
    (head,) = run(tmp_path, [commit(tmp_path / "source", telling(facts))])
    assert told(head) == [["passblame_runner"], [], True]
    assert not (tmp_path / "cache/compiles").exists()


@pytest.mark.parametrize("style", ["path", "finder"])
def test_an_editable_install_does_not_give_base_the_code_of_head(tmp_path, style):
    source = tmp_path / "source"
    suite = telling("[alpha.X, bool(importlib.util.find_spec('added'))]", "import alpha")
    first = commit(source, suite | {"lib/alpha.py": "X = 'base'"})
    write(source, {"lib/alpha.py": "X = 'head'", "lib/added.py": ""})
    venv.create(source / ".venv", symlinks=True)
    hook = "import __editable___alpha_finder" if style == "finder" else str(source / "lib")
    files = {
        "alpha.pth": f"{Path(pytest.__file__).parents[1]}\n{hook}\n",
        "__editable___alpha_finder.py": f"import sys; sys.path.append({str(source / 'lib')!r})",
    }
    write(next(source.glob(".venv/lib/*/site-packages")), files)
    base, head = run(tmp_path, [first, None], recipe=Recipe(python=str(source / ".venv")))
    assert (told(base), told(head)) == (["base", False], ["head", True])


def test_a_src_layout_is_tested_rather_than_an_installed_copy(tmp_path):
    files = project_files("click", "X = 1") | telling("click.X", "import click")
    (head,) = run(tmp_path, [commit(tmp_path / "source", files)])
    assert told(head) == 1


CONFINED = [
    pytest.param(("--confine",), marks=pytest.mark.full("needs bubblewrap")),
    pytest.param(("--confine", "--sandbox=landlock"), marks=needs_landlock),
]


@pytest.mark.parametrize("options", [(), *CONFINED])
def test_install_sees_the_environment_and_can_replace_its_packages(tmp_path, options):
    suite = telling("[click.X, sys.prefix.endswith('head/venv')]", "import click, numpy")
    source = tmp_path / "source"
    recipe = Recipe(install="python -c 'import numpy'\npip install -q -e .")
    first = commit(source, project_files("click", "X = 1") | suite)
    (head,) = run(tmp_path, [first], *options, recipe=recipe)
    assert told(head) == [1, True]


def test_a_side_that_cannot_be_set_up_says_why_and_the_other_runs(tmp_path):
    first = commit(tmp_path / "source", telling("1") | {"build.sh": "echo no cmake; exit 3"})
    second = commit(tmp_path / "source", {"build.sh": ""})
    base, head = run(tmp_path, [first, second], recipe=Recipe(install="sh build.sh"))
    assert (base.end.error, base.end.log) == ("the install command exited with code 3", "no cmake")
    assert (base.damage, told(head)) == (None, 1)
    base, head = run(tmp_path, ["0" * 40, second], recipe=Recipe(requirements="r.txt"))
    assert "has no commit 0000" in base.end.error
    assert head.end.error == "there is no requirements file r.txt"


def test_base_runs_the_test_files_that_it_has(tmp_path):
    first = commit(tmp_path / "source", telling("1"))
    second = commit(tmp_path / "source", {"test_new.py": "def test_new(): pass"})
    arguments = ("-q", "test_new.py", "test_it.py", "-k", "test")
    base, head = run(tmp_path, [first, second], pytest_args=arguments)
    assert (told(base), len(head.tests)) == (1, 2)


def test_base_runs_nothing_when_it_has_none_of_the_paths(tmp_path):
    first = commit(tmp_path / "source", telling("1"))
    second = commit(tmp_path / "source", {"test_new.py": "def test_new(): pass"})
    base, head = run(tmp_path, [first, second], pytest_args=("test_new.py",))
    assert (base.complete, len(base.tests), len(head.tests)) == (True, 0, 1)


def test_a_path_that_head_lacks_fails_its_side(tmp_path):
    first = commit(tmp_path / "source", telling("1"))
    base, head = run(tmp_path, [first, first], pytest_args=("test_it.py", "test_lost.py"))
    assert told(base) == 1
    assert "not found: test_lost.py" in head.end.error


def test_both_sides_give_a_script_its_arguments(tmp_path):
    script = {"tests/bench.py": "import sys; sys.exit(' '.join(sys.argv[1:]))"}
    first = commit(tmp_path / "source", script)
    sides = run(tmp_path, [first, first], pytest_args=("tests/bench.py", "128", "out.csv"))
    assert [side.tests[0].message for side in sides] == ["SystemExit: 128 out.csv"] * 2


def test_dropping_a_path_does_not_make_a_script_of_the_next(tmp_path):
    first = commit(tmp_path / "source", telling("1") | {"helpers.py": ""})
    second = commit(tmp_path / "source", {"test_new.py": "def test_new(): pass"})
    arguments = ("test_new.py", "helpers.py", "test_it.py")
    base, head = run(tmp_path, [first, second], pytest_args=arguments)
    assert (told(base), len(head.tests)) == (1, 2)


def test_an_install_that_hangs_is_ended_with_its_children(tmp_path):
    first = commit(tmp_path / "source", {"a": ""})
    install = f"setsid sleep 600 & echo $! > {tmp_path}/pid; echo building; sleep 600"
    (head,) = run(tmp_path, [first], recipe=Recipe(install=install), budget_seconds=4)
    assert (head.end.error, head.end.log) == ("the install command ran out of time", "building")
    wait_for(lambda: is_gone(int((tmp_path / "pid").read_text())))


def test_sigterm_ends_every_process_and_closes_both_sections(tmp_path, monkeypatch):
    pids = tmp_path / "pids"
    monkeypatch.setenv("PIDS", str(pids))
    first = commit(tmp_path / "source", {"test_it.py": HANGS})
    process = start(tmp_path, [first, first])
    try:
        wait_for(lambda: pids.exists() and pids.read_text())
    finally:
        process.send_signal(signal.SIGTERM)
    base, head = finish(process, tmp_path)
    assert "stopped" in base.end.error and "stopped by SIGTERM" in head.end.error
    assert (base.damage, head.damage, base.tests[0].outcome) == (None, None, "passed")
    wait_for(lambda: all(map(is_gone, pids.read_text().split())))


def test_the_tests_do_not_outlive_a_job_that_is_killed(tmp_path, monkeypatch):
    pids = tmp_path / "pids"
    monkeypatch.setenv("PIDS", str(pids))
    suite = HANGS.replace(", start_new_session=True", "")
    with start(tmp_path, [commit(tmp_path / "source", {"test_it.py": suite})]) as process:
        try:
            wait_for(lambda: pids.exists() and pids.read_text())
        finally:
            process.kill()
    wait_for(lambda: all(map(is_gone, pids.read_text().split())))


READS = """import alpha, beta
def can(use, path):
    try:
        return use(path) is not None
    except OSError:
        return False
def read(path):
    return os.open(path, os.O_RDONLY)
def write(path):
    return os.open(path, os.O_WRONLY)
"""


@pytest.mark.parametrize("options", CONFINED)
def test_a_confined_job_sees_no_secret_and_cannot_change_shared_packages(tmp_path, index, options):
    wheel(index, "alpha", "1.0")
    write(tmp_path, {"key": "hush"})
    unseen = [str(tmp_path / name) for name in ("key", "source", "spec.json", "out")]
    facts = f"[can(write, alpha.__file__), beta.X, any(can(read, path) for path in {unseen})]"
    files = telling(facts, READS) | project_files("beta", "X = 2")
    first = commit(tmp_path / "source", files | {"r.txt": "alpha==1.0\n."})
    options = (*options, "--hide", str(tmp_path))
    (head,) = run(tmp_path, [first], *options, recipe=Recipe(requirements="r.txt"))
    assert told(head) == [False, 2, False]
    shared = [path.name[:9] for path in (tmp_path / "cache/packages").glob("[!.]*")]
    assert shared == ["alpha-1.0"]


def carried(tmp_path):
    (tmp_path / "out").mkdir()
    carry_section(tmp_path / "side", tmp_path / "out", environment(), End(0, 0, "it broke"))
    (only,) = read_results(tmp_path / "out/results.jsonl").sections
    assert only.damage is None
    return only


def test_a_torn_section_is_closed_with_what_it_holds(tmp_path):
    torn = jsonl(section(launch(), cut_off=True)).decode() + '{"type":"te'
    write(tmp_path, {"side/results.jsonl": torn})
    assert carried(tmp_path).end == End(1, 1, "it broke")


def test_one_side_cannot_speak_for_the_other(tmp_path):
    both = jsonl(section(launch()), section(side="base")).decode()
    write(tmp_path, {"side/results.jsonl": both})
    assert carried(tmp_path).environment.side == "head"


def test_links_in_a_side_s_output_are_not_followed(tmp_path):
    write(tmp_path, {"secret": jsonl(section(launch())).decode(), "side/artifacts/plain": "ir"})
    (tmp_path / "side/results.jsonl").symlink_to(tmp_path / "secret")
    (tmp_path / "side/artifacts/link").symlink_to(tmp_path / "secret")
    os.mkfifo(tmp_path / "side/artifacts/pipe")
    assert carried(tmp_path).end == End(0, 0, "it broke")
    assert os.listdir(tmp_path / "out/artifacts") == ["plain"]
