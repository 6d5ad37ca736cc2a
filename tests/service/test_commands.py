"""Slash commands, forks and the re-run button."""

from passblame.github.commands import COMMANDS
from passblame.service.commands import OUTSIDERS_REPLIES_PER_HOUR
from tests.service.gpus import KERNEL
from tests.service.world import (
    CLEAN,
    CONFIG_PATH,
    MISCOMPILE,
    TWO_CELLS,
    answer,
    becomes,
    concluded,
    finding_in,
)


def test_help_and_typos_list_the_choices(repo, bot):
    repo.commit({CONFIG_PATH: TWO_CELLS})
    pull = repo.open_pull(CLEAN, draft=True)
    text = answer(pull, "/passblame help", by="contributor")
    assert all(f"`/passblame {name}" in text for name in COMMANDS) and "`a100`" in text
    assert pull.comments[0].reactions == ["eyes"]
    text = answer(pull, "/passblame stauts")
    assert "Did you mean `/passblame status`?" in text and "`approve SHA`" in text
    text = answer(pull, "/passblame run h10")
    assert "Did you mean `h100`?" in text and "`h100`, `a100`" in text
    assert "`/passblame accept FINDING REASON`" in answer(pull, "/passblame accept")


def test_quotes_fences_edits_and_bots_are_ignored(hub, repo, bot):
    pull = repo.open_pull(CLEAN, draft=True)
    pull.comment("> /passblame run\n\n```\n/passblame run\n```")
    pull.comment("/passblame run", by="other[bot]")
    pull.comment("Looks good").edit("/passblame run")
    bot.settle()
    assert not hub.runs and not pull.bot_comments
    assert not any(comment.reactions for comment in pull.comments)


def test_write_permission_is_asked_of_the_api(hub, repo, bot):
    repo.roles["triager"] = "triage"
    pull = repo.open_pull(CLEAN, draft=True)
    assert "needs write permission" in answer(pull, "/passblame run", by="triager")
    assert not hub.runs
    repo.roles["triager"] = "write"
    pull.comment("/passblame run", by="triager")
    becomes(pull, "success")


def test_outsiders_cannot_use_up_the_rate_limit(repo, bot):
    pull = repo.open_pull(CLEAN, draft=True)
    for _ in range(OUTSIDERS_REPLIES_PER_HOUR + 3):
        pull.comment("/passblame help", by="contributor")
    bot.settle()
    assert len(pull.bot_comments) == OUTSIDERS_REPLIES_PER_HOUR
    assert "skipped" in answer(pull, "/passblame status")


def test_cancel_stops_the_jobs_until_run(hub, repo, gpus, bot):
    gpus.automatic(False)
    pull = repo.open_pull(CLEAN)
    gpus.wait_for("head"), gpus.wait_for("base")
    assert "is being tested" in answer(pull, "/passblame status")
    assert "already running" in answer(pull, "/passblame run")
    pull.comment("/passblame cancel")
    assert becomes(pull, "cancelled").title == "Cancelled by maintainer"
    hub.wait_for(lambda: all(run.conclusion == "cancelled" for run in hub.runs))
    pull.label("anything")
    assert "Nothing is running" in answer(pull, "/passblame cancel")
    gpus.automatic()
    pull.comment("/passblame run")
    becomes(pull, "success")
    assert "launches judged" in answer(pull, "/passblame status")


def test_a_late_cancel_spares_a_newer_push(hub, repo, gpus, bot):
    gpus.automatic(False)
    pull = repo.open_pull(CLEAN)
    hub.hooks.hold = True
    comment = pull.comment("/passblame cancel")
    (late,) = [each for each in hub.hooks.take() if each.event == "issue_comment"]
    late.payload["comment"]["created_at"] = "2026-01-01T00:00:00Z"
    hub.hooks.hold = False
    run = gpus.wait_for("head", pull.push(MISCOMPILE))
    late.send()
    hub.wait_for(lambda: pull.bot_comments)
    assert "goes on" in pull.bot_comments[0].body and comment.reactions
    assert run.conclusion is None


