from dataclasses import replace

import pytest

from passblame.compare import compare
from passblame.phases import Rules
from passblame.report import CellResult, Report, render
from passblame_runner.records import Failure, Outcome, Site, Test
from tests.phases.driving import SIDES, drive, planned, stored
from tests.results.samples import TEST, failed, fault, launch, miscompile, passed, section

SITE = Site("test_no_events", "assert rate < 0.03", 0, "a.0")
EARLIER = "tests/test_pool.py::test_setup"
FAILURE = failed(message="assert 0.04 < 0.03", site=SITE)
RIGHT, FAILS = section(launch(), side="base"), section(launch(), FAILURE)


def runs(side, first, passes=0, fails=0, *more, site=SITE, **setup):
    """A retry's section: the usual seed's outcome, and those of the other seeds."""
    ways = (Failure("assert 0.05 < 0.03", site, fails),) if fails else ()
    test = replace(FAILURE if first == "fails" else passed(), passes=passes, failures=ways)
    return section(launch(), test, *more, side=side, **setup)


def both(base, head):
    return runs("base", *base), runs("head", *head)


def told(comparison):
    return render(Report((CellResult(comparison=comparison),)), "text")


def test_a_miscompile_in_a_like_environment_needs_no_second_run():
    assert planned(RIGHT, section(launch(miscompile())), stored()) is None


def test_a_new_failure_runs_again_on_the_sides_that_have_the_test():
    job = planned(RIGHT, FAILS).spec
    assert (job.kind, job.sides, job.only_tests, job.reduce) == ("retry", SIDES, (TEST,), False)
    assert (
        planned(section(launch(test="a.py::other", kernel="other")), FAILS).spec.sides == SIDES[1:]
    )


def test_base_runs_a_renamed_test_under_its_own_name():
    old = "tests/old.py::test_before"
    base = section(launch(test=old), replace(passed(old), body="b"))
    head = section(launch(), replace(FAILURE, body="b"))
    assert planned(base, head).spec.only_tests == (old, TEST)


@pytest.mark.parametrize(
    "tests", [[f"tests/test_a.py::test_b[{n}]" for n in range(5000)], ["a.py::b[\n]"]]
)
def test_ids_that_a_workflow_s_inputs_cannot_hold_run_the_whole_selection(tests):
    assert planned(RIGHT, section(launch(), *map(failed, tests))).spec.only_tests == ()


# Base and head in the retry, then in the trials if there must be any, and the status.
CHANCES = {
    "always fails": ([("passes", 5), ("fails", 0, 5)], None, "new"),
    "fails as often on base": (
        [("passes", 5), ("fails", 4, 1)],
        [("passes", 76, 23), ("fails", 70, 29)],
        "flaky",
    ),
    "fails far more often": (
        [("passes", 4, 1), ("fails", 2, 3)],
        [("passes", 76, 23), ("fails", 40, 59)],
        "new",
    ),
    "fails seldom, and never on base": (
        [("passes", 5), ("passes", 5)],
        [("passes", 99), ("passes", 97, 2)],
        "new",
    ),
    "never fails again": (
        [("passes", 5), ("passes", 5)],
        [("passes", 99), ("passes", 99)],
        "suspected",
    ),
    "both sides fail alone": ([("fails", 0, 5), ("fails", 0, 5)], None, "suspected"),
    "it cannot pass twice in one process": (
        [("passes", 0, 5), ("fails", 0, 5)],
        [("passes", 0, 99), ("fails", 0, 99)],
        "suspected",
    ),
}


@pytest.mark.parametrize("case", CHANCES)
def test_flaky_means_chance(case):
    retry, trials, status = CHANCES[case]
    found, jobs = drive(RIGHT, FAILS, retry=both(*retry), trials=both(*trials) if trials else ())
    assert [each.status for each in found.findings] == [status]
    assert {name: job.rounds for name, job in jobs.items()} == {"retry": 6} | (
        {"trials": 100} if trials else {}
    )


def test_another_failure_on_base_is_no_excuse():
    elsewhere = Site("test_no_events", "assert mean < 1", 0, "b.0")
    again = runs("base", "passes", 70, 29, site=elsewhere), runs("head", "fails", 70, 29)
    assert drive(RIGHT, FAILS, retry=again, trials=again)[0].verdict == "regressed"


