"""A problem fails a test only if that is shown, and an uncertain fault is named only then."""

import pytest

from passblame_runner.records import Kind, Outcome
from tests.harness import TESTS, copy_suite, outcome_of, run_suite

SUITE = TESTS / "capture" / "suites" / "failing.py"
# For each test, the faults that fail it: kind, argument, and the evidence.
SHOWN = {
    "test_guilty_load": [("undefined-result", "x", "-inf")],
    "test_guilty_load_of_integers": [("undefined-result", "x", "-2,147,483,648")],
    "test_guilty_load_beneath_an_innocent_one": [("undefined-result", "x", "-inf")],
    "test_two_guilty_loads": [
        ("undefined-result", name, "-inf, with 1 more changed likewise") for name in "xy"
    ],
    "test_read_past_a_view": [("out-of-bounds-read", "x", "0")],
    "test_write_past_a_view": [("out-of-bounds-write", "x", "left out")],
    "test_long_shift": [("undefined-result", None, "1")],
}
# What a GPU has in these places is chance.
SHOWN_WITH_NO_GPU = {
    "test_read_past_the_storage": [("out-of-bounds-read", "x", "-inf")],
    "test_unwritten_counter": [("unwritten-read", "out", "0")],
}
UNEXPLAINED = [
    "test_innocent_load",
    "test_two_sums_that_infinity_would_make_equal",
    "test_fails_only_the_first_time",
    "test_compile_error_that_was_caught",
    "test_fallback_that_fails",
]


def problems(section, test):
    """Of a test that must have failed."""
    assert outcome_of(section, test).outcome is Outcome.FAILED, test
    return [p for launch in section.launches if launch.test.endswith(test) for p in launch.problems]


def evidence(section, test):
    found = problems(section, test)
    assert all(problem.fails_test for problem in found), test
    said = "; the test passes when they are "
    return sorted((p.fault, p.site.argument, p.message.partition(said)[2]) for p in found)


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    return run_suite(copy_suite(SUITE, tmp_path_factory.mktemp("failing")))


@pytest.mark.parametrize(("test", "faults"), (SHOWN | SHOWN_WITH_NO_GPU).items())
def test_the_faults_whose_values_cure_the_test_are_named_and_no_others(failing, test, faults):
    assert evidence(failing, test) == faults


@pytest.mark.parametrize("test", UNEXPLAINED)
def test_nothing_is_named_without_evidence(failing, test):
    assert problems(failing, test) == []


def test_a_certain_fault_is_reported_though_it_is_not_why_the_test_fails(failing):
    (problem,) = problems(failing, "test_harmless_read_past_the_storage")
    assert (problem.fault, problem.fails_test) == ("out-of-bounds-read", False)


def test_a_compile_error_fails_the_test_whose_exception_it_caused(failing):
    (problem,) = problems(failing, "test_compile_error")
    assert (problem.kind, problem.fails_test) == (Kind.CRASH, True)


def test_with_no_time_nothing_is_named_and_the_failure_stays(tmp_path):
    arguments = ["-k", "guilty_load", "--passblame-explain-seconds=0"]
    section = run_suite(copy_suite(SUITE, tmp_path), *arguments)
    assert problems(section, "test_guilty_load") == []


def test_a_compile_error_at_import_fails_its_file(tmp_path):
    (tmp_path / "test_import.py").write_text(SUITE.read_text() + "\nresult(refused)\n")
    (problem,) = problems(run_suite(tmp_path), "test_import.py")
    assert (problem.kind, problem.fails_test) == (Kind.CRASH, True)
