"""What only the PTX shows, and whose it is."""

from pathlib import Path

import pytest

from passblame_runner.records import Confidence, Depth, Kind, Outcome, Verdict
from tests.harness import copy_suite, launches_of, outcome_of, problems_of, run_suite

SUITE = Path(__file__).with_name("lowered.py")
LINES = SUITE.read_text().splitlines()
LOWERING = "convert-triton-gpu-to-llvm"


@pytest.fixture(scope="module")
def section(tmp_path_factory):
    return run_suite(copy_suite(SUITE, tmp_path_factory.mktemp("lowered")))


def code_at(problem):
    return LINES[problem.location.line - 1]


@pytest.mark.parametrize(
    "test",
    ["with_a_barrier", "harmless", "lock[True]", "across_the_grid", "over[True]", "hint[256]"],
)
def test_a_right_kernel_agrees_through_its_ptx(section, test):
    (launch,) = launches_of(section, test)
    assert (launch.verdict, launch.depth) == (Verdict.AGREES, Depth.PTX)
    assert launch.ptx_instances == launch.grid[0]


def check_own_race(section):
    (problem,) = problems_of(section, "test_with_no_barrier")
    assert (problem.kind, problem.fault, problem.culprit) == (Kind.KERNEL_FAULT, "race", None)
    assert "tl.load(spare" in code_at(problem) and problem.site.argument == "spare"
    other = int(problem.message.partition("(line ")[2].partition(")")[0])
    assert "tl.store(spare" in LINES[other - 1]
    assert [line[0] for line in problem.ptx.splitlines()].count(">") == 2


def test_a_race_that_the_source_has_is_the_kernels_own(section):
    check_own_race(section)


def test_a_race_that_the_compiler_made_has_its_pass(section):
    (dropped,) = problems_of(section, "drops_the_barrier")
    assert (dropped.kind, dropped.culprit.name) == (Kind.WRONG_VALUES, LOWERING)
    (shared,) = problems_of(section, "shared_memory_has_no_barrier")
    assert "shared memory" in shared.message and "tl.sum" in code_at(shared)
    assert LOWERING in (shared.culprit.name, *shared.culprit.candidates)


def test_the_optimiser_is_told_from_the_lowering(section):
    (problem,) = problems_of(section, "optimiser_is_wrong")
    assert (problem.culprit.name, problem.culprit.confidence) == ("llvm", Confidence.CONFIRMED)


def test_the_sample_has_a_block_for_each_store(section):
    (launch,) = launches_of(section, "one_block_of_many")
    (problem,) = launch.problems
    assert launch.ptx_instances < 100 and problem.values.first[0].index == (1000,)
    assert (problem.culprit.name, problem.culprit.confidence) == (LOWERING, Confidence.LOCATED)
    assert "12345" in code_at(problem) and "12344" in problem.ptx


def test_an_unknown_instruction_leaves_the_launch_not_judged(section):
    (launch,) = launches_of(section, "unknown_instruction")
    assert (launch.verdict, launch.depth) == (Verdict.NOT_JUDGED, Depth.IR)
    assert launch.unsupported == ("ptx.pmevent",) and "up to the lowering" in launch.reason


def test_a_source_that_cannot_be_executed_gets_its_values_from_the_ptx(section):
    assert outcome_of(section, "test_inline_load[128]").outcome is Outcome.PASSED
    assert {each.verdict for each in launches_of(section, "load[128]")} == {Verdict.NOT_JUDGED}
    assert {each.fault for each in problems_of(section, "load[100]")} == {"out-of-bounds-read"}


def test_a_lock_that_is_never_released_is_a_deadlock(section):
    (problem,) = problems_of(section, "test_lock[False]")
    assert problem.fault == "deadlock" and "atomic_cas" in code_at(problem)


def test_a_store_that_is_handed_over_needs_a_barrier_first(section):
    (problem,) = problems_of(section, "test_handing_over[False]")
    assert (problem.fault, problem.site.argument) == ("race", "parts")
    assert "tl.store(parts" in code_at(problem) and "other programs" in problem.message


def test_a_launch_with_harmless_hazards_does_not_stand_for_its_repeats(section):
    assert [len(each.problems) for each in launches_of(section, "hide_the_race")] == [0, 1]


def test_a_false_hint_that_changes_the_result_is_the_kernels_fault(section):
    (problem,) = problems_of(section, "test_false_hint[250]")
    assert (problem.kind, problem.culprit) == (Kind.KERNEL_FAULT, None)
    assert "which is false" in problem.message


def test_a_race_covers_no_miscompile(section):
    kinds = [each.kind for each in problems_of(section, "race_and_a_miscompile")]
    assert kinds == [Kind.KERNEL_FAULT, Kind.WRONG_VALUES]


@pytest.mark.gpu
def test_races_are_found_on_a_gpu_too(tmp_path):
    section = run_suite(
        copy_suite(SUITE, tmp_path), "-k", "(barrier or harmless) and not grid", device="cuda"
    )
    check_own_race(section)
    assert not problems_of(section, "with_a_barrier") + problems_of(section, "harmless")
    assert {each.depth for each in section.launches} == {Depth.PTX}
    assert [each.kind for each in problems_of(section, "shared_memory")] == [Kind.WRONG_VALUES]