def test_a_failure_that_base_had_by_chance_does_not_cover_one_for_good():
    base = section(launch(), replace(FAILURE, message="assert 0.031 < 0.03"), side="base")
    assert planned(replace(FAILS), FAILS) is None
    trials = both(("fails", 76, 23), ("fails", 0, 99))
    found, _ = drive(base, FAILS, retry=both(("fails", 4, 1), ("fails", 0, 5)), trials=trials)
    assert found.verdict == "regressed" and "far less often" in told(found)
    found, jobs = drive(base, FAILS, retry=both(("fails", 0, 5), ("fails", 0, 5)))
    assert (found.findings[0].status, [*jobs]) == ("existing", ["retry"])


def test_a_failure_that_needs_an_earlier_test_is_real_and_names_it():
    ordered = replace(FAILURE, in_order=True, needs=(EARLIER,))
    found, jobs = drive(RIGHT, FAILS, retry=both(("passes", 5), ("passes", 5, 0, ordered)))
    assert (found.verdict, [*jobs]) == ("regressed", ["retry"])
    assert f"It passes alone, and fails after {EARLIER}." in told(found)
    assert f"-- {EARLIER} {TEST}" in told(found)


UNFINISHED = Test(TEST, Outcome.NOT_JUDGED, "the time limit was reached")
PASSING = both(("passes", 5), ("passes", 5))


@pytest.mark.parametrize(
    ("left", "why"),
    [
        ({}, "no section for the head side"),
        ({"retry": (section(error="pytest could not start"),)}, "pytest could not start"),
        ({"retry": (section(passed("a.py::other")),)}, "did not find the test"),
        ({"retry": PASSING}, "no section for the head side"),
        (
            {"retry": both(("passes", 5), ("passes", 5, 0, UNFINISHED)), "trials": PASSING},
            "the time limit was reached",
        ),
    ],
)
def test_a_retry_that_could_not_run_clears_nothing_and_is_said(left, why):
    found, _ = drive(RIGHT, FAILS, **left)
    assert found.verdict == "regressed"
    assert "It could not be run again" in told(found) and why in told(found)


def test_only_a_fault_that_is_known_by_the_failure_shares_its_chance():
    def verdict(problem):
        head, again = section(launch(problem), FAILURE), both(("passes", 70, 29), ("fails", 70, 29))
        return drive(RIGHT, head, retry=again, trials=again)[0].verdict

    assert verdict(fault("hang", fails_test=True)) == "clean"
    assert verdict(fault()) == verdict(miscompile(fails_test=True)) == "regressed"


@pytest.mark.parametrize(
    ("base", "base_again", "head", "basis"),
    [
        ("assert 2.001 == 2.0 ± 2e-06", None, "assert 500.0 == 2.0 ± 2e-06", "other-values"),
        ("assert not ['add']", None, "assert not ['add', 'mul']", "other-values"),
        ("assert 2.001 == 2.0", "assert 2.002 == 2.0", "assert 2.003 == 2.0", "wrong-on-base"),
        ("assert 0.04 < 0.03", None, "assert 0.05 < 0.03", "wrong-on-base"),
        ("assert 0.04 < 0.03", None, "assert 0.5 < 0.03", "worse-failure"),
        ("OSError: no 'tmpab'", "OSError: no 'tmpcd'", "OSError: no 'tmpef'", "wrong-on-base"),
        ("OSError: no 'weights'", None, "OSError: no 'bias'", "other-failure"),
    ],
)
def test_a_test_that_always_fails_at_one_statement(base, base_again, head, basis):
    def run(message, side):
        ways = (Failure(message, SITE, 5),)
        return section(launch(), replace(FAILURE, message=message, failures=ways), side=side)

    sides = run(base, "base"), run(head, "head")
    known = {each.id: "old" for each in compare(None, sides[0]).findings}
    retry = run(base_again or base, "base"), sides[1]
    found, _ = drive(*sides, rules=Rules(accepted=known), retry=retry)
    assert [each.basis for each in found.findings] == [basis]
    assert (found.verdict == "clean") == (basis == "wrong-on-base")


def test_a_schedule_does_not_let_its_last_commit_excuse_a_new_driver():
    head = section(launch(), FAILURE, driver="600")
    assert drive(RIGHT, head, stored(), Rules(scheduled=True))[1]["retry"].sides == SIDES[1:]
    assert drive(RIGHT, FAILS, stored(), Rules(scheduled=True))[1]["retry"].sides == SIDES
