"""Baselines, retries, and jobs that go wrong."""

import pytest

from passblame.results.limits import MAX_ARCHIVE_BYTES
from passblame.service.attempts import MAX_ATTEMPTS
from passblame.service.runs import cells
from tests.github_standin.runs import zipped
from tests.results import samples
from tests.service.gpus import KERNEL
from tests.service.world import (
    CLEAN,
    CONFIG,
    CONFIG_PATH,
    MISCOMPILE,
    TWO_CELLS,
    becomes,
    concluded,
)


def test_the_merge_base_runs_once_for_all_pull_requests(hub, repo, gpus, bot):
    fork_point = repo.head()
    gpus.automatic(False)
    first, second = repo.open_pull(CLEAN), repo.open_pull(MISCOMPILE)
    gpus.wait_for("head", count=2)
    first.close()  # the other still needs the baseline
    hub.wait_for(lambda: gpus.runs("head", first.head_sha)[0].conclusion == "cancelled")
    gpus.automatic()
    for run in gpus.wait_for("base"), gpus.wait_for("head", second.head_sha):
        gpus.finish(run)
    becomes(second, "failure")
    repo.commit({"README.md": "main moves on"})
    second.push(CLEAN)
    becomes(second, "success")
    (base,) = gpus.runs("base")
    assert [side.commit for side in base.spec.sides] == [fork_point]


def test_another_config_needs_another_baseline(repo, gpus, bot):
    pull = repo.open_pull(CLEAN)
    concluded(pull)
    repo.commit({CONFIG_PATH: CONFIG + "packages: [triton==3.9.0]\n"})
    pull.push({KERNEL: "ok again"})
    concluded(pull)
    assert [run.spec.sides[0].recipe.packages for run in gpus.runs("base")] == [
        (),
        ("triton==3.9.0",),
    ]


def test_a_broken_base_is_not_kept(repo, gpus, bot):
    repo.commit({KERNEL: "broken"})
    for _ in range(2):
        assert concluded(repo.open_pull(CLEAN)).conclusion == "action_required"
    assert len(gpus.runs("base")) == 2


def test_a_pull_request_cannot_supply_the_base(repo, gpus, bot):
    gpus.automatic(False)
    pull = repo.open_pull(MISCOMPILE)
    wrong = samples.launch(samples.miscompile())
    both = samples.jsonl(samples.section(wrong, side="base"), samples.section(wrong))
    gpus.wait_for("head").finish({"results.jsonl": both})
    gpus.finish(gpus.wait_for("base"))
    assert concluded(pull).conclusion == "failure"


def test_a_newer_push_cancels_the_stale_job_and_keeps_the_baseline(hub, repo, gpus, bot):
    gpus.automatic(False)
    pull = repo.open_pull(MISCOMPILE)
    stale, base = gpus.wait_for("head"), gpus.wait_for("base")
    old_check = hub.wait_for(lambda: pull.check)
    pull.push(CLEAN)
    hub.wait_for(lambda: stale.conclusion == "cancelled" and old_check.conclusion == "cancelled")
    gpus.finish(base)
    gpus.finish(gpus.wait_for("head", pull.head_sha))
    assert concluded(pull).conclusion == "success"
    assert gpus.runs("base") == [base]


def test_the_check_shows_progress(hub, repo, gpus, bot):
    gpus.automatic(False)
    pull = repo.open_pull(CLEAN)
    head = gpus.wait_for("head")
    hub.wait_for(lambda: pull.check and pull.check.title.startswith("Waiting for a runner"))
    head.pick_up()
    gpus.finish(gpus.wait_for("base"))
    hub.wait_for(lambda: pull.check.title == "Running: 1 of 2 jobs done")
    assert f"| `default` | [head]({head.html_url}) | running |" in pull.check.summary


@pytest.mark.parametrize(("kernel", "conclusion"), [("fails", "failure"), ("flaky", "success")])
def test_a_new_failure_is_run_again_before_it_is_blamed(repo, gpus, bot, kernel, conclusion):
    pull = repo.open_pull({KERNEL: kernel})
    check = concluded(pull)
    (retry,) = gpus.runs(kind="retry")
    assert retry.spec.only_tests == (samples.TEST,)
    assert check.conclusion == conclusion
    assert ("flaky" in check.title) == (kernel == "flaky")


