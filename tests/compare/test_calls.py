"""Findings from timed calls, and what becomes of those that were not timed."""

from dataclasses import replace

import pytest

from passblame.bisection.target import Sight, Target, look_between
from passblame.compare import Conclusion, Profiling, Status, compare
from passblame.compare.model import Gap
from passblame.report import CellResult, Report, render
from passblame.results import Results, Section
from passblame_runner.records import TIMING, Attribution, End, Kind, Owner, Untimed
from tests.pairing.samples import USUAL, by_pass, call, changed, follow_up, pair, part, timing
from tests.results.samples import TEST, environment, failed, launch, passed, section

PROFILE = Profiling(profile=True, asked=True)
COPY = call(part("aten::to", 0, 147, counts=(0, 2)), part())
OTHER = "tests/test_pool.py::test_other"


def sides(after=USUAL, *more, old="3.8.0"):
    base = section(launch(resources=USUAL, inputs="i"), *more, side="base", version=old)
    head = section(launch(resources=after, inputs="i"), *more, device="cuda")
    return base, head


def timed(both, *calls, pairs=(), **options):
    again = follow_up(*both, *pairs, calls=calls)
    return compare(*both, profiling=PROFILE, follow_up=again, **options)


def text(comparison, view="text"):
    return " ".join(render(Report((CellResult(comparison=comparison),)), view).split())


def test_a_copy_in_the_wrapper_is_the_functions_slowdown_and_can_be_accepted():
    comparison = timed(sides(), COPY)
    (found,) = comparison.findings
    assert (found.kind, found.status, found.kernel) == (Kind.SLOWDOWN, Status.NEW, None)
    assert "pool is 183.8% slower" in text(comparison)
    assert "`aten::to` is added, for 147.0 µs." in text(comparison, "comment")
    for same in (
        COPY,
        replace(COPY, function="new", formerly=("pool",)),
        replace(COPY, body="edited"),
    ):
        assert timed(sides(), same, accepted={found.id: "meant"}).verdict is Conclusion.CLEAN
    other = replace(COPY, function="other", body="other")
    assert timed(sides(), other, accepted={found.id: "meant"}).verdict is Conclusion.REGRESSED


def test_with_two_compilers_a_slower_call_is_not_laid_to_the_pr():
    owners = [
        timed(sides(old=old), COPY).findings[0].call.attribution.owner for old in ("3.8.0", "3")
    ]
    assert owners == [Owner.PR, Owner.UNKNOWN]


def test_a_slower_kernel_is_one_finding_with_its_pass_in_every_call_and_keeps_its_id():
    both, pairs = sides(changed(shuffles=17)), [pair(timing=timing(1.5), time_cause=by_pass())]
    slower = call(part(head=120))
    (found,) = timed(
        both, slower, replace(slower, function="g", benched=True), pairs=pairs
    ).findings
    (earlier,) = compare(*both, profiling=PROFILE, follow_up=follow_up(*both, *pairs)).findings
    assert (found.id, found.problem.culprit) == (earlier.id, by_pass().culprit)
    assert (found.change.losses, found.change.timing) == (("shuffles",), slower.timing)


def test_another_runs_autotuner_excuses_no_slower_call():
    pairs = [pair(timing=timing(1.5), time_cause=Attribution(Owner.AUTOTUNER))]
    (found,) = timed(sides(changed()), call(part(head=120)), pairs=pairs).findings
    assert found.status is Status.NEW


def test_a_slower_kernel_that_spills_in_a_faster_call_is_no_finding():
    fused = call(part("aten::add", 50, 0), part(base=30, head=45))
    comparison = timed(sides(changed(spilled=400)), fused, pairs=[pair(timing=timing(1.5))])
    assert (comparison.findings, comparison.verdict) == ((), Conclusion.CLEAN)


def test_a_launch_answers_for_itself_where_its_call_was_not_timed():
    untimed = call(untimed=Untimed.OUT_OF_TIME)
    (found,) = timed(sides(changed()), untimed, pairs=[pair(timing=timing(1.5))]).findings
    assert (found.kind, found.call) == (Kind.SLOWDOWN, None)


@pytest.mark.parametrize(
    ("missed", "said"),
    [
        ([call(untimed=Untimed.OUT_OF_TIME)], "out of time"),
        ([call(untimed=Untimed.NOISY)], "too noisy"),
        ([call(untimed=Untimed.FAILED, side="head", detail="it hangs")], "on head: it hangs"),
        ([call(alone_us=3.0, on_base=False)], "the test was not found there"),
        ([call(part(), timing=timing(float("nan")))], "could not be run"),
        ([], "no call was seen"),
    ],
)
def test_a_call_that_was_not_timed_is_named_and_not_clean(missed, said):
    comparison = timed(sides(changed(), passed(OTHER)), call(part(), test=OTHER), *missed)
    assert comparison.verdict is Conclusion.INCONCLUSIVE
    assert [doubt.gap for doubt in comparison.doubts] == [Gap.CALL_NOT_TIMED]
    assert said in text(comparison) and f"{TEST} (" in text(comparison)


def test_what_neither_side_can_time_and_did_not_change_is_said_in_the_headline():
    both, missed = sides(USUAL, passed(OTHER)), call(untimed=Untimed.FAILED)
    comparison = timed(both, call(part(), test=OTHER), missed)
    assert text(comparison).startswith("No new findings, but 1 call not timed")
    assert timed(both, missed).verdict is Conclusion.INCONCLUSIVE


def test_a_test_that_fails_needs_no_time():
    missed = call(test=OTHER, untimed=Untimed.FAILED, side="head")
    assert timed(sides(USUAL, failed(OTHER)), call(part()), missed).doubts == ()


def test_timing_that_broke_is_not_clean():
    broke = Section(environment(TIMING), end=End(0, 0, "torch finds no GPU"))
    comparison = compare(*sides(), profiling=PROFILE, follow_up=Results((broke,)))
    assert [(d.gap, d.detail) for d in comparison.doubts] == [(Gap.NOT_TIMED, broke.end.error)]


def test_a_job_that_was_killed_before_it_came_to_the_calls_is_not_clean():
    whole = follow_up(*sides(), calls=[COPY])
    cut = Results(tuple(each for each in whole.sections if each.environment.side != TIMING))
    comparison = compare(*sides(), profiling=PROFILE, follow_up=cut)
    assert [doubt.gap for doubt in comparison.doubts] == [Gap.NOT_TIMED]


def test_calls_answer_for_a_suite_whose_kernels_are_not_tritons():
    both = [section(passed(), side=name, device="cuda") for name in ("base", "head")]
    verdicts = [timed(both, *calls).verdict for calls in ([], [call(part())], [COPY])]
    assert verdicts == [Conclusion.INCONCLUSIVE, Conclusion.CLEAN, Conclusion.REGRESSED]


@pytest.mark.parametrize(
    ("calls", "sight"),
    [
        ([COPY], Sight.WRONG),
        ([replace(COPY, function="its old name")], Sight.WRONG),
        ([call(part()), replace(COPY, function="another")], Sight.RIGHT),
        ([call(alone_us=80.0)], Sight.UNKNOWN),
    ],
)
def test_a_bisection_follows_the_call(calls, sight):
    base, head = sides()
    target = Target.load(Target.of(timed((base, head), COPY).findings[0], head).stored())
    assert look_between(target, timed((base, head), *calls), head).sight is sight
