"""A file of IR is a source like any other."""

import pytest

from passblame_runner.records import Confidence, Kind, Outcome, Verdict
from tests.device.test_checking import on_the_fake
from tests.harness import (
    RELEASES,
    TESTS,
    copy_suite,
    launches_of,
    outcome_of,
    problems_of,
    run_suite,
    truth,
)

SUITE = TESTS / "capture" / "suites" / "from_ir.py"


def check(section):
    for test, kernel in (("test_ttgir", "ttgir.fill"), ("test_ttir", "ttir.increment")):
        (launch,) = launches_of(section, test)
        assert (launch.kernel, launch.verdict) == (kernel, Verdict.AGREES)
        assert outcome_of(section, test).outcome is Outcome.PASSED
    (problem,) = problems_of(section, "test_too_short")
    assert (problem.fault, problem.site.argument) == ("out-of-bounds-write", "out")
    assert problem.location.path.endswith("fill.ttgir") and problem.location.line == 11
    assert problem.site.statement.startswith("tt.store %at")


@pytest.mark.parametrize(
    "release",
    [None, *(pytest.param(r, marks=pytest.mark.full("the sweep over releases")) for r in RELEASES)],
)
def test_with_no_gpu(tmp_path, release):
    check(run_suite(copy_suite(SUITE, tmp_path), triton=release))


@pytest.mark.full("the same suite again")
def test_on_the_way_that_a_gpu_takes(tmp_path):
    check(on_the_fake(tmp_path, suite=SUITE))


@pytest.mark.gpu
def test_on_a_gpu(tmp_path):
    check(run_suite(copy_suite(SUITE, tmp_path), device="cuda"))


THROUGH_A_FILE = """
class ThroughAFile:
    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        def launch(*arguments, **constants):
            with open("pool.ttir", "w") as file:
                file.write(self.kernel.warmup(*arguments, grid=grid, **constants).asm["ttir"])
            triton.compile("pool.ttir")[(*grid, 1, 1)](*arguments)

        return launch


pool_kernel = ThroughAFile(pool_kernel)
"""


@pytest.mark.full("searches the passes of another release, and shrinks the module")
def test_a_pass_is_named(tmp_path):
    case = (TESTS / "cases" / "pooled-history" / "case.py").read_text()
    (tmp_path / "test_pool.py").write_text(case + THROUGH_A_FILE)
    section = run_suite(
        tmp_path, "--passblame-reduce-seconds=1", triton="3.8.0", options=["--reduce"]
    )
    (problem,) = problems_of(section, "test_no_events")
    assert (problem.kind, problem.culprit.confidence) == (Kind.WRONG_VALUES, Confidence.CONFIRMED)
    assert problem.culprit.name == truth("pooled-history")["pass"] and problem.reproducer
