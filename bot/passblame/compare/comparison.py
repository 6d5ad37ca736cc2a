"""Folds what went wrong into one finding per cause, and gives the verdict."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from passblame.compare.benchmarks import Numbers
from passblame.compare.costs import Changes
from passblame.compare.coverage import coverage_of, differences, doubt_about, lost_tests
from passblame.compare.identity import finding_id
from passblame.compare.matching import Index, Occurrence, Side, occurrences, troubled_tests
from passblame.compare.model import (
    NO_PROFILING,
    Basis,
    Comparison,
    Conclusion,
    Doubt,
    Finding,
    Gap,
    LostTests,
    Profiling,
    Status,
    Tracing,
)
from passblame.compare.profile import profile_of, tests_to_time, timing_doubt, tracing_of
from passblame.history import History
from passblame.results import Results, Section
from passblame_runner.records import Confidence, Kind, Problem

_ORDER = {word: rank for kind in (Basis, Status, Kind) for rank, word in enumerate(kind)}
_GONE = (Status.FIXED, Status.MISSING)


def compare(
    base: Section | None,
    head: Section,
    *,
    base_retries: Sequence[Section] = (),
    head_retries: Sequence[Section] = (),
    accepted: Mapping[str, str] | None = None,
    blocking: Collection[Kind] | None = None,
    profiling: Profiling = NO_PROFILING,
    follow_up: Results | None = None,
    history: History | None = None,
    drift: bool = False,
    rounds: Results | None = None,
) -> Comparison:
    """Compare two sides. With no base, every finding is new.

    Retries are further runs of some tests on the same commits. `accepted` maps finding ids to
    reasons. `blocking` lists the kinds that make a run regressed: by default, all. `follow_up`
    is what the follow-up wrote: `Results(())` if it was lost, None if none has run.

    For the rows of benchmarks, `history` has the runs before base, `drift` asks for slow losses
    too, and `rounds` is what a later job measured on both sides in turns.
    """
    troubled = troubled_tests([base, head] if base else [head])

    def side(first: Section, retries: Sequence[Section]) -> Side:
        return Side(Index(first, troubled), [Index(each, troubled) for each in retries])

    before, after = side(base, base_retries) if base else None, side(head, head_retries)
    causes: dict[str, list[Occurrence]] = {}
    changes = Changes(base, head, follow_up)
    faults = map(changes.explained, occurrences(before, after))
    for occurrence in chain(faults, changes.occurrences()):
        causes.setdefault(occurrence.id, []).append(occurrence)
    imported = head.environment is not None and head.environment.tool is not None
    groups = chain(*map(_by_status, causes.values())) if imported else causes.values()
    numbers = Numbers(base, head, history or {}, rounds, drift)
    folded = (_fold(group, accepted or {}, blocking) for group in groups)
    findings = sorted(chain(folded, numbers.findings(accepted or {}, blocking)), key=weight)
    sides = {"head": after, "base": before}
    found = (doubt_about(name, each.first) for name, each in sides.items() if each)
    doubts = tuple(doubt for doubt in found if doubt) or tuple(numbers.doubts())
    costly = {f.kernel or "" for f in findings if f.is_open and f.kind is Kind.RESOURCES}
    comparison = Comparison(
        verdict=_verdict(findings, doubts, has_base=base is not None),
        findings=tuple(findings),
        coverage=coverage_of(after.first),
        head=head.environment,
        base=base.environment if base else None,
        has_base=base is not None,
        doubts=doubts,
        lost=lost_tests(before.first, after.first) if before else LostTests(),
        differences=differences(base.environment if base else None, head.environment),
        tests_to_retry=_to_retry(findings, after.first),
        tests_to_explain=changes.tests_to_explain(costly),
        rows=numbers.totals(findings),
    )
    return _with_profiling(comparison, profiling, changes, follow_up)


def _with_profiling(
    comparison: Comparison, profiling: Profiling, changes: Changes, follow_up: Results | None
) -> Comparison:
    on_gpu = comparison.head is not None and comparison.head.device != "cpu"
    if not (profiling.profile or profiling.trace) or not (on_gpu or profiling.asked):
        return comparison
    profile, tracing, doubts = profile_of(changes, on_gpu), None, list(comparison.doubts)
    can_run = not any(d.side == "head" and d.gap in (Gap.BROKE, Gap.NO_TEST) for d in doubts)
    if follow_up is not None:
        doubts += filter(None, [timing_doubt(profile, follow_up, comparison.has_base)])
        found = tracing_of(follow_up, on_gpu) if profiling.trace and can_run else None
        if found:  # a trace shows kernels that the runner does not see, such as the CuTe DSL's
            doubts = [doubt for doubt in doubts if doubt.gap is not Gap.NO_LAUNCH]
        if isinstance(found, Tracing):
            tracing = found
        elif found:
            doubts.insert(0, found)
    return replace(
        comparison,
        verdict=_verdict(comparison.findings, tuple(doubts), comparison.has_base),
        doubts=tuple(doubts),
        profiling=profiling,
        profile=profile,
        tracing=tracing,
        tests_to_time=tests_to_time(changes) if on_gpu else (),
        to_trace=profiling.trace if can_run else None,
    )


def _to_retry(findings: list[Finding], head: Index) -> tuple[str, ...]:
    """With failures that folded into a fault: the runner reports some only if the test fails."""
    blamed = (f for f in findings if f.is_open and f.status is Status.NEW)
    tests = {test for f in blamed if f.kind is not Kind.CRASH for test in f.tests}
    return tuple(sorted(tests.intersection(test.id for test in head.failed)))


def weight(finding: Finding) -> tuple[object, ...]:
    """Sorts what matters most to the front."""
    return (
        finding.accepted is not None,
        _ORDER[finding.status],
        not finding.blocking,
        _ORDER[finding.kind],
        finding.kernel or finding.tests[0],
        finding.id,
    )


def lacking_evidence(problem: Problem) -> tuple[bool, ...]:
    """Sorts the best example of a cause to the front."""
    confirmed = problem.culprit is not None and problem.culprit.confidence is Confidence.CONFIRMED
    return (
        not confirmed,
        not problem.reproducer,
        not problem.ir_steps,
        not problem.ir_diff,
        not problem.log,
    )


def _by_status(group: list[Occurrence]) -> list[list[Occurrence]]:
    """Another tool names no cause, so rows that were fixed or vanished get their own findings."""
    parts: dict[Status, list[Occurrence]] = {}
    for each in sorted(group, key=lambda each: _ORDER[each.basis.status]):
        parts.setdefault(each.basis.status, []).append(each)
    first, *rest = parts.values()
    for each in chain(*rest):
        each.id = finding_id(each.problem.kind, each.id, each.basis.status)
    return [first, *rest]


def _fold(
    group: list[Occurrence], accepted: Mapping[str, str], blocking: Collection[Kind] | None
) -> Finding:
    group.sort(key=_example_order)
    first = group[0]
    by_status: dict[Status, list[Occurrence]] = {}
    for each in group:
        by_status.setdefault(each.basis.status, []).append(each)
    own = by_status.pop(first.basis.status)
    faults: dict[str | None, Problem] = {}
    for each in own:
        faults.setdefault(each.problem.fault, each.problem)
    return Finding(
        id=first.id,
        basis=first.basis,
        kernel=first.launch.kernel if first.launch else None,
        tests=(first.test, *(test for test in _tests(own) if test != first.test)),
        launches=len({(each.test, each.launch.ordinal) for each in own if each.launch}),
        problem=_example(first, group),
        location=first.location,
        others=tuple(faults.values())[1:],
        elsewhere={status: _tests(rest) for status, rest in by_status.items()},
        accepted=None if first.basis.status in _GONE else accepted.get(first.id),
        blocking=blocking is None or first.problem.kind in blocking,
        change=first.change,
    )


def _example(first: Occurrence, group: list[Occurrence]) -> Problem:
    """The runner reduces a cause once, perhaps in a test that base fails too. Keep that proof."""
    if first.problem.reproducer:
        return first.problem
    on_head = (e.problem for e in group if e.basis is Basis.WRONG_ON_BASE)
    reproducer = next((p.reproducer for p in on_head if p.reproducer), None)
    return replace(first.problem, reproducer=reproducer) if reproducer else first.problem


def _example_order(each: Occurrence) -> tuple[object, ...]:
    return (
        _ORDER[each.basis.status],
        each.rank,
        lacking_evidence(each.problem),
        _ORDER[each.basis],
        each.test,
        each.launch.ordinal if each.launch else 0,
        each.problem.message,
    )


def _tests(group: Iterable[Occurrence]) -> tuple[str, ...]:
    return tuple(sorted({each.test for each in group}))


def _verdict(findings: Sequence[Finding], doubts: tuple[Doubt, ...], has_base: bool) -> Conclusion:
    # With no base to show that they once ran, tests that cannot even be collected say more about
    # the environment than about the code.
    if not has_base and any(doubt.gap is Gap.NO_TEST for doubt in doubts):
        return Conclusion.INCONCLUSIVE
    if any(f.is_open and f.blocking and f.status is Status.NEW for f in findings):
        return Conclusion.REGRESSED
    # Any two stored runs have rows that differ, so a suspected row leaves the verdict alone.
    if doubts or any(f.is_open and f.status is Status.SUSPECTED and not f.rows for f in findings):
        return Conclusion.INCONCLUSIVE
    return Conclusion.CLEAN
