from dataclasses import replace

import pytest

from passblame.compare import FINDING_ID, compare, finding_id
from passblame.results import Section
from passblame_runner.records import Confidence, Kind, Outcome, Problem, Site, Test, Verdict
from tests.results.samples import (
    PASS,
    TEST,
    crash,
    failed,
    fault,
    launch,
    miscompile,
    passed,
    reproducer,
    section,
    skipped,
    unjudged,
)

HEALTHY = launch(test="tests/test_add.py::test_add", kernel="kernels.add")
OTHER = "tests/test_pool.py::test_other"
FILE = "tests/test_pool.py"
WRONG = launch(miscompile())
WIDER = {"shapes": ("x: float32[8, 100]",)}
NOT_JUDGED = Test(TEST, Outcome.NOT_JUDGED)


def run(*records, **setup):
    return section(HEALTHY, *records, **setup)


def told(comparison):
    return ", ".join(f"{f.status} {f.kind}" for f in comparison.findings)


# What base has, what head has, the findings, the verdict.
RULES = {
    "breaks": ([launch()], [WRONG], "new wrong-values", "regressed"),
    "stays broken": ([WRONG], [WRONG], "existing wrong-values", "clean"),
    "is mended": ([WRONG], [launch()], "fixed wrong-values", "clean"),
    "vanishes": ([WRONG], [], "suspected lost-coverage, missing wrong-values", "inconclusive"),
    "launch vanishes": ([WRONG], [passed()], "missing wrong-values", "clean"),
    "turns skipped": ([passed()], [skipped()], "suspected lost-coverage", "inconclusive"),
    "added test": ([], [WRONG], "new wrong-values", "regressed"),
    "added launch": ([passed()], [WRONG], "new wrong-values", "regressed"),
    "no longer skipped": ([skipped()], [WRONG], "new wrong-values", "regressed"),
    "base not judged": ([unjudged()], [WRONG], "suspected wrong-values", "inconclusive"),
    "head not judged": (
        [WRONG],
        [unjudged()],
        "suspected wrong-values, suspected lost-coverage",
        "inconclusive",
    ),
    "base only sampled": (
        [launch(sampled=True)],
        [WRONG],
        "suspected wrong-values",
        "inconclusive",
    ),
    "base surveyed, which says nothing of values": (
        [launch(sampled=True, surveyed=True)],
        [WRONG],
        "suspected wrong-values",
        "inconclusive",
    ),
    "base surveyed, so in bounds": (
        [launch(sampled=True, surveyed=True)],
        [launch(Problem(Kind.KERNEL_FAULT, "writes past `x`", fault="out-of-bounds-write"))],
        "new kernel-fault",
        "regressed",
    ),
    "both sampled alike": (
        [launch(sampled=True)],
        [launch(miscompile(), sampled=True)],
        "new wrong-values",
        "regressed",
    ),
    "config left out on base": (
        [launch(configs=("a",), configs_left_out=("b",))],
        [launch(miscompile(), configs=("b",))],
        "suspected wrong-values",
        "inconclusive",
    ),
    "base stopped before the launch": (
        [failed()],
        [WRONG],
        "suspected wrong-values, fixed test-failure",
        "inconclusive",
    ),
    "another pass's name": (
        [launch(miscompile("old-name", Confidence.LOCATED))],
        [WRONG],
        "existing wrong-values",
        "clean",
    ),
    "another pass, for sure": (
        [launch(miscompile("old-name"))],
        [WRONG],
        "new wrong-values, fixed wrong-values",
        "regressed",
    ),
    "a new test meets an old fault": (
        [WRONG],
        [WRONG, replace(WRONG, test=OTHER)],
        "existing wrong-values",
        "clean",
    ),
    "but not one that has no name": (
        [launch(miscompile(None))],
        [launch(miscompile(None)), launch(miscompile(None), test=OTHER)],
        "new wrong-values",
        "regressed",
    ),
    "a launch before it shifts a fault": (
        [WRONG],
        [launch(), replace(WRONG, ordinal=1)],
        "existing wrong-values",
        "clean",
    ),
    "other shapes fix nothing": ([WRONG], [launch(**WIDER)], "missing wrong-values", "clean"),
    "other shapes break": ([launch(**WIDER)], [WRONG], "new wrong-values", "regressed"),
    "same fault at other shapes": (
        [WRONG],
        [launch(miscompile(), **WIDER)],
        "existing wrong-values",
        "clean",
    ),
    "a second kind of fault": (
        [launch(fault())],
        [launch(fault(), fault("race"))],
        "new kernel-fault, existing kernel-fault",
        "regressed",
    ),
    "a crash hid the values": (
        [launch(crash()), failed()],
        [WRONG],
        "suspected wrong-values, fixed crash",
        "inconclusive",
    ),
    "a crash now hides them": (
        [WRONG],
        [launch(crash()), failed()],
        "new crash, missing wrong-values",
        "regressed",
    ),
    "what was not judged did compile": (
        [unjudged()],
        [launch(crash()), failed()],
        "new crash",
        "regressed",
    ),
    "test breaks": ([passed()], [failed()], "new test-failure", "regressed"),
    "test's error changes": ([failed()], [failed(message="E")], "new test-failure", "regressed"),
    "test is mended": ([failed()], [passed()], "fixed test-failure", "clean"),
    "failing test is skipped": ([failed()], [skipped()], "missing test-failure", "clean"),
    "test not judged on base": ([NOT_JUDGED], [failed()], "suspected test-failure", "inconclusive"),
    "test not judged on head": (
        [passed()],
        [NOT_JUDGED],
        "suspected lost-coverage",
        "inconclusive",
    ),
    "teardown fails": ([passed()], [failed(), passed()], "new test-failure", "regressed"),
    "file stops collecting": ([passed()], [failed(FILE)], "new test-failure", "regressed"),
    "file collects again": (
        [failed(FILE, "ImportError")],
        [failed()],
        "suspected test-failure, fixed test-failure",
        "inconclusive",
    ),
    "fault explains failure": (
        [launch()],
        [launch(fault(fails_test=True)), failed()],
        "new kernel-fault",
        "regressed",
    ),
    "a fault that was not shown to does not": (
        [launch()],
        [launch(fault()), failed()],
        "new kernel-fault, new test-failure",
        "regressed",
    ),
    "old fault does not": (
        [launch(fault())],
        [launch(fault(fails_test=True)), failed()],
        "new test-failure, existing kernel-fault",
        "regressed",
    ),
    "nor does a miscompile that the test never saw": (
        [launch()],
        [WRONG, failed()],
        "new wrong-values, new test-failure",
        "regressed",
    ),
    "faulty with no problem": (
        [launch()],
        [launch(verdict=Verdict.FAULTY)],
        "new kernel-fault",
        "regressed",
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_rule(rule):
    base, head, findings, verdict = RULES[rule]
    comparison = compare(run(*base), run(*head))
    assert (told(comparison), comparison.verdict) == (findings, verdict)


def test_one_cause_is_one_finding_with_its_best_evidence():
    located = miscompile(confidence=Confidence.LOCATED)
    head = run(
        launch(located),
        launch(located, ordinal=1),
        launch(miscompile(reproducer=reproducer()), test=OTHER),
    )
    (finding,) = compare(None, head).findings
    assert (finding.tests, finding.launches) == ((OTHER, TEST), 3)
    assert finding.problem.reproducer == reproducer()


def test_a_known_cause_is_new_where_it_spreads_to():
    known = launch(miscompile(reproducer=reproducer()))
    base, head = run(known, launch(test=OTHER)), run(known, launch(miscompile(), test=OTHER))
    (finding,) = compare(base, head).findings
    assert (finding.status, finding.tests) == ("new", (OTHER,))
    assert finding.elsewhere == {"existing": (TEST,)}
    assert finding.problem.reproducer == reproducer()


def test_ids_never_change():
    """People keep them in their configs."""
    (found,) = compare(None, run(WRONG)).findings
    assert found.id == finding_id(Kind.WRONG_VALUES, "kernels.pool_kernel", PASS)
    assert found.id == "wrong-values-450b4d6a"
    assert FINDING_ID.fullmatch(found.id)
    error = failed(message="KeyError: 'x'")
    assert compare(None, run(error)).findings[0].id == "test-failure-2c62757e"
    site = Site("test_no_events", "assert x", 0, "shape.0")
    assert (
        compare(None, run(failed(site=site, body="b"))).findings[0].id
        == "test-failure-d2e65188-e9df20"
    )
    read = launch(fault(statement="x = tl.load(bias + i)"), body="b")
    assert compare(None, run(read)).findings[0].id == "kernel-fault-b3c78c23-a6521f"


def test_one_error_folds_whatever_its_values():
    error = "RuntimeError: illegal access at 0x7f{0:x} in /tmp/run{0}/k.so, shape [{1}], -{0}.5e-3"
    tests = [failed(f"t{n}.py::test", error.format(n, "1, " * n + "2")) for n in range(20)]
    findings = compare(None, run(*tests, failed(OTHER, "KeyError: 'x'"))).findings
    assert sorted(len(finding.tests) for finding in findings) == [1, 20]


def test_failed_assertions_fold_within_a_function_only():
    head = run(failed("a.py::x[1]", "assert 1 == 2"), failed("a.py::x[2]", "assert 3 == 4"))
    (finding,) = compare(None, head).findings
    later = run(failed("a.py::y", "assert 1 == 2"))
    assert compare(None, later, accepted={finding.id: "known"}).verdict == "regressed"


@pytest.mark.parametrize(
    ("on_base", "on_head", "expected"),
    [
        ([passed()], [failed()], "new test-failure"),
        ([passed()], [passed()], "suspected test-failure"),
        ([failed()], [passed()], "flaky test-failure"),
        ([failed()], [failed()], "suspected test-failure"),
        ([], [], "new test-failure"),
        ([skipped()], [skipped()], "new test-failure"),
    ],
)
def test_retries(on_base, on_head, expected):
    base, head = run(passed()), run(failed())
    assert compare(base, head).tests_to_retry == (TEST,)
    retries = {"base_retries": [section(*on_base)], "head_retries": [section(*on_head)]}
    comparison = compare(base, head, **retries)
    assert told(comparison) == expected
    assert (comparison.verdict == "clean") == ("flaky" in expected)


def test_a_failure_is_retried_even_when_a_fault_explains_it():
    base, head = run(launch()), run(launch(fault(fails_test=True)), failed())
    assert compare(base, head).tests_to_retry == (TEST,)
    assert compare(base, run(launch(crash()), failed())).tests_to_retry == ()
    assert compare(base, run(WRONG)).tests_to_retry == ()


def test_a_file_that_collects_on_retry_is_flaky_and_its_tests_were_still_not_run():
    again = {"base_retries": [section(failed(FILE))], "head_retries": [section(passed())]}
    comparison = compare(run(passed()), run(failed(FILE)), **again)
    assert told(comparison) == "suspected lost-coverage, flaky test-failure"


def test_what_base_shows_on_retry_is_not_new():
    comparison = compare(run(unjudged()), run(WRONG), base_retries=[section(WRONG)])
    assert told(comparison) == "existing wrong-values"


def test_accepted_findings_are_listed_and_do_not_count():
    accepted = {"wrong-values-450b4d6a": "reported upstream"}
    comparison = compare(None, run(WRONG), accepted=accepted)
    assert (comparison.verdict, comparison.findings[0].accepted) == ("clean", "reported upstream")
    assert compare(run(WRONG), run(launch()), accepted=accepted).findings[0].accepted is None


def test_only_blocking_kinds_regress():
    assert compare(None, run(WRONG), blocking={Kind.CRASH}).verdict == "clean"
    assert compare(None, run(WRONG), blocking=()).verdict == "clean"
    assert compare(None, run(WRONG), blocking={Kind.WRONG_VALUES}).verdict == "regressed"


NO_ANSWER = [
    ("broke", run(error="the time limit")),
    ("damaged", run(cut_off=True)),
    ("damaged", Section(damage="unreadable")),
    ("no-test", section()),
    ("no-test", section(skipped())),
    ("no-launch", section(passed())),
    ("none-judged", section(unjudged())),
]


@pytest.mark.parametrize(("gap", "side"), NO_ANSWER)
def test_a_side_with_no_answer_is_never_clean(gap, side):
    for comparison in (compare(None, side), compare(run(), side), compare(side, run())):
        assert comparison.verdict == "inconclusive"
        assert [doubt.gap for doubt in comparison.doubts] == [gap]


def test_a_side_with_no_launch_gives_its_commonest_error():
    base = section(failed("a.py::x", "no driver"), failed("a.py::y", "no driver"), failed())
    assert compare(base, run()).doubts[0].detail == "no driver"


def test_certain_findings_outlast_a_broken_job():
    assert compare(run(launch()), run(WRONG, cut_off=True)).verdict == "regressed"
    assert compare(run(launch(), cut_off=True), run(WRONG)).verdict == "regressed"
    assert told(compare(run(cut_off=True), run(WRONG))) == "suspected wrong-values"


def test_a_suite_that_cannot_be_collected_regresses_only_against_a_base():
    head = section(failed(FILE, "ModuleNotFoundError: No module named 'einops'"))
    assert compare(None, head).verdict == "inconclusive"
    assert compare(run(passed()), head).verdict == "regressed"


def test_coverage_counts_and_names_what_was_not_judged():
    head = run(
        launch(miscompile(), sampled=True),
        unjudged("unknown op", ordinal=1, unsupported=("ttng.tmem_load",), sampled=True),
        unjudged("unknown op", ordinal=2, unsupported=("ttng.tmem_load", "ttg.warp_specialize")),
        unjudged(ordinal=3),
    )
    coverage = compare(None, head).coverage
    assert (coverage.judged, coverage.sampled, coverage.not_judged) == (2, 1, 3)
    assert list(coverage.reasons.items()) == [("unknown op", 2), ("inline PTX", 1)]
    assert coverage.unsupported == {"ttng.tmem_load": 2, "ttg.warp_specialize": 1}


def test_tests_that_stop_answering_are_said():
    base = run(passed("a.py::gone"), passed("b.py::x"), passed(), passed(OTHER), skipped("c.py::s"))
    lost = compare(base, run(skipped("b.py"), NOT_JUDGED, skipped(OTHER))).lost
    assert vars(lost) == {
        "vanished": ("a.py::gone",),
        "skipped": ("b.py::x", OTHER),
        "not_judged": (TEST,),
        "net": 4,
    }


def test_environments_are_told_apart():
    base = run(version="3.5.1", gpu="H100", packages={"torch": "2.9", "triton": "3.5.1", "a": "1"})
    head = run(gpu="H200", packages={"torch": "2.9", "triton": "3.8.0"})
    found = [(each.name, each.base, each.head) for each in compare(base, head).differences]
    assert found == [("triton", "3.5.1", "3.8.0"), ("GPU", "H100", "H200"), ("a", "1", None)]
    assert compare(base, replace(base)).differences == ()
