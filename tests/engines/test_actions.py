import os
from dataclasses import replace

import pytest

from passblame.config import Workflow
from passblame.engines import BadResults, CannotStart, State, actions
from passblame.engines.actions import ActionsEngine
from passblame.github.errors import Transient
from tests.engines.jobs import NAME, job_of
from tests.github_standin.runs import Run, zipped
from tests.results.samples import jsonl, passed, section


def results(test="test_a"):
    return {"results.jsonl": jsonl(section(passed(test)))}


def collected(engine, job, handle):
    return [test.id for test in engine.collect(job, handle).results.side("head").tests]


@pytest.fixture
def hub(checked_hub):
    return checked_hub


@pytest.fixture
def repo(hub):
    return hub.create_repo(NAME, private=True, workflow=True)


@pytest.fixture
def engine(hub):
    return ActionsEngine(hub.client(app=True))


@pytest.fixture
def job(repo):
    return job_of(repo, labels=("self-hosted", "h100"))


@pytest.mark.parametrize("answer", [200, 204, 422])
def test_from_dispatch_to_results(hub, engine, job, answer):
    hub.dispatch_answer, hub.listing_delay = answer, 3600
    handle = engine.start(job)
    (run,) = hub.runs
    assert (run.spec, run.labels, run.branch) == (job.spec, ["self-hosted", "h100"], "main")
    assert engine.poll(job, handle).state is State.QUEUED

    run.listed_at = 0
    run.pick_up()
    progress = engine.poll(job, handle)
    assert (progress.state, progress.url) == (State.RUNNING, run.html_url)

    run.finish(results())
    assert engine.poll(job, progress.handle).state is State.FINISHED
    assert collected(engine, job, progress.handle) == ["test_a"]
    assert engine.cancel(job, progress.handle) and run.conclusion == "success"


def test_an_uncertain_dispatch_is_found(hub, engine, job):
    hub.faults.next("POST", "dispatches", "lost")
    with pytest.raises(Transient):
        engine.start(job)
    assert engine.find(job) == str(hub.runs[0].id)
    assert engine.find(replace(job, spec=replace(job.spec, id="job-10"))) is None


def test_a_doubled_dispatch_is_cancelled_and_never_counted(hub, engine, job):
    hub.listing_delay = 3600
    for _ in range(2):
        hub.faults.next("POST", "dispatches", "lost-502")
        with pytest.raises(Transient):
            engine.start(job)
        assert engine.find(job) is None
    job = replace(job, starts=3)
    handle = engine.start(job)
    finished, latest, counted = hub.runs
    finished.finish(results("test_doubled"))
    finished.listed_at = 0
    assert engine.poll(job, handle).state is State.QUEUED

    counted.finish(results("test_counted"))
    assert collected(engine, job, handle) == ["test_counted"]
    assert not engine.cancel(job, handle)  # one run is still not accounted for
    latest.listed_at = 0
    assert engine.cancel(job, handle) and latest.conclusion == "cancelled"


def test_a_double_is_cancelled_as_soon_as_it_is_listed(hub, engine, job):
    engine.start(job)
    job = replace(job, starts=2)
    engine.poll(job, engine.start(job))
    assert [run.conclusion for run in hub.runs] == ["cancelled", None]
    assert engine.find(job) == str(hub.runs[1].id)


def test_only_the_bots_runs_on_the_trusted_branch_count(hub, repo, engine, job):
    path, inputs = ".github/workflows/passblame-job.yml", {"job": "job-1", "labels": "[]"}
    repo.commit({"a": "1"}, branch="other")
    with hub.acting():
        Run(repo, path, "other", "passblame[bot]", inputs)
        Run(repo, path, "main", "maintainer", inputs)
        Run(repo, path, "main", "passblame[bot]", inputs, event="pull_request")
    assert engine.find(job) is None


def test_a_dispatch_that_never_happened_is_given_up(engine, job):
    old = replace(job, asked_at=job.asked_at - 601)
    assert (engine.cancel(job, None), engine.cancel(old, None)) == (False, True)
    assert engine.poll(old, actions.UNLISTED).state is State.LOST


def waits(run):
    run.queued_at -= 3601


def dropped(run):
    run.queued_at -= 24 * 3600
    run.cancel()


def hangs(run):
    run.pick_up()
    run.queued_at = run.picked_up_at = run.picked_up_at - 3 * 3600


@pytest.mark.parametrize(
    ("happens", "state", "detail"),
    [
        (waits, State.NO_RUNNER, "no runner labelled self-hosted, h100 picked it up in 60 min"),
        (dropped, State.LOST, "after a day in its queue"),
        (lambda run: (waits(run), run.pick_up()), State.RUNNING, ""),
        (Run.time_out, State.TIMED_OUT, "stopped after 75 min"),
        (hangs, State.TIMED_OUT, "stopped after 75 min"),
        (Run.lose, State.LOST, "runner-1 stopped answering"),
        (Run.cancel, State.CANCELLED, "cancelled on GitHub"),
        (lambda run: (run.pick_up(), run.cancel()), State.CANCELLED, "cancelled on GitHub"),
        (lambda run: run.fail("Install passblame"), State.BROKEN, '"Install passblame" failed'),
        (lambda run: run.end("startup_failure"), State.BROKEN, "startup_failure"),
        (lambda run: run.finish(results(), "failure"), State.FINISHED, ""),
        (lambda run: run.repo.runs.clear(), State.LOST, "gone from GitHub"),
    ],
)
def test_endings_are_told_apart(hub, engine, job, happens, state, detail):
    handle = engine.start(job)
    happens(hub.runs[0])
    job = replace(job, asked_at=hub.runs[0].queued_at if hub.runs else job.asked_at)
    progress = replace(engine, patience=0).poll(job, handle)
    assert progress.state is state and detail in progress.detail