def test_a_filtered_run_never_turns_the_check_green(repo, gpus, bot):
    pull = repo.open_pull(MISCOMPILE)
    check = becomes(pull, "failure")
    (verdict,) = pull.comments
    before = verdict.body
    assert "`norm`" in answer(pull, "/passblame run -k norm")
    bot.settle()
    assert (pull.checks, check.conclusion, verdict.body) == ([check], "failure", before)


def test_a_filtered_base_is_not_kept(repo, gpus, bot):
    repo.commit({KERNEL: "miscompile"})
    pull = repo.open_pull({"README.md": "words"}, draft=True)
    answer(pull, "/passblame run -k norm")
    pull.set_draft(False)
    becomes(pull, "success")  # against a base without that test, the miscompile would be new
    assert ["-k" in run.spec.pytest_args for run in gpus.runs("base")] == [True, False]


def test_run_takes_cells(repo, gpus, bot):
    repo.commit({CONFIG_PATH: TWO_CELLS})
    pull = repo.open_pull(CLEAN, draft=True)
    assert "`a100`" in answer(pull, "/passblame run H100")
    assert {run.spec.cell.name for run in gpus.runs()} == {"h100"}
    assert pull.check.conclusion == "skipped"


def test_accept_turns_the_verdict_and_lasts(hub, repo, gpus, bot):
    pull = repo.open_pull(MISCOMPILE)
    becomes(pull, "failure")
    (comment,) = pull.comments
    finding = finding_in(comment)
    assert f"Did you mean `{finding}`" in answer(pull, f"/passblame accept {finding[:-1]} known")
    pull.comment(f"/passblame accept {finding} fixed upstream, says @org/team")
    check = becomes(pull, "success")
    assert "fixed upstream" in comment.body and "`@org/team`" in comment.body
    assert len(hub.runs) == 2 and len(check.annotations) == 1
    pull.push({KERNEL: "miscompile still"})
    assert concluded(pull).conclusion == "success"
    assert concluded(pull.enqueue()).conclusion == "success"
    assert concluded(repo.open_pull(MISCOMPILE)).conclusion == "failure"


def test_every_re_run_button_runs_head_again(hub, repo, gpus, bot):
    pull = repo.open_pull(CLEAN)
    presses = [lambda c: c.rerun(), lambda c: c.press("Re-run"), lambda c: c.rerun_all()]
    for count, press in enumerate(presses, 2):
        press(concluded(pull))
        hub.wait_for(lambda count=count: len(pull.checks) == count)
    concluded(pull)
    assert (len(gpus.runs("head")), len(gpus.runs("base"))) == (4, 1)


def test_a_fork_runs_only_the_commit_that_was_approved(hub, repo, gpus, bot):
    pull = repo.open_pull(CLEAN, fork=True)
    first = pull.head_sha
    assert f"/passblame approve {first}" in becomes(pull, "action_required").summary
    assert "needs write" in answer(pull, f"/passblame approve {first}", by="contributor")
    assert "all 40 digits" in answer(pull, f"/passblame approve {first[:7]}")
    assert "has not been approved" in answer(pull, "/passblame run")
    assert "has not been approved" in answer(pull, "/passblame run -k norm")
    pull.check.rerun()
    bot.settle()
    assert not hub.runs
    pull.comment(f"/passblame approve {first}")
    becomes(pull, "success")

    pull.push(MISCOMPILE)
    becomes(pull, "action_required")
    assert "Nothing was approved" in answer(pull, f"/passblame approve {first}")
    bot.settle()
    assert [run.spec.sides[0].commit for run in gpus.runs("head")] == [first]


def test_a_push_that_overtakes_the_approval_is_not_run(hub, repo, gpus, bot):
    pull = repo.open_pull(CLEAN, fork=True)
    concluded(pull)
    hub.hooks.hold = True
    pull.comment(f"/passblame approve {pull.head_sha}")
    pull.push(MISCOMPILE)
    hub.hooks.last("issue_comment").send()
    becomes(pull, "action_required")
    bot.settle()
    assert not hub.runs


def test_a_closed_pull_request_is_not_run(hub, repo, bot):
    pull = repo.open_pull(CLEAN, draft=True)
    pull.close()
    assert "closed" in answer(pull, "/passblame run")
    assert not hub.runs
