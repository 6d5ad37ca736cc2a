"""Folds what went wrong into one finding per cause, and gives the verdict."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from passblame.compare.acceptance import with_reasons
from passblame.compare.benchmarks import Numbers
from passblame.compare.calls import timed_calls
from passblame.compare.chance import Retries
from passblame.compare.configs import unvalidated
from passblame.compare.costs import Changes
from passblame.compare.coverage import coverage_of, differences, doubt_about
from passblame.compare.identity import Ids, by_name, finding_id
from passblame.compare.index import Index, troubled_tests
from passblame.compare.lost import Losses
from passblame.compare.matching import Matching, Occurrence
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
    Unvalidated,
)
from passblame.compare.passes import binaries, woken
from passblame.compare.profile import profile_of, tests_to_time, timing_doubt, tracing_of
from passblame.compare.renames import Renames
from passblame.history import History
from passblame.results import Results, Section
from passblame_runner.records import TIMING, Confidence, Kind, Problem, Timed

_ORDER = {word: rank for kind in (Basis, Status, Kind) for rank, word in enumerate(kind)}


def compare(
    base: Section | None,
    head: Section,
    *,
    base_retries: Sequence[Section] = (),
    head_retries: Sequence[Section] = (),
    last_retry: bool = True,
    accepted: Mapping[str, str] | None = None,
    blocking: Collection[Kind] | None = None,
    profiling: Profiling = NO_PROFILING,
    follow_up: Results | None = None,
    history: History | None = None,
    drift: bool = False,
    rounds: Results | None = None,
    sharded: bool = False,
) -> Comparison:
    """Compare two sides. With no base, every finding is new.

    Retries are further runs of some tests on the same commits, and after the `last_retry` no test
    is left in doubt. `accepted` maps finding ids to reasons. `blocking` lists the kinds that make
    a run regressed: by default, all. `follow_up` is what the follow-up wrote: `Results(())` if it
    was lost, None if none has run.

    For the rows of benchmarks, `history` has the runs before base, `drift` asks for slow losses
    too, and `rounds` is what a later job measured on both sides in turns.
    """
    imported = head.environment is not None and head.environment.tool is not None
    renames = Renames(base, head) if base else None
    followed = renames.follow(base) if base and renames else None
    troubled = troubled_tests([followed, head] if followed else [head])
    before, after = Index(followed, troubled) if followed else None, Index(head, troubled)
    matching = Matching(after, before, renames)
    if renames and (base_retries or head_retries):
        again = [Index(renames.follow(each), troubled) for each in base_retries]
        matching.retries = Retries(again, [*map(Index, head_retries)], last_retry, not imported)
    timing = follow_up.side(TIMING) if follow_up else None
    calls = timed_calls(timing, followed, head) if timing and timing.environment else None
    changes = Changes(followed, head, _followed(follow_up, renames), calls or ())
    causes: dict[str, list[Occurrence]] = {}
    for each in chain(map(changes.explained, matching.occurrences()), changes.occurrences()):
        causes.setdefault(by_name(each.ids.id), []).append(each)
    groups = chain(*map(_by_status, causes.values())) if imported else causes.values()
    numbers = Numbers(base, head, history or {}, rounds, drift)
    findings = [*(_fold(group, blocking) for group in groups), *numbers.findings(blocking)]
    lost = LostTests()
    if base and before and renames:
        losses = Losses(base, before, after, renames, matching.by_chance, sharded)
        findings, lost = [*findings, *losses.findings()], losses.totals()
    findings = sorted(with_reasons(findings, accepted or {}, renames), key=weight)
    sides = {"head": after, "base": before}
    found = (doubt_about(name, each) for name, each in sides.items() if each)
    doubts = tuple(doubt for doubt in found if doubt) or tuple(numbers.doubts())
    to_retry = _to_retry(findings, matching)
    costly = {f.kernel or "" for f in findings if f.is_open and f.kind is Kind.RESOURCES}
    comparison = Comparison(
        verdict=_verdict(findings, doubts, has_base=base is not None),
        findings=tuple(findings),
        coverage=coverage_of(after),
        head=head.environment,
        base=base.environment if base else None,
        has_base=base is not None,
        doubts=doubts,
        lost=lost,
        differences=differences(base.environment if base else None, head.environment),
        passes=woken(head),
        binaries=binaries(followed, head, not changes.one_compiler) if followed else None,
        unvalidated=_unvalidated(findings, matching),
        tests_to_retry=to_retry,
        tests_in_doubt=tuple(test for test in to_retry if test in matching.in_doubt),
        on_base=_on_base(findings, matching),
        tests_to_explain=changes.tests_to_explain(costly),
        rows=numbers.totals(findings),
    )
    if followed is not base and (profiling.profile or profiling.trace):
        changes = Changes(base, head, follow_up, ())  # the pairing matches launches by name alone
    return _with_profiling(comparison, profiling, changes, calls, follow_up)


def _with_profiling(
    comparison: Comparison,
    profiling: Profiling,
    changes: Changes,
    calls: tuple[Timed, ...] | None,
    follow_up: Results | None,
) -> Comparison:
    on_gpu = comparison.head is not None and comparison.head.device != "cpu"
    if not (profiling.profile or profiling.trace) or not (on_gpu or profiling.asked):
        return comparison
    profile, tracing, doubts = profile_of(changes, calls, on_gpu), None, list(comparison.doubts)
    can_run = not any(d.side == "head" and d.gap in (Gap.BROKE, Gap.NO_TEST) for d in doubts)
    to_time = on_gpu and can_run and not (comparison.head and comparison.head.tool)
    if follow_up is not None:
        if to_time:
            doubts += filter(None, [timing_doubt(profile, changes, follow_up, comparison.has_base)])
        found = tracing_of(follow_up, on_gpu) if profiling.trace and can_run else None
        # Calls and traces show kernels that the runner does not see, such as the CuTe DSL's.
        if found or any(call.function for call in calls or ()):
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
        to_time=to_time,
        to_trace=profiling.trace if can_run else None,
    )


def _followed(follow_up: Results | None, renames: Renames | None) -> Results | None:
    if follow_up is None or renames is None:
        return follow_up
    base = follow_up.side("base")
    return Results(tuple(renames.follow(s) if s is base else s for s in follow_up.sections))


def _unvalidated(findings: list[Finding], matching: Matching) -> tuple[Unvalidated, ...]:
    if matching.base is None or matching.renames is None:
        return ()
    old_names = {new: old for old, new in matching.renames.kernels.items()}
    return tuple(unvalidated(matching.base.configs, matching.head.configs, findings, old_names))


def _to_retry(findings: list[Finding], matching: Matching) -> tuple[str, ...]:
    """With the failures that folded into a fault, unless it is a crash, which is no chance."""
    wanted = {
        test
        for finding in findings
        if finding.kind is not Kind.CRASH
        if finding.accepted is None or finding.status is Status.EXISTING
        for tests in (finding.tests, *finding.elsewhere.values())
        for test in tests
    }
    return tuple(sorted(wanted & matching.to_retry))


def _on_base(findings: list[Finding], matching: Matching) -> dict[str, tuple[str, ...]]:
    originals = matching.renames.originals if matching.renames else {}
    of_tests = (finding for finding in findings if not (finding.rows or finding.loss))
    listed = (tests for f in of_tests for tests in (f.tests, *f.elsewhere.values()))
    return {
        test: tuple(originals.get(id, id) for id in matching.on_base(test))
        for test in set(chain(*listed))
    }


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
        each.ids = Ids(finding_id(each.problem.kind, each.ids.id, each.basis.status))
    return [first, *rest]


def _fold(group: list[Occurrence], blocking: Collection[Kind] | None) -> Finding:
    group.sort(key=_example_order)
    first = group[0]
    by_status: dict[Status, list[Occurrence]] = {}
    for each in group:
        by_status.setdefault(each.basis.status, []).append(each)
    own = by_status.pop(first.basis.status)
    aliases = sorted({id for each in own for id in each.ids.aliases} - {first.ids.id})
    finding = Finding(
        id=first.ids.id,
        basis=first.basis,
        kernel=first.launch.kernel if first.launch else None,
        tests=(first.test, *(test for test in _tests(own) if test != first.test)),
        launches=len({(each.test, each.launch.ordinal) for each in own if each.launch}),
        problem=_example(first, group),
        location=first.location,
        elsewhere={status: _tests(rest) for status, rest in by_status.items()},
        blocking=blocking is None or first.problem.kind in blocking,
        change=first.change,
        call=first.call,
        retried=None if first.problem.kind is Kind.CRASH else first.retried,  # see `_to_retry`
        on_base=first.on_base,
        aliases=tuple(aliases),
        configs=tuple(dict.fromkeys(name for each in own for name in each.problem.configs)),
    )
    # Base has this cause too, and whoever has accepted it meant what base has.
    grown = first.grown or {Status.EXISTING, Status.FIXED} & by_status.keys()
    if grown and finding.status.is_open:
        further = {c for e in own if e.basis is Basis.OTHER_CONFIG for c in e.problem.configs}
        where = "\0".join((*_tests(own), *sorted(further)))
        id = finding_id(finding.kind, by_name(finding.id), where)
        return replace(finding, id=id, aliases=(), spread_from=(finding.id, *aliases))
    return finding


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
