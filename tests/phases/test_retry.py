import pytest

from passblame.compare import compare
from passblame.phases.retry import Retry, plan_retry, settle
from passblame.results import Results
from passblame.spec import Cell, JobKind, JobSpec, Side
from tests.results.samples import TEST, failed, launch, miscompile, section

SIDES = (Side("base", "a" * 40), Side("head", "b" * 40))
SPEC = JobSpec("1", JobKind.VALIDATE, "o/n", Cell(), SIDES, reduce=True)
RIGHT, FAILS, WRONG = (launch(),), (launch(), failed()), (launch(miscompile()),)


def statuses(base, head, again):
    retry = plan_retry(compare(base, head), same_job=False)
    comparison = settle(base, head, retry, again and Results(again))
    return [finding.status for finding in comparison.findings]


def test_a_miscompile_in_a_like_environment_needs_no_second_run():
    assert plan_retry(compare(section(*RIGHT), section(*WRONG)), same_job=False) is None


def test_a_new_failure_runs_again_on_the_sides_that_have_the_test():
    retry = plan_retry(compare(section(*RIGHT), section(*FAILS)), same_job=True)
    job = retry.job(SPEC, "2")
    assert (job.kind, job.sides, job.only_tests, job.reduce) == ("retry", SIDES, (TEST,), False)
    added = compare(section(launch(test="a.py::other")), section(*FAILS))
    assert plan_retry(added, same_job=True).job(SPEC, "2").sides == SIDES[1:]


def test_too_many_ids_for_a_workflow_s_inputs_run_the_whole_selection():
    retry = Retry(tuple(f"tests/test_a.py::test_b[{n}]" for n in range(5000)), True)
    assert retry.job(SPEC, "2").only_tests == ()


@pytest.mark.parametrize(
    ("base", "head", "status"),
    [(RIGHT, FAILS, "new"), (RIGHT, RIGHT, "flaky"), (FAILS, FAILS, "flaky")],
)
def test_both_outcomes_on_one_commit_is_flaky(base, head, status):
    again = (section(*base, side="base"), section(*head))
    assert statuses(section(*RIGHT, side="base"), section(*FAILS), again) == [status]


def test_a_lost_retry_leaves_the_failure_new():
    assert statuses(section(*RIGHT, side="base"), section(*FAILS), None) == ["new"]


def test_only_what_the_pull_request_does_not_explain_is_drift():
    first = compare(section(*RIGHT, version="3.5.1"), section(*WRONG))
    assert plan_retry(first, same_job=True) is None
    assert plan_retry(first, same_job=False, explained=["Triton"]) is None
    assert plan_retry(first, same_job=False) == Retry((TEST,), True, ("triton",))
    moved = compare(section(*RIGHT, version="3.5.1", gpu="H200"), section(*WRONG, gpu="H100"))
    assert plan_retry(moved, same_job=False, explained=["triton"]).drift == ("GPU",)


@pytest.mark.parametrize(
    ("base_again", "status"), [(WRONG, "existing"), (RIGHT, "new"), (None, "suspected")]
)
def test_after_drift_the_newer_base_decides(base_again, status):
    stored, head = section(*RIGHT, side="base", version="3.5.1"), section(*WRONG)
    again = base_again and (section(*base_again, side="base"), head)
    assert statuses(stored, head, again) == [status]
