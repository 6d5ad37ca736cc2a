"""The issue that follows a regression, and its bisection."""

import pytest

from passblame.service.schedules import regressions
from tests.results.samples import PASS
from tests.service.gpus import KERNEL
from tests.service.nights import NIGHTLY, NO_BISECT
from tests.service.world import CONFIG_PATH, answer, concluded, finding_in


def test_two_weeks_give_one_issue_the_right_commit_and_a_close_at_the_fix(nights, gpus):
    repo = nights.begin()
    states = []
    for day in range(1, 15):
        if day == 5:
            repo.commit({"README.md": "before"})
            repo.commit({"README.md": "just before"})
            repo.commit({KERNEL: "broken"})
            repo.commit({KERNEL: "ok mended"})
            pull = repo.open_pull({KERNEL: "miscompile"}, draft=True)
            repo.commit({"README.md": "beside"})
            fault = pull.merge()
        if day == 8:
            repo.commit({KERNEL: "broken"})
        if day == 9:
            repo.commit({KERNEL: "miscompile"})
        if day == 11:
            fix = repo.commit({KERNEL: "ok fixed"})
        elif day not in (6, 13):
            repo.commit({"README.md": f"day {day}"})
        nights.night()
        states.append([issue.open for issue in repo.bot_issues])

    assert states == [[]] * 4 + [[True]] * 6 + [[False]] * 4
    assert len(gpus.runs()) == 12
    issue, (bisected, fixed) = nights.issue, nights.said
    assert issue.title == f"Wrong values in pool_kernel: compiler pass {PASS}"
    culprit = f"Bisected to commit `{fault[:7]}` (#{pull.number}), pass `{PASS}`"
    assert culprit in bisected
    assert "is the first bad commit" in bisected
    assert culprit in issue.body
    (check,) = (each for each in repo.checks.values() if each.conclusion == "failure")
    assert check.title == "Regressed: 1 miscompile"
    assert "merge base" not in check.summary and "this PR" not in check.summary
    assert "skipped: the install command failed" in bisected
    assert all(len(run.spec.only_tests) == 1 for run in gpus.runs(kind="retry"))
    assert f"at `{fix[:7]}`" in fixed
    assert issue.state_reason == "completed"


def test_one_cause_is_one_issue_with_a_grid_and_a_release_is_bisected(nights, index):
    index("3.4.0", "3.5.1")
    matrix = "  matrix: {labels: [h100, a100], compiler: [3.4.0, latest]}"
    nights.begin(NIGHTLY + matrix, {KERNEL: "old-kernel"})
    nights.night()
    index("3.6.0", "3.7.1", "3.8.0")
    nights.night("old-kernel tidied")
    body = nights.issue.body
    assert "| `nightly` | triton 3.4.0 | triton latest |" in body
    assert all(f"| `{gpu}` | ✅ | ❌ (3.8.0) |" in body for gpu in ("h100", "a100"))
    assert body.count("**Wrong values in") == 1
    assert f"Bisected to triton 3.6.0, pass `{PASS}`" in body
    index("3.9.0")
    nights.night()
    assert not nights.issue.open
    assert "| `h100` | ✅ | ✅ fixed (3.9.0) |" in nights.issue.body


def test_it_reopens_on_return_and_stays_closed_by_hand(nights):
    nights.begin(NO_BISECT)
    for kernel in ("ok", "miscompile", "ok", "miscompile"):
        nights.night(kernel)
    assert nights.issue.open
    assert ["Fixed" in nights.said[0], "It is back" in nights.said[1]] == [True, True]
    nights.issue.open = False
    nights.night("miscompile still")
    assert not nights.issue.open


def test_what_was_there_from_the_start_or_is_flaky_opens_nothing(nights):
    repo = nights.begin(files={KERNEL: "miscompile"})
    nights.night()
    nights.night("miscompile flaky")
    assert not repo.bot_issues