def test_base_runs_again_when_the_machine_has_changed(repo, gpus, bot):
    repo.commit({KERNEL: "crash-on-new-driver"})
    pull = repo.open_pull({"README.md": "first"})
    concluded(pull)
    gpus.environment = {"driver": "600.1"}
    pull.push({"README.md": "second"})
    assert concluded(pull).conclusion == "success"
    (retry,) = gpus.runs(kind="retry")
    assert [side.name for side in retry.spec.sides] == ["base", "head"]


def test_a_moved_pin_explains_another_compiler(repo, gpus, bot):
    pins = {CONFIG_PATH: CONFIG + "requirements: pins.txt\n", "pins.txt": "triton==3.5.1\n"}
    repo.commit(pins | {KERNEL: "3.5.1"})
    pull = repo.open_pull({KERNEL: "3.8.0 miscompile", "pins.txt": "triton==3.8.0\n"})
    assert concluded(pull).conclusion == "failure"
    assert gpus.runs(kind="retry") == []


def test_a_lost_cell_is_retried_within_bounds_and_reported_beside_the_rest(hub, repo, gpus, bot):
    repo.commit({CONFIG_PATH: TWO_CELLS})

    def runner(run):
        lost = run.labels == ["a100"] and run.spec.sides[0].name == "head"
        run.lose() if lost else gpus.finish(run)

    hub.on_dispatch = runner
    pull = repo.open_pull(CLEAN)
    assert concluded(pull).conclusion == "action_required"
    assert len([run for run in gpus.runs("head") if run.labels == ["a100"]]) == MAX_ATTEMPTS
    rows = [line for line in pull.comments[0].body.splitlines() if line.startswith("| [")]
    assert "h100" in rows[0] and "✅" in rows[0]
    assert "a100" in rows[1] and "stopped answering" in rows[1] and "3 attempts" in rows[1]


def test_a_job_that_timed_out_once_can_still_finish(repo, gpus, bot):
    gpus.automatic(False)
    pull = repo.open_pull(CLEAN)
    gpus.finish(gpus.wait_for("base"))
    gpus.wait_for("head").time_out()
    gpus.finish(gpus.wait_for("head", count=2))
    assert concluded(pull).conclusion == "success"


def test_a_job_that_no_runner_picks_up_is_cancelled_and_reported(hub, repo, start_bot):
    start_bot(pickup_minutes=0.005, poll_seconds=0.3)
    pull = repo.open_pull(CLEAN)
    assert concluded(pull).conclusion == "action_required"
    assert "no runner labelled self-hosted picked it up" in pull.comments[0].body
    hub.wait_for(lambda: all(run.conclusion == "cancelled" for run in hub.runs))


def test_a_missing_workflow_is_reported(repo, bot):
    repo.commit({".github/workflows/passblame-job.yml": None})
    pull = repo.open_pull(CLEAN)
    assert concluded(pull).conclusion == "action_required"
    assert "passblame init" in pull.comments[0].body


def test_bad_artifacts_end_inconclusive(hub, repo, gpus, bot):
    whole = samples.jsonl(samples.section(samples.launch()))
    uploads = {
        "over the limit": zipped({"results.jsonl": whole}),
        "cut off": zipped({"results.jsonl": whole[:-20]}),
        "line 2": zipped({"results.jsonl": whole.replace(b"\n", b"\n{not json}\n", 1)}),
        "zip": zipped({"results.jsonl": whole})[:-30],
        "results.jsonl": zipped({"other.txt": b""}),
        "uploaded no results": None,
    }
    concluded(repo.open_pull(CLEAN))
    gpus.automatic(False)
    for why, upload in uploads.items():
        pull = repo.open_pull(CLEAN)
        run = gpus.wait_for("head", pull.head_sha)
        with hub.acting():
            artifact = run.finish(upload)
            if why == "over the limit":
                artifact.size = MAX_ARCHIVE_BYTES + 1
        assert concluded(pull).conclusion == "action_required", why
        (comment,) = pull.comments
        assert "Inconclusive" in comment.body and why in comment.body


def test_an_operator_can_keep_all_code_off_the_bots_machine(repo, start_bot):
    repo.commit({CONFIG_PATH: "tests: tests\n"})
    start_bot(local_jobs=0)
    pull = repo.open_pull(CLEAN)
    assert concluded(pull).conclusion == "action_required"
    assert "engine: actions" in pull.comments[0].body


def test_results_that_break_the_comparison_do_not_hang_the_check(repo, bot, monkeypatch, caplog):
    monkeypatch.setattr(cells, "comparison", None)
    pull = repo.open_pull(CLEAN)
    assert concluded(pull).conclusion == "action_required"
    assert "could not judge the results" in pull.comments[0].body
    assert "TypeError" in caplog.text
    caplog.clear()
