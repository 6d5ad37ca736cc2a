"""A service that is upgraded keeps all that the release stored, and carries on from there."""

import copy
import html
import json
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import pytest
import time_machine

from passblame import __version__
from passblame.results import read_results
from passblame.spec import from_json, to_json
from passblame.store import rows
from passblame.store.database import Database
from tests.released import kept
from tests.released.kept import GITHUB, KEPT, assert_holds
from tests.service.bots import get
from tests.service.nights import Nights

SECONDS = 600
PULL_RUN, SPEED_RUN, NIGHTLY_RUN = 1, 6, 7
# The ids that stood for a whole kernel or a whole file, and what they have become.
NARROWED = {
    "kernel-fault-5b520d6d": "kernel-fault-8fe1fd19",
    "test-failure-46d74541": "test-failure-80f412d3",
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The rows as the release left them, by table."""
    return kept.rows_in(kept.unpack_database(tmp_path_factory.mktemp("released") / "kept.db"))


@pytest.fixture
def database_url(database_url, released):
    kept.restore_database(database_url, released)
    return database_url


@pytest.fixture
def upgraded(database_url, hub, start_bot):
    """Today's service and runner, a minute after the release stopped."""
    with time_machine.travel(GITHUB["at"] + 60) as clock:
        nights = Nights(hub, clock, start_bot, SECONDS)
        nights.repo = kept.restore_github(hub)
        hub.on_dispatch = carry_out
        nights.bot = start_bot(database_url=database_url)
        nights.settle()
        yield nights
        nights.bot.stop()  # or the real date would make its schedules due


def carry_out(run):
    run.pick_up()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.json").write_text(to_json(run.spec))
        command = [sys.executable, "-m", "passblame", "job", "spec.json", "--out", "out"]
        subprocess.run([*command, "--source", run.repo.git.path], cwd=folder, check=True)
        run.finish(Path(folder, "out"))


def fetch(upgraded, path):
    status, body, _ = get(f"{upgraded.bot.url}/pages/{path}")
    assert status == 200, path
    return body


def page(upgraded, path):
    return html.unescape(fetch(upgraded, path).decode())


def report(upgraded, run):
    return json.loads(fetch(upgraded, f"runs/{run}/report.json"))


def released_report(run):
    return json.loads(narrowed((KEPT / "reports" / f"run-{run}.json").read_text()))


def narrowed(text):
    for old, new in NARROWED.items():
        text = text.replace(old, new)
    return text


def test_every_row_survives_the_migrations_and_decodes(database_url, released, tmp_path):
    assert all(released.values())
    database = Database(database_url)
    migrated = copy.deepcopy(released)
    for row in migrated["acceptances"]:
        row["finding"] = narrowed(row["finding"])
    migrated["acceptances"].sort(key=lambda row: row["finding"])
    for holder, key in (
        *((row, "cells") for row in migrated["regressions"]),
        *(
            (r["outcome"], k)
            for r in migrated["runs"]
            if r["outcome"]
            for k in ("findings", "accepted")
        ),
    ):
        holder[key] = json.loads(narrowed(json.dumps(holder[key])))
    assert_holds(kept.rows_in(database_url), migrated)
    with database.read() as db:
        for name in released.keys() & vars(rows):
            assert len(getattr(rows, name).all(db)) == len(released[name])
        specs = {job.id: from_json(job.spec) for job in rows.jobs.all(db)}
    database.close()
    for file in released["files"]:
        if file["name"] == "results.jsonl":
            (path := tmp_path / file["name"]).write_bytes(zlib.decompress(file["deflated"]))
            results = read_results(path)
            assert all(results.side(side.name).complete for side in specs.pop(file["job_id"]).sides)
    assert not specs


def test_reports_and_pages_show_what_they_did(upgraded, released):
    for run in (PULL_RUN, NIGHTLY_RUN, SPEED_RUN):
        was, shown = released_report(run), page(upgraded, f"runs/{run}")
        assert_holds(report(upgraded, run), was)
        findings = was["findings"] + was["accepted"]
        assert findings and all(finding["id"] in shown for finding in findings)

    (miscompile,) = (each for each in released_report(PULL_RUN)["accepted"] if each["reproducer"])
    name = miscompile["reproducer"]["bundle"]
    (job,) = (file["job_id"] for file in released["files"] if file["name"].endswith(name))
    bundle = fetch(upgraded, f"runs/{PULL_RUN}/files/{job}/{name}")
    assert bundle == (KEPT / "reproducer.zip").read_bytes()

    overview = page(upgraded, "repositories/1")
    assert all(issue["title"] in overview for issue in GITHUB["issues"])
    for night in released["cell_runs"]:
        assert f"runs/{night['run_id']}" in page(upgraded, f"schedules/{night['subject_id']}")
        assert night["commit"][:7] in page(upgraded, f"runs/{night['run_id']}")
    for series in released["series"]:
        assert series["name"] in page(upgraded, f"schedules/{series['subject_id']}/series")
    for point in released["points"]:
        assert point["commit"][:7] in page(upgraded, f"series/{point['series_id']}")


def test_a_push_makes_its_baseline_anew_and_what_was_accepted_stays_so(upgraded, released):
    pull, (old,) = upgraded.repo.pulls[1], released["baselines"]
    comments = [*pull.comments]
    pull.push({"README.md": "after the upgrade"})
    upgraded.settle()

    run = upgraded.bot.rows("runs")[-1]
    now, was = report(upgraded, run.id), released_report(PULL_RUN)
    base = now["cells"][0]["base"]
    assert (run.head_commit, base["commit"]) == (pull.head_sha, old["commit"])
    assert base["runner_version"] == __version__ != old["runner_version"]

    def accepted(report):
        return sorted(
            (each["kind"], each["tests"], each["accepted"]) for each in report["accepted"]
        )

    assert (now["findings"], accepted(now)) == ([], accepted(was))
    assert (pull.check.conclusion, pull.comments) == ("success", comments)


def test_open_regressions_are_followed_to_their_fix_and_series_grow(upgraded, released, hub):
    repo = upgraded.repo
    issues = repo.bot_issues

    def states():
        assert repo.bot_issues == issues
        return {(each.open, each.state_reason, len(each.comments)) for each in issues}

    repo.commit({"README.md": "after the upgrade"})
    upgraded.night()
    assert len(hub.runs) == 2  # one for each schedule: nothing is new, or bisected again
    assert states() == {(True, None, 1)}

    good = GITHUB["pull"]["base"]
    changed = [path for _, path, _ in repo.git.changes(good, repo.head())]
    fix = repo.commit({path: repo.git.read(good, path) for path in changed})
    upgraded.night()
    assert states() == {(False, "completed", 2)}
    assert all(f"at `{fix[:7]}`" in issue.comments[-1].body for issue in issues)

    assert len(upgraded.bot.rows("series")) == len(released["series"])
    for series in released["series"]:
        old = [each["value"] for each in released["points"] if each["series_id"] == series["id"]]
        values = [point.value for point in upgraded.bot.rows("points", series_id=series["id"])]
        assert values == [*old, old[-1], old[0]]