def test_issues_past_the_days_limit_wait_their_turn(nights, monkeypatch):
    monkeypatch.setattr(regressions, "NEW_ISSUES_A_DAY", 1)
    repo = nights.begin(NO_BISECT)
    nights.night()
    nights.night("miscompile crash")
    assert len(repo.bot_issues) == 1
    nights.night(days=1.01)
    assert len(repo.bot_issues) == 2


def test_a_new_driver_is_news_and_no_commit_is_blamed(nights, gpus):
    nights.begin(files={KERNEL: "crash-on-new-driver"})
    nights.night()
    gpus.environment = {"driver": "590.1"}
    nights.night("crash-on-new-driver tidied")
    assert "No culprit: the finding shows at the good end too" in nights.issue.body


@pytest.mark.parametrize("fault", ["lost", "lost-502", 502])
def test_an_uncertain_write_doubles_nothing(nights, hub, fault):
    repo = nights.begin(NO_BISECT)
    nights.night()
    hub.faults.next("POST", "/issues$", fault)
    nights.night("miscompile")
    hub.faults.next("POST", "/comments$", fault)
    nights.night("ok")
    assert (len(repo.bot_issues), len(nights.said), nights.issue.open) == (1, 1, False)


def test_a_pasted_marker_is_not_taken_for_the_issue(nights):
    repo = nights.begin(NO_BISECT)
    nights.night()
    nights.night("miscompile")
    copy = repo.open_issue("Mine", nights.issue.body, by="contributor")
    del repo.issues[nights.issue.number]  # deleted, so the bot looks for another
    copy.comment("/passblame help")
    nights.night("ok")
    nights.night("miscompile")
    assert nights.issue.open
    assert (copy.title, copy.bot_comments) == ("Mine", [])


def test_commands_on_the_issue(nights, gpus):
    nights.begin(NO_BISECT)
    nights.night()
    fault = nights.night("miscompile")
    issue, id = nights.issue, finding_in(nights.issue)
    assert "On a tracking issue" in answer(issue, "/passblame status")
    assert f"Bisected to commit `{fault[:7]}`" in answer(issue, "/passblame bisect")
    issue.comment("/passblame run")
    gpus.wait_for("head", fault, count=2)
    assert "write" in answer(issue, f"/passblame accept {id} fine", by="contributor")
    assert issue.open
    assert "Accepted by `maintainer`: fixed upstream" in answer(
        issue, f"/passblame accept {id} fixed upstream"
    )
    nights.night("miscompile still")
    assert (issue.open, issue.state_reason) == (False, "not_planned")


def test_an_issue_closes_when_its_cell_leaves_the_config(nights):
    config = NO_BISECT + "  matrix: {compiler: [3.5.1, 3.8.0]}"
    repo = nights.begin(config)
    nights.night()
    nights.night("old-kernel")
    repo.push({CONFIG_PATH: config.replace(", 3.8.0", "")})
    nights.night()
    assert not nights.issue.open
    assert "need not mean that it is fixed" in nights.said[0]


def test_a_pull_request_is_bisected_over_its_commits_and_then_its_pin(nights, index):
    index("3.4.0", "3.5.1", "3.6.0", "3.7.1", "3.8.0")
    repo = nights.begin(files={KERNEL: "old-kernel 3.4.0"})
    pull = repo.open_pull({"README.md": "first"}, draft=True)
    bump = pull.push({KERNEL: "old-kernel 3.8.0"})
    pull.push({"README.md": "last"})
    pull.set_draft(False)
    nights.settle()
    said = answer(pull, "/passblame bisect")
    assert f"Bisected to commit `{bump[:7]}`, triton 3.6.0, pass `{PASS}`" in said


def test_a_forks_other_commits_are_never_run(nights, hub):
    repo = nights.begin()
    pull = repo.open_pull({KERNEL: "miscompile"}, fork=True)
    approved = pull.push({"README.md": "last"})
    pull.comment(f"/passblame approve {approved}")
    nights.settle()
    assert concluded(pull).conclusion == "failure"
    assert "taken as one step" in answer(pull, "/passblame bisect")
    assert {s.commit for run in hub.runs for s in run.spec.sides} == {repo.head(), approved}
