"""A stored base says nothing once the runners have changed under it."""

import pytest

from passblame.phases import Rules
from tests.phases.driving import SIDES, drive, planned, stored
from tests.results.samples import launch, miscompile, section

RIGHT, WRONG = launch(), launch(miscompile())


def old(record, **setup):
    return section(record, side="base", version="3.5.1", **setup)


def test_only_what_the_pull_request_does_not_explain_calls_for_it():
    sides = old(RIGHT), section(WRONG)
    assert planned(*sides) is planned(*sides, stored("Triton")) is None
    assert planned(*sides, stored(), scheduled=True) is None
    assert planned(old(RIGHT), section(RIGHT), stored()) is None
    job = planned(*sides, stored())
    assert (job.phase, job.retry.drift) == ("remeasure", ("triton",))
    assert (job.spec.sides, job.spec.only_tests) == (SIDES, ("tests/test_pool.py",))
    moved = old(RIGHT, gpu="H200"), section(WRONG, gpu="H100")
    assert planned(*moved, stored("triton")).retry.drift == ("GPU",)


@pytest.mark.parametrize(
    ("was", "now", "head", "statuses"),
    [
        (RIGHT, WRONG, WRONG, ["existing"]),
        (RIGHT, RIGHT, WRONG, ["new"]),
        (WRONG, RIGHT, WRONG, ["new"]),
        (WRONG, RIGHT, RIGHT, []),
        (WRONG, WRONG, RIGHT, ["fixed"]),
    ],
)
def test_the_newer_base_decides(was, now, head, statuses):
    again = section(now, side="base"), section(head)
    found, _ = drive(old(was), section(head), stored(), remeasure=again)
    assert [each.status for each in found.findings] == statuses


@pytest.mark.parametrize("was", [RIGHT, WRONG])
def test_a_base_that_cannot_be_run_again_is_not_trusted(was):
    found, _ = drive(old(was), section(WRONG), stored(), Rules())
    assert (found.verdict, found.findings[0].status) == ("inconclusive", "suspected")


def test_a_third_machine_that_does_not_show_the_fault_neither_clears_nor_blames():
    again = section(RIGHT, side="base", gpu="B200"), section(RIGHT, gpu="B200")
    found, _ = drive(old(RIGHT), section(WRONG), stored(), remeasure=again)
    assert [each.status for each in found.findings] == ["suspected"]
