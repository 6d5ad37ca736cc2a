"""TVM suites run as they are written: real bugs get their pass, and a test's own failure none."""

import json
import shutil

import pytest

from passblame.compare import compare
from passblame.report import CellResult, Report, render
from passblame_runner.records import Confidence, Kind, Oracle, Outcome, Verdict
from tests.capture.tvm.releases import RELEASES, USUAL, run_with_tvm
from tests.harness import (
    TESTS,
    case_file,
    copy_cases,
    copy_suite,
    launches_of,
    outcome_of,
    problems_of,
    truth,
)

HABITS = TESTS / "capture" / "suites" / "tvm_habits.py"
NAMES = (path.parent.name for path in TESTS.glob("cases/*/truth.json"))
CASES = sorted(name for name in NAMES if truth(name)["compiler"] == "tvm")
QUICK_CASES = ["ceil-tiles", "empty-batch", "empty-product"]
QUICK = (
    "not tvm_habits or own_context or with_relax or expecting_a_throw or unseeded or segfault"
    " or over_the_limit or is_run or own_wrong or own_exact or another_error or own_bad"
    " or own_write or first_time or meaning or in_a_vector"
)


def check_case(section, name, release):
    answer, problems = truth(name), problems_of(section, case_file(name))
    if release in answer["good"]:
        assert {x.verdict for x in launches_of(section, case_file(name))} == {Verdict.AGREES}, name
        return
    (problem,) = problems
    assert problem.kind == answer["kind"], name
    if answer.get("may_stay_unnamed"):
        assert problem.culprit.name is None and answer["pass"] in problem.culprit.candidates
    else:
        assert problem.culprit.name == answer["pass"], name


def check_habits(section):
    assert section.complete
    ran = (test for test in section.tests if test.outcome is not Outcome.DESELECTED)
    for test in (test for test in ran if "habits" in test.id):
        launches = [launch for launch in section.launches if launch.test == test.id]
        named = [p.culprit.name for x in launches for p in x.problems if p.culprit]
        if "::test_passes" in test.id:
            assert test.outcome is Outcome.PASSED, test
            assert {launch.verdict for launch in launches} == {Verdict.AGREES}, test.id
        elif "::test_blamed" in test.id:
            assert named in (["Rescale"], ["Planted"]), test.id
        elif "::test_own" in test.id:
            assert test.outcome is Outcome.FAILED and not named, test.id
            assert {launch.verdict for launch in launches} == {Verdict.NOT_JUDGED}, test.id
            assert not test.culprit or ("or_not" in test.id and test.culprit.name is None), test


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    folder = copy_suite(HABITS, copy_cases(tmp_path_factory.mktemp("tvm"), QUICK_CASES))
    return run_with_tvm(folder, "-k", QUICK)


def test_what_a_quick_suite_shows(quick):
    # One test, since each xdist worker would run the fixture again.
    for name in QUICK_CASES:
        check_case(quick, name, USUAL)
    check_habits(quick)
    assert sum(test.outcome is not Outcome.DESELECTED for test in quick.tests) == 18
    the_compiler_is_the_one_that_was_used(quick)
    every_pass_is_recorded(quick)
    blame_comes_with_its_evidence(quick)
    the_source_speaks_for_the_compiler(quick)
    cuda_is_measured_and_not_run(quick)
    the_report_is_true_of_tvm(quick)


def the_compiler_is_the_one_that_was_used(section):
    environment = section.environment
    assert "triton" in environment.packages
    assert (environment.compiler, environment.compiler_version) == ("apache-tvm", USUAL)
    assert [each.oracle for each in environment.compilers] == [Oracle.TEST]


def every_pass_is_recorded(section):
    (own,) = launches_of(section, "own_context")
    assert [stage.name for stage in own.stages] == ["tir", "host"]
    assert {stage.flags for stage in own.stages} == {"opt_level=3, tirx.disable_vectorize=True"}
    assert own.stages[0].passes[-1] == "tirx.SplitHostDevice"
    (relax,) = launches_of(section, "with_relax")
    assert relax.kernel == "test_tvm_habits.Net" and relax.stages[0].name == "relax"
    outputs = dict(zip(relax.stages[0].passes, relax.stages[0].outputs, strict=True))
    assert outputs["LegalizeOps"] and not outputs["DispatchSampling"]
    (cuda,) = launches_of(section, "over_the_limit")
    sides = {name: stage.name for stage in cuda.stages for name in stage.passes}
    assert (sides["tirx.LowerWarpMemory"], sides["tirx.LowerTVMBuiltin"]) == ("device", "host")


