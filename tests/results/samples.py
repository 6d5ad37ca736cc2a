"""Short ways to write records, for the tests of results, comparisons and reports."""

from passblame.results import Section
from passblame_runner import __version__
from passblame_runner.records import (
    Confidence,
    Culprit,
    End,
    Environment,
    Kind,
    Launch,
    Location,
    Mismatch,
    Outcome,
    Problem,
    Reproducer,
    Site,
    Source,
    Test,
    Verdict,
    WrongValues,
    to_line,
)

PASS = "tritongpu-fuse-nested-loops"
TEST = "tests/test_pool.py::test_no_events"


def environment(side="head", version="3.8.0", **fields):
    usual = {"device": "cpu", "arch": "sm_90", "runner_version": __version__}
    return Environment(side, None, "3.11.7", "triton", version, **(usual | fields))


def passed(id=TEST):
    return Test(id, Outcome.PASSED)


def failed(id=TEST, message="AssertionError: Tensor-likes are not close!", **fields):
    return Test(id, Outcome.FAILED, message, **fields)


def skipped(id=TEST):
    return Test(id, Outcome.SKIPPED, "needs sm_100")


def launch(*problems, test=TEST, kernel="kernels.pool_kernel", ordinal=0, **fields):
    usual = {
        "verdict": Verdict.FAULTY if problems else Verdict.AGREES,
        "shapes": ("x: float32[4, 100]",),
        "location": Location("kernels.py", 12),
    }
    return Launch(test, kernel, ordinal, problems=problems, **(usual | fields))


def unjudged(reason="inline PTX", **fields):
    return launch(verdict=Verdict.NOT_JUDGED, reason=reason, **fields)


def miscompile(name=PASS, confidence=Confidence.CONFIRMED, **fields):
    first = (Mismatch((0,), "0.0", "1.73"), Mismatch((1,), "0.0", "-0.25"))
    usual = {
        "values": WrongValues("out_ptr", 128, 128, first),
        "ir_diff": "@@ -1,2 +1,2 @@\n scf.for %i {\n-  tt.store %p, %a\n+  tt.store %p, %b",
    }
    culprit = Culprit(name, confidence)
    return Problem(Kind.WRONG_VALUES, "values differ", culprit, **(usual | fields))


def crash(name="tritongpu-coalesce", **fields):
    culprit = Culprit(name, Confidence.LOCATED, **fields)
    return Problem(
        Kind.CRASH, "Assertion `idx < size()' failed", culprit, log="Aborted", fails_test=True
    )


def fault(which="out-of-bounds-read", argument="bias", statement=None, shape=None, **fields):
    """With a `statement`, it has a site."""
    site = statement and Site("kernel", statement, 0, shape or statement, argument, len(argument))
    usual = {"fault": which, "location": Location("kernels.py", 20), "site": site}
    return Problem(Kind.KERNEL_FAULT, f"reads 28 elements past `{argument}`", **(usual | fields))


def reproducer():
    return Reproducer("ab" * 32 + ".zip", "module {\n}", "# Wrong values\n```\nx\n```", 212, 9)


def section(*records, error=None, cut_off=False, **setup):
    """A test that has launches and no record of its own passed."""
    launches = tuple(each for each in records if isinstance(each, Launch))
    tests = [each for each in records if isinstance(each, Test)]
    named = {test.id for test in tests}
    tests += [passed(id) for id in dict.fromkeys(each.test for each in launches) if id not in named]
    sources = tuple(each for each in records if isinstance(each, Source))
    end = None if cut_off else End(len(tests), len(launches), error, sources=len(sources))
    return Section(
        environment(**setup),
        tuple(tests),
        launches,
        end,
        "cut off" if cut_off else None,
        sources=sources,
    )


def jsonl(*sections):
    records = (
        r for s in sections for r in (s.environment, *s.launches, *s.tests, *s.sources, s.end) if r
    )
    return "".join(map(to_line, records)).encode()
