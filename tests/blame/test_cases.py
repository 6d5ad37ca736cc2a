"""Real bugs get their real pass, and correct kernels nothing."""

import pytest

from passblame_runner.records import Confidence, Kind, Outcome, Verdict
from tests.harness import (
    RELEASES,
    TESTS,
    case_file,
    copy_cases,
    launches_of,
    problems_of,
    run_suite,
    truth,
)

CASES = sorted(path.parent.name for path in TESTS.glob("cases/*/truth.json"))
# One run shows a fault of these kinds. Resources need two sides.
VISIBLE = [
    name
    for name in CASES
    if truth(name)["compiler"] == "triton" and truth(name)["kind"] != "resources"
]


def check(section, name, release):
    answer = truth(name)
    problems = problems_of(section, case_file(name))
    if release in answer["good"]:
        assert {x.verdict for x in launches_of(section, case_file(name))} == {Verdict.AGREES}, name
        assert {t.outcome for t in section.tests if case_file(name) in t.id} == {Outcome.PASSED}
        return
    kinds = [answer["kind"].replace("-bug", "-fault"), *answer.get("also_kinds", [])]
    assert {p.kind for p in problems} in [{kind} for kind in kinds], name
    named = {p.culprit and p.culprit.name for p in problems}
    assert named <= {answer["pass"], *answer.get("also", [])}, name


@pytest.fixture(scope="module")
def on_380(tmp_path_factory):
    return run_suite(copy_cases(tmp_path_factory.mktemp("cases"), VISIBLE), triton="3.8.0")


@pytest.mark.parametrize("name", VISIBLE)
def test_case(on_380, name):
    check(on_380, name, "3.8.0")


@pytest.mark.full("the sweep over compiler releases")
@pytest.mark.parametrize("release", RELEASES)
def test_cases_on_every_release(tmp_path, release):
    section = run_suite(copy_cases(tmp_path, VISIBLE), triton=release)
    for name in VISIBLE:
        check(section, name, release)


def test_wrong_values_come_with_their_evidence(on_380):
    assert not problems_of(on_380, "test_some_events")
    (problem,) = problems_of(on_380, "test_no_events")
    assert problem.culprit.confidence is Confidence.CONFIRMED
    values = problem.values
    assert (values.buffer, values.count, values.total) == ("out_ptr", 128, 128)
    assert (values.first[0].index, float(values.first[0].expected)) == ((0,), 0.0)
    assert any(line[0] == "-" and "scf.for" in line for line in problem.ir_diff.splitlines())
    assert "loc(" not in problem.ir_diff


def test_a_pass_that_cannot_be_left_out_is_only_located(on_380):
    (problem,) = problems_of(on_380, "mx_small_scale")
    assert problem.culprit.confidence is Confidence.LOCATED


def test_an_earlier_cause_says_where_the_compile_died(on_380):
    (problem,) = problems_of(on_380, "int8_gemm")
    assert problem.culprit.died_in == truth("int8-gemm")["fails_in"]
    assert "WGMMA type or shape is not supported" in problem.message


@pytest.mark.parametrize(
    ("name", "kind", "code"),
    [
        ("streaming-scale", Kind.CRASH, "evict_first"),
        ("bias-relu", Kind.KERNEL_FAULT, "bias_ptr +"),
    ],
)
def test_the_source_line_is_named(on_380, name, kind, code):
    (problem,) = problems_of(on_380, case_file(name))
    assert (problem.kind, problem.location.path) == (kind, case_file(name))
    lines = (TESTS / "cases" / name / "case.py").read_text().splitlines()
    assert code in lines[problem.location.line - 1]


def test_a_kernel_fault_has_its_statement_and_argument(on_380):
    (launch,) = [x for x in launches_of(on_380, case_file("bias-relu")) if x.problems]
    site = launch.problems[0].site
    assert "tl.load(bias_ptr +" in site.statement and launch.kernel.endswith(site.function)
    assert launch.shapes[site.position].startswith(f"{site.argument}:")
    assert site.argument == "bias_ptr"