def blame_comes_with_its_evidence(section):
    (problem,) = problems_of(section, "unseeded")
    assert (problem.kind, problem.culprit.confidence) == (Kind.WRONG_VALUES, Confidence.CONFIRMED)
    assert (problem.values.buffer, problem.values.count) == ("argument 1", 8)
    assert any(line[0] == "+" and "T.float32(3.0)" in line for line in problem.ir_diff.split("\n"))
    assert problem.ir_before and problem.ir_after and problem.ir_steps
    (crash,) = problems_of(section, "segfault")
    assert crash.kind is Kind.CRASH and "signal 11" in crash.message
    assert problem.fails_test and crash.fails_test
    assert all(launch.body for launch in launches_of(section, "unseeded"))


def the_source_speaks_for_the_compiler(section):
    assert "does what its source says" in launches_of(section, "own_wrong")[0].reason
    assert "writes outside `y`" in launches_of(section, "own_write")[0].reason
    assert "run again alone" in launches_of(section, "first_time")[0].reason


def cuda_is_measured_and_not_run(section):
    (launch,) = launches_of(section, "over_the_limit")
    assert (launch.resources.shared, launch.resources.warps) == (252_004, 2)
    assert launch.resources.registers or not shutil.which("nvcc")
    assert [(p.kind, p.fault) for p in launch.problems] == [(Kind.RESOURCES, "shared-memory")]
    assert outcome_of(section, "is_run").outcome is Outcome.NOT_JUDGED


def the_report_is_true_of_tvm(section):
    report = Report((CellResult("default", compare(None, section)),))
    text = render(report, "text")
    assert f"TVM {USUAL}" in text and "Triton" not in text and "TTGIR" not in text
    assert f"--with apache-tvm=={USUAL} --with apache-tvm-ffi==0.1.12" in text
    findings = json.loads(render(report, "json"))["findings"]
    assert [f["kind"] for f in findings if "unseeded" in f["tests"][0]] == ["wrong-values"]


@pytest.mark.full("the sweep over compiler releases")
@pytest.mark.parametrize("release", RELEASES)
def test_every_case_and_habit_on_every_release(tmp_path, release):
    folder = copy_suite(HABITS, copy_cases(tmp_path, CASES))
    section = run_with_tvm(folder, "--passblame-blame-seconds=3000", release=release)
    for name in CASES:
        check_case(section, name, release)
    check_habits(section)
    assert not problems_of(section, "cuda_that_fits")
    # 0.25 ignores the declared size, and launches with what the allocations need.
    (small,) = launches_of(section, "too_little")
    expected = (256, []) if release == USUAL else (16, ["shared-memory-too-small"])
    assert (small.resources.shared, [problem.fault for problem in small.problems]) == expected


@pytest.mark.full("needs two releases")
def test_a_good_base_narrows_the_candidates(tmp_path):
    folder = copy_cases(tmp_path, ["empty-product"])
    base, head = run_with_tvm(folder, release="0.27.0.post1"), run_with_tvm(folder)
    (finding,) = compare(base, head).findings
    culprit = finding.problem.culprit
    assert (culprit.name, culprit.candidates, culprit.parted) == (None, ("LegalizeOps",), True)


AT_IMPORT = """
import numpy as np, tvm
from test_tvm_habits import MODULE, X, rescaled, run
BUILT = tvm.compile(rescaled(3)(MODULE), target="llvm")
def check():
    np.testing.assert_allclose(run(None, X, BUILT), 2 * X)
"""


@pytest.mark.full("imports TVM several times")
@pytest.mark.parametrize(
    ("file", "ending", "options"),
    [
        ("test_early.py", "test_it = check", ["-p", "xdist", "-n", "2"]),
        ("test_early.py", "check()", []),
        ("plain.py", "check()", []),
    ],
    ids=["xdist", "collection", "script"],
)
def test_a_compile_at_import_is_tried_again_too(tmp_path, file, ending, options):
    (copy_suite(HABITS, tmp_path) / file).write_text(AT_IMPORT + ending)
    section = run_with_tvm(tmp_path, file, *options, torch=bool(options))
    assert [problem.culprit.name for problem in problems_of(section, file)] == ["Rescale"]


@pytest.mark.full("waits for a time limit")
def test_a_pass_that_hangs_is_named(tmp_path):
    text = "from test_tvm_habits import MODULE, running\n"
    text += "def test_it(): running(lambda: any(iter(int, 1)))(MODULE)\n"
    (copy_suite(HABITS, tmp_path) / "test_hang.py").write_text(text)
    section = run_with_tvm(tmp_path, "test_hang.py", "--passblame-pass-seconds=1")
    (problem,) = problems_of(section, "test_hang")
    assert (problem.culprit.name, problem.message) == ("Planted", "it did not finish")


@pytest.mark.full("imports TVM twice")
def test_with_no_time_for_blame_the_failure_is_still_recorded(tmp_path):
    section = run_with_tvm(copy_cases(tmp_path, ["ring-slots"]), "--passblame-blame-seconds=0")
    assert section.complete and [test.outcome for test in section.tests] == [Outcome.FAILED]
    assert "was spent" in section.launches[0].reason
