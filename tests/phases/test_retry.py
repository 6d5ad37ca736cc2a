import pytest

from passblame.phases import Retry
from tests.phases.driving import SIDES, after_retry, planned, stored
from tests.results.samples import TEST, failed, launch, miscompile, section

RIGHT, FAILS, WRONG = (launch(),), (launch(), failed()), (launch(miscompile()),)


def statuses(base, head, *again):
    return [each.status for each in after_retry(base, head, *again, origin=stored()).findings]


def test_a_miscompile_in_a_like_environment_needs_no_second_run():
    assert planned(section(*RIGHT), section(*WRONG), stored()) is None


def test_a_new_failure_runs_again_on_the_sides_that_have_the_test():
    job = planned(section(*RIGHT), section(*FAILS)).spec
    assert (job.kind, job.sides, job.only_tests, job.reduce) == ("retry", SIDES, (TEST,), False)
    assert planned(section(launch(test="a.py::other")), section(*FAILS)).spec.sides == SIDES[1:]


@pytest.mark.parametrize(
    "tests", [[f"tests/test_a.py::test_b[{n}]" for n in range(5000)], ["a.py::b[\n]"]]
)
def test_ids_that_a_workflow_s_inputs_cannot_hold_run_the_whole_selection(tests):
    assert planned(section(*RIGHT), section(*RIGHT, *map(failed, tests))).spec.only_tests == ()


@pytest.mark.parametrize(
    ("base", "head", "status"),
    [(RIGHT, FAILS, "new"), (RIGHT, RIGHT, "flaky"), (FAILS, FAILS, "flaky")],
)
def test_both_outcomes_on_one_commit_is_flaky(base, head, status):
    again = (section(*base, side="base"), section(*head))
    assert statuses(section(*RIGHT, side="base"), section(*FAILS), *again) == [status]


def test_a_lost_retry_leaves_the_failure_new():
    assert statuses(section(*RIGHT, side="base"), section(*FAILS)) == ["new"]


def test_only_what_the_pull_request_does_not_explain_is_drift():
    sides = section(*RIGHT, version="3.5.1"), section(*WRONG)
    assert planned(*sides) is None
    assert planned(*sides, stored("Triton")) is None
    assert planned(*sides, stored()).retry == Retry((TEST,), True, ("triton",))
    moved = section(*RIGHT, version="3.5.1", gpu="H200"), section(*WRONG, gpu="H100")
    assert planned(*moved, stored("triton")).retry.drift == ("GPU",)


@pytest.mark.parametrize(
    ("base_again", "status"), [(WRONG, "existing"), (RIGHT, "new"), (None, "suspected")]
)
def test_after_drift_the_newer_base_decides(base_again, status):
    base, head = section(*RIGHT, side="base", version="3.5.1"), section(*WRONG)
    again = (section(*base_again, side="base"), head) if base_again else ()
    assert statuses(base, head, *again) == [status]
