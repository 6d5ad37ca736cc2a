"""Validation on the device, with whichever Triton is installed beside the GPU."""

from importlib.metadata import version

import pytest

from passblame_runner.records import Confidence, Kind, Outcome, Site, Verdict
from tests.blame.test_cases import CASES, check
from tests.capture.test_failures import SHOWN, SUITE, UNEXPLAINED, evidence, problems
from tests.capture.test_suites import FAILING, failed
from tests.harness import (
    RELEASES,
    TESTS,
    copy_cases,
    copy_suite,
    launches_of,
    outcome_of,
    problems_of,
    run_suite,
    truth,
)

SUITES = TESTS / "capture" / "suites"


@pytest.mark.gpu
@pytest.mark.parametrize("name", [n for n in CASES if truth(n)["compiler"] == "triton"])
def test_case(tmp_path, name):
    release, answer = version("triton"), truth(name)
    if release not in RELEASES:
        pytest.skip(f"the answers for Triton {release} are not known")
    section = run_suite(copy_cases(tmp_path, [name]), device="cuda")
    assert section.environment.gpu and section.environment.driver
    if answer["kind"] == "resources":
        assert release in answer["bad"] or {x.verdict for x in section.launches} == {Verdict.AGREES}
    else:
        check(section, name, release)
    if name in ("pooled-history", "chunk-offsets") and release in answer["bad"]:
        assert problems_of(section, "")[0].culprit.confidence is Confidence.CONFIRMED


@pytest.mark.gpu
def test_suites_run_as_they_do_with_no_gpu(tmp_path):
    section = run_suite(copy_suite(SUITES / "habits.py", tmp_path), device="cuda")
    # These hang on which config wins, and on a GPU that is the fastest.
    tuned = {"test_autotuned", "test_one_config_is_wrong"}
    assert FAILING <= failed(section) <= FAILING | tuned | {"test_unknown_op"}
    faulty = {x.test.split("::")[1] for x in section.launches if x.problems}
    assert faulty - {"test_unknown_op"} == {"test_one_config_is_wrong", "test_over_shared_memory"}
    assert [x.repeat for x in launches_of(section, "test_repeats")] == [False, True, False]


@pytest.mark.gpu
def test_a_fault_or_a_hang_costs_one_test(tmp_path):
    arguments = ["-k", "illegal or hang or after", "--passblame-launch-seconds=2"]
    section = run_suite(copy_suite(SUITES / "on_gpu.py", tmp_path), *arguments, device="cuda")
    assert section.complete
    assert failed(section) == {
        "test_illegal_access",
        "test_illegal_access_by_torch",
        "test_hang",
        "test_one_of_two_is_illegal",
    }
    (write,), (hang,) = problems(section, "test_illegal_access"), problems(section, "test_hang")
    assert (write.fault, write.site.argument, write.fails_test) == (
        "out-of-bounds-write",
        "x",
        True,
    )
    assert (hang.fault, hang.site, hang.fails_test) == ("hang", Site(), True)
    assert {p.fault: p.fails_test for p in problems(section, "test_one_of_two_is_illegal")} == {
        "out-of-bounds-read": False,
        "out-of-bounds-write": False,
        "illegal-access": True,
    }
    assert outcome_of(section, "test_after_the_faults").outcome is Outcome.PASSED


@pytest.mark.gpu
@pytest.mark.parametrize(
    "test", ["torch_compile", "large_launch", "pointer_table", "becomes_a_dot", "benchmark"]
)
def test_other_launches_are_judged(tmp_path, test):
    section = run_suite(copy_suite(SUITES / "on_gpu.py", tmp_path), "-k", test, device="cuda")
    assert [t.outcome for t in section.tests if test in t.id] == [Outcome.PASSED]
    launch, *rest = section.launches
    assert (launch.verdict, launch.sampled) == (Verdict.AGREES, test == "large_launch"), launch
    assert launch.kernel.startswith("torch.compile.") == (test == "torch_compile")
    if test == "benchmark":
        assert [x.reason for x in rest] == ["it was captured in a CUDA graph"]


@pytest.mark.gpu
@pytest.mark.parametrize("where", ["ptxas", "llvm", "varies"])
def test_a_fault_below_ttgir_is_placed(tmp_path, where):
    section = run_suite(copy_suite(SUITES / "below_ttgir.py", tmp_path), "-k", where, device="cuda")
    (problem,) = problems_of(section, "")
    assert (problem.kind, problem.fails_test) == (Kind.WRONG_VALUES, where != "llvm")
    if where == "varies":
        assert (problem.culprit, "varies between replays" in problem.message) == (None, True)
    else:
        assert (problem.culprit.name, problem.culprit.confidence) == (where, Confidence.CONFIRMED)


@pytest.mark.gpu
def test_a_sampled_launch_is_blamed_after_its_test(tmp_path):
    suite = copy_suite(SUITES / "below_ttgir.py", tmp_path)
    (launch,) = run_suite(suite, "-k", "unnoticed", device="cuda").launches
    culprit = launch.problems[0].culprit
    assert (launch.surveyed, culprit.name, culprit.confidence) == (True, "ptxas", "confirmed")


@pytest.mark.gpu
def test_a_fault_fails_a_test_only_on_evidence(tmp_path):
    section = run_suite(copy_suite(SUITE, tmp_path), device="cuda")
    assert {test: evidence(section, test) for test in SHOWN} == SHOWN
    for test in (*UNEXPLAINED, "test_tolerance_too_tight_for_tf32"):
        assert problems(section, test) == [], test
    (hint,) = problems(section, "test_false_hint")
    assert hint.fails_test and hint.message.endswith("the test passes given the source's values")


def test_asking_for_a_gpu_that_is_not_there_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "shows no GPU" in run_suite(tmp_path, device="cuda").end.error