def test_a_stale_job_is_cancelled(hub, engine, job):
    handle = engine.start(job)
    hub.faults.next("POST", "cancel", 409)
    assert not engine.cancel(job, handle)
    hub.runs[0].pick_up()
    assert engine.cancel(job, handle) and engine.cancel(job, handle)
    assert hub.runs[0].conclusion == "cancelled"


def test_the_newest_attempt_is_collected(hub, engine, job):
    handle = engine.start(job)
    (run,) = hub.runs
    run.finish(results("test_first"))
    run.rerun()
    assert engine.poll(job, handle).state is State.QUEUED
    run.finish(results("test_second"))
    run.upload(results("test_other"), name="passblame-job-1-2-9")
    assert collected(engine, job, handle) == ["test_second"]


@pytest.mark.parametrize(
    ("uploaded", "changed", "why"),
    [
        (None, {}, "uploaded no results"),
        (results(), {"size": 2 << 20}, "over the limit of 1 MiB"),
        (results(), {"data": bytes(2 << 20)}, "over the limit of 1 MiB"),
        (results(), {"data": b"PK"}, "SHA-256"),
        (results(), {"expired": True}, "expired"),
        (zipped(results())[:-40], {}, "cut off or corrupt"),
        ({"other.txt": "x"}, {}, "holds no results.jsonl"),
    ],
    ids=range(7),
)
def test_a_bad_artifact_says_why(hub, engine, job, monkeypatch, uploaded, changed, why):
    monkeypatch.setattr(actions, "MAX_ARCHIVE_BYTES", 1 << 20)
    handle = engine.start(job)
    artifact = hub.runs[0].finish(uploaded)
    for name, value in changed.items():
        setattr(artifact, name, value)
    with pytest.raises(BadResults, match=why):
        engine.collect(job, handle)


def test_the_store_gets_no_credentials_from_netrc(hub, engine, job, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login bot password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    handle = engine.start(job)
    hub.runs[0].finish(results()).digest = None  # as on Enterprise Server
    assert collected(engine, job, handle) == ["test_a"]


def test_the_workflow_may_live_in_a_private_repository_of_the_same_owner(hub, repo):
    public = hub.create_repo("kernels/public")
    hub.create_repo("kernels/runners", private=True, workflow=True).commit({"a": "1"}, "stable")
    engine = ActionsEngine(hub.client(app=True), Workflow("kernels/runners", ref="stable"))

    handle = engine.start(job_of(public))

    (run,) = hub.runs
    assert (run.repo.name, run.branch) == ("kernels/runners", "stable")
    assert engine.find(job_of(public)) == handle
    with pytest.raises(CannotStart, match="must have the same owner as others/public"):
        engine.start(job_of(hub.create_repo("others/public")))
    with pytest.raises(CannotStart, match="is private"):
        engine.start(job_of(repo))


def test_what_cannot_start_says_why(hub, repo, engine):
    with pytest.raises(CannotStart, match="`passblame init` writes it"):
        engine.start(job_of(hub.create_repo("kernels/bare")))
    with pytest.raises(CannotStart, match="65,535 characters"):
        engine.start(job_of(repo, only_tests=(os.urandom(70_000).hex(),)))
    with pytest.raises(CannotStart, match="cannot be a job's id"):
        engine.start(job_of(repo, id="../job"))
    hub.app_permissions["actions"] = "read"
    with pytest.raises(CannotStart, match="403 Resource not accessible"):
        ActionsEngine(hub.client(app=True)).start(job_of(repo))


def test_a_retry_of_thousands_of_tests_fits(hub, repo, engine):
    tests = tuple(f"tests/test_core.py::test_dot[float16-{n}-{n * 7 % 64}]" for n in range(5000))
    engine.start(job_of(repo, only_tests=tests))
    assert hub.runs[0].spec.only_tests == tests


def test_a_renamed_workflow_repository_serves_until_it_changes_owner(hub):
    job = job_of(hub.create_repo("kernels/public"))
    home = hub.create_repo("kernels/runners", private=True, workflow=True)
    engine = ActionsEngine(hub.client(), Workflow("kernels/runners"))
    home.rename("kernels/gpus")
    handle = engine.start(job)
    (run,) = hub.runs
    run.finish(results())
    assert collected(engine, job, handle) == ["test_a"]
    home.rename("others/gpus")
    with pytest.raises(CannotStart, match="others/gpus must have the same owner"):
        engine.start(job)


@pytest.mark.parametrize(("label", "state"), [("H100", State.QUEUED), ("a100", State.NO_RUNNER)])
def test_waiting_behind_another_workflow_is_not_a_missing_runner(
    hub, repo, engine, job, label, state
):
    path = ".github/workflows/train.yml"
    repo.commit({path: f"name: train\non: push\njobs:\n  train:\n    runs-on: [{label}, linux]\n"})
    handle = engine.start(job)
    waits(hub.runs[0])
    with hub.acting():
        Run(repo, path, "main", "maintainer", event="push").pick_up()
    progress = engine.poll(replace(job, asked_at=0), handle)
    assert (progress.state, progress.behind) == (state, state is State.QUEUED)
