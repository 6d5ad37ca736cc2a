"""Generated kernels across the sides, and what reports say of them."""

from dataclasses import replace

import pytest

from passblame.compare import compare
from passblame.report import CellResult, Report, View, render
from passblame_runner.records import (
    Compiler,
    Confidence,
    Culprit,
    Generated,
    Location,
    Outcome,
    Owner,
    Site,
    Test,
)
from tests.compare.test_compare import run, told
from tests.pairing.samples import USUAL, changed
from tests.report.rendered import Rendered
from tests.results.samples import TEST, failed, fault, launch, passed

LINE = Location("model.py", 5)
CODE = Generated("torch.compile", ("aten.slice", "aten.copy_"), ">  24 x = tl.load(a)  # <b>@you")
SITE = Site("age", "x[1:] = x[:-1].clone()", 0, "s.0")
RACE = replace(fault("race"), location=LINE, site=SITE, generated=CODE)


def generated(name, *problems, **fields):
    usual = {"location": LINE, "generator": "torch.compile", "origin": "age", "body": name}
    return launch(*problems, kernel=f"torch.compile.age.triton_poi_{name}", **(usual | fields))


def side(*records, torch="2.13.0"):
    used = Compiler("triton", "Triton", "3.8.0"), Compiler("torch", "torch.compile", torch)
    return run(*records, compilers=used, packages={"torch": torch})


def said(base, head):
    report = Report((CellResult("default", compare(base, head)),))
    rendered = Rendered(render(report, View.COMMENT))
    assert "b" not in rendered.tags and "@you" not in rendered.live_text
    return " ".join(rendered.text.split())


def test_a_fault_is_known_by_the_user_s_line_however_kernels_are_fused():
    base = side(generated("a", RACE), generated("b"))
    head = side(generated("c"), generated("d"), generated("e", RACE))
    comparison = compare(base, head)
    assert (told(comparison), comparison.verdict) == ("existing kernel-fault", "clean")
    assert comparison.findings[0].id == compare(None, base).findings[0].id


def test_an_old_fault_covers_no_other_line():
    second = replace(RACE, site=Site("age", "y.add_(y.flip(0))", 0, "t.0"))
    head = side(generated("a", RACE), generated("b", second))
    assert compare(side(generated("a", RACE)), head).verdict == "regressed"


def test_a_kernel_that_is_no_longer_generated_is_no_loss():
    head = side(generated("c"))
    assert compare(side(generated("a"), generated("b")), head).verdict == "clean"


def test_a_fault_is_the_generator_s_and_a_new_torch_a_new_compiler():
    head = side(generated("c"), generated("d", RACE), generated("e"))
    text = said(side(generated("a"), generated("b"), torch="2.11.0"), head)
    for words in (
        "Triton 3.8.0 · torch.compile 2.11.0 → 2.13.0",
        "Race in triton_poi_d: a fault of torch.compile",
        "At model.py:5:",
        "The kernel fuses aten.slice, aten.copy_.",
        "Right on base with torch.compile 2.11.0, wrong on head with 2.13.0.",
        "x = tl.load(a)",
    ):
        assert words in text
    assert "exposed a bug in the compiler" in said(side(generated("a")), head)


@pytest.mark.parametrize(
    "problem",
    [replace(RACE, fault="failed-assertion"), replace(RACE, generated=replace(CODE, by="Helion"))],
)
def test_what_may_be_the_user_s_doing_is_not_laid_on_the_generator(problem):
    text = said(side(generated("a")), side(generated("a", problem)))
    assert f"which {problem.generated.by} generated" in text
    assert "fault of" not in text and "own fault" not in text and "bug in the" not in text


def test_a_failure_names_its_stage():
    culprit = Culprit("lowerings: tan", Confidence.CONFIRMED, "Inductor", compiler="torch")
    text = said(side(passed()), side(failed(culprit=culprit)))
    assert "fails from Inductor on, and torch's bisector names lowerings: tan." in text


@pytest.mark.parametrize(("function", "owner"), [("age", Owner.COMPILER), ("new", Owner.UNKNOWN)])
def test_another_torch_s_costlier_kernel_is_not_the_pull_request_s(function, owner):
    worse = changed(code="other", spilled=4000)
    base = side(generated("a", resources=USUAL), torch="2.11.0")
    (found,) = compare(base, side(generated("a", resources=worse, origin=function))).findings
    assert found.change.attribution.owner is owner


def test_a_test_that_is_not_judged_is_in_the_headline_with_its_reason():
    text = said(None, side(Test(TEST, Outcome.NOT_JUDGED, "needs a real GPU: it uses NCCL")))
    assert "but 1 test not judged" in text and "be judged: needs a real GPU: it uses NCCL." in text
