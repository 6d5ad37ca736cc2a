"""Suites run as they are written."""

import pytest

from passblame_runner import sites
from passblame_runner.records import Kind, Location, Outcome, Verdict
from tests.harness import (
    RELEASES,
    TESTS,
    copy_suite,
    launches_of,
    outcome_of,
    problems_of,
    run_suite,
)

HABITS = TESTS / "capture" / "suites" / "habits.py"
FAILING = {
    "test_over_shared_memory",
    "test_frontend_error",
    "test_plain_failure",
    "test_broken_fixture",
    "test_typo_after_opaque_op",
}


def failed(section):
    return {t.id.split("::")[-1] for t in section.tests if t.outcome is Outcome.FAILED}


@pytest.fixture(scope="module")
def habits(tmp_path_factory):
    return run_suite(copy_suite(HABITS, tmp_path_factory.mktemp("habits")))


def test_only_the_tests_that_should_fail_do(habits):
    assert habits.complete
    assert failed(habits) == FAILING
    faulty = {x.test.split("::")[1] for x in habits.launches if x.problems}
    assert faulty == {"test_one_config_is_wrong", "test_over_shared_memory"}


@pytest.mark.full("the sweep over compiler releases")
@pytest.mark.parametrize("release", RELEASES)
def test_every_release_runs_them_alike(habits, tmp_path, release):
    section = run_suite(copy_suite(HABITS, tmp_path), triton=release)
    assert section.environment.compiler_version == release
    assert section.environment.notes == ()
    assert failed(section) == FAILING
    assert [(x.test, x.kernel, x.ordinal, x.verdict) for x in section.launches] == [
        (x.test, x.kernel, x.ordinal, x.verdict) for x in habits.launches
    ]


def test_a_launch_is_known_by_test_kernel_and_ordinal(habits):
    launches = launches_of(habits, "test_repeats")
    assert [(x.kernel, x.ordinal) for x in launches] == [("test_habits.add", n) for n in range(3)]
    assert launches[2].shapes == ("x: float32[101]", "y: float32[101]", "out: float32[101]")
    assert launches[2].grid == (2, 1, 1)
    assert launches[0].body == sites.body_at(Location(str(HABITS), launches[0].location.line))
    line = HABITS.read_text().splitlines()[launches[0].location.line - 1]
    assert (launches[0].location.path, line[:8]) == ("test_habits.py", "def add(")


@pytest.mark.parametrize("test", ["test_repeats", "test_integer_contents"])
def test_only_an_identical_launch_is_a_repeat(habits, test):
    assert [x.repeat for x in launches_of(habits, test)] == [False, True, False]


def test_autotuning_is_one_launch_with_a_budget_of_configs(habits):
    first, second = launches_of(habits, "test_autotuned")
    assert [name.split(",")[0] for name in first.configs] == ["BLOCK=16", "BLOCK=64", "BLOCK=256"]
    assert [name.split(",")[0] for name in first.configs_source_only] == ["BLOCK=32", "BLOCK=128"]
    assert (first.verdict, second.verdict, len(second.configs)) == ("agrees", "agrees", 1)


def test_a_config_is_at_fault_only_if_the_test_fails_with_it(habits):
    (problem,) = problems_of(habits, "test_one_config_is_wrong")
    assert (problem.kind, problem.fault) == (Kind.KERNEL_FAULT, "autotune-config")
    assert "BLOCK=32" in problem.message and problem.site.statement.startswith("BLOCK=32")
    assert not problems_of(habits, "test_configs_differ_where_nobody_looks")


def test_too_much_shared_memory_is_a_finding_unless_the_test_expects_it(habits):
    (problem,) = problems_of(habits, "test_over_shared_memory")
    assert (problem.kind, problem.culprit) == (Kind.RESOURCES, None)
    assert "sm_90 has 232,448" in problem.message and problem.fails_test
    assert not problems_of(habits, "test_falls_back")


def test_after_an_unknown_op_nothing_is_failed_or_blamed(habits):
    opaque, lookup = launches_of(habits, "test_unknown_op")
    assert opaque.verdict is Verdict.NOT_JUDGED
    assert opaque.unsupported and "inline" in opaque.reason
    assert not lookup.problems
    assert outcome_of(habits, "test_unknown_op").outcome is Outcome.NOT_JUDGED


def test_only_what_unwritten_values_or_a_made_up_time_can_cause_is_excused(habits):
    assert outcome_of(habits, "test_typo_after_opaque_op").outcome is Outcome.FAILED
    assert outcome_of(habits, "test_quick_enough").outcome is Outcome.NOT_JUDGED


def test_a_failure_has_its_message_and_line(habits):
    record = outcome_of(habits, "test_plain_failure")
    assert "8 == 9" in record.message
    assert "numel() == 9" in HABITS.read_text().splitlines()[record.location.line - 1]
    assert "power of 2" in outcome_of(habits, "test_frontend_error").message


def test_inputs_depend_on_the_test_alone(habits, tmp_path):
    (tmp_path / "only").write_text("test_habits.py::test_seeded\n")
    (tmp_path / "test_other.py").write_text("raise SystemError('not to be imported')")
    alone = run_suite(copy_suite(HABITS, tmp_path), options=["--only", "only"])
    assert [t.message for t in alone.tests] == [outcome_of(habits, "test_seeded").message]


def test_a_plain_script_is_one_test(tmp_path):
    main = "import sys\nif __name__ == '__main__':\n    added(randn(int(sys.argv[1])), randn(9))\n"
    source = HABITS.read_text().split("def test_repeats")[0]
    (tmp_path / "example.py").write_text(source + main)
    section = run_suite(tmp_path, "example.py", "9")
    assert [(t.id, t.outcome) for t in section.tests] == [("example.py", Outcome.PASSED)]
    assert [x.verdict for x in section.launches] == [Verdict.AGREES]
