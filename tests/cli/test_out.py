"""`--out` loses nothing that passblame did not write."""

import os

import pytest

from passblame.cli import main
from passblame.cli.out import KEPT_RUNS, filling, new_run_folder
from passblame.spec import Cell, JobKind, JobSpec, Side, to_json
from tests.environments.projects import write
from tests.results.samples import jsonl, launch, section

OURS = jsonl(section(launch())).decode()


def held(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def refused(capfd, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code == 2 and "would be lost" in "".join(capfd.readouterr())


def test_a_run_replaces_the_last_one_and_nothing_else(tmp_path):
    theirs = {"retry/results.jsonl": "mine", "retry/artifacts/a": "mine", "artifacts/b": "mine"}
    theirs["monday/results.jsonl"] = OURS
    write(tmp_path, theirs)
    jobs = {f"{folder}results.jsonl": OURS for folder in ("", "retry/", "any-name/")}
    with filling(tmp_path) as work:
        write(work, jobs | {"artifacts/c": "made"})
    jobs["retry-2/results.jsonl"] = OURS
    assert held(tmp_path) == jobs | theirs | {"artifacts/c": "made"}
    write(tmp_path, {"any-name/notes": "mine"})
    with filling(tmp_path) as work:
        write(work, {"results.jsonl": "second"})
    kept = {"artifacts/c": "made", "any-name/notes": "mine"}
    assert held(tmp_path) == theirs | kept | {"results.jsonl": "second"}


@pytest.mark.parametrize(
    "command",
    [
        "run",
        "triage --base-with triton",
        "bisect --package triton --releases 1.0,2.0",
        "job spec.json --source .",
    ],
)
def test_another_tools_results_are_not_overwritten(tmp_path, monkeypatch, capfd, command):
    spec = JobSpec("1", JobKind.VALIDATE, "o/n", Cell(), (Side("head", None),))
    files = {"out/results.jsonl": '{"type": "mine"}\n', "spec.json": to_json(spec)}
    monkeypatch.chdir(write(tmp_path, files))
    assert refused(capfd, *command.split(), "--out", "out")
    assert held(tmp_path) == files


@pytest.mark.parametrize("name", ["trace.html", "trace.perfetto.json"])
def test_trace_replaces_only_its_own_files(tmp_path, capfd, shared, name):
    trace = next((shared / "traces").rglob("*.trace.json*"))
    for _ in range(2):
        assert not refused(capfd, "trace", trace, "--out", tmp_path)
    (tmp_path / name).write_text("mine")
    assert refused(capfd, "trace", trace, "--out", tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_only_its_own_runs_leave_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("passblame.cli.out.cache_folder", lambda: tmp_path)
    names = ["1-mine", *(f"20200101-0000{n:02}-abcdefgh" for n in range(KEPT_RUNS))]
    for name in names:
        (tmp_path / "runs" / name).mkdir(parents=True)
        os.utime(tmp_path / "runs" / name, (0, 0))
    new = new_run_folder()
    assert sorted(os.listdir(new.parent)) == [names[0], *names[2:], new.name]
