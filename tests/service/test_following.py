"""Baselines, acceptances and regressions, as the code and the runners change under them."""

import re

from tests.service.gpus import KERNEL
from tests.service.nights import NO_BISECT
from tests.service.world import becomes, concluded, finding_in


def test_a_base_that_the_runners_have_cured_covers_nothing_and_is_made_anew(repo, gpus, bot):
    repo.commit({KERNEL: "old-kernel"})
    docs = repo.open_pull({"README.md": "first"})
    assert concluded(docs).conclusion == "success"
    gpus.release = "3.9.0"
    docs.push({"README.md": "second"})
    assert concluded(docs).conclusion == "success" and "fixed" not in docs.check.summary
    assert len(gpus.runs(kind="retry")) == 1

    assert concluded(repo.open_pull({KERNEL: "miscompile"})).conclusion == "failure"
    assert (len(gpus.runs("base", repo.head())), len(gpus.runs(kind="retry"))) == (2, 1)


def test_a_pull_request_that_breaks_what_the_runners_have_cured_is_blamed(repo, gpus, bot):
    repo.commit({KERNEL: "old-kernel"})
    pull = repo.open_pull({KERNEL: "miscompile"})
    assert concluded(pull).conclusion == "success"
    gpus.release = "3.9.0"
    pull.comment("/passblame run")
    assert "1 miscompile" in becomes(pull, "failure").title


def test_lost_coverage_blocks_until_it_is_accepted(repo, bot):
    pull = repo.open_pull({KERNEL: "skipped"})
    assert concluded(pull).conclusion == "action_required"
    (comment,) = pull.hub.wait_for(lambda: pull.bot_comments)
    assert re.search(r"test_no_events` is now skipped.*needs sm", comment.body)
    pull.comment(f"/passblame accept {finding_in(comment)} it needs a newer GPU")
    becomes(pull, "success")
    pull.push({"README.md": "later"})
    assert concluded(pull).conclusion == "success"


def test_a_regression_is_followed_through_a_rename_to_its_fix(nights):
    nights.begin(NO_BISECT)
    states = []
    for kernel in ("ok 1", "miscompile", "miscompile renamed", "miscompile renamed 2", "renamed"):
        nights.night(kernel)
        states.append([issue.open for issue in nights.repo.bot_issues])
    assert states == [[], [True], [True], [True], [False]]
    assert nights.issue.state_reason == "completed"


def test_a_test_that_stops_running_at_night_has_an_issue_until_it_is_back(nights):
    nights.begin(NO_BISECT)
    states = []
    for kernel in ("ok 1", "skipped", "skipped 2", "ok 2"):
        nights.night(kernel)
        states.append([issue.open for issue in nights.repo.bot_issues])
    assert states == [[], [True], [True], [False]]
    assert nights.issue.title.endswith("test_no_events is now skipped")
