"""What a run was asked for beyond its findings: times, resources, and traces."""

from collections import Counter

from passblame.compare.costs import Changes
from passblame.compare.model import Doubt, Gap, Profile, Row, Tracing
from passblame.results import Results, Section
from passblame_runner.matching import key_of
from passblame_runner.records import PAIRING, TIMING, TRACING, Pace, Timed, Timing, Trace, Untimed

FOLLOW_UP = "follow-up"  # the side of its doubts
_TIMED_NO_CALLS = "0.1.0"  # a release whose stored runs are still shown
_AS_PLANNED = (Untimed.IDENTICAL, Untimed.WRONG)
_INTEREST = {Pace.SLOWER: 0, Pace.FASTER: 1, Pace.UNSURE: 2, Pace.SAME: 3}


def tests_to_time(changes: Changes) -> tuple[str, ...]:
    """An autotuner may choose another config than the one that was validated."""
    matcher = changes.matcher
    tests = {
        head.test
        for head, base in matcher.launches()
        if not head.stages  # a compile, which has no arguments to be launched with
        if base is None or head.configs or not matcher.match(base, head).identical
    }
    return tuple(sorted(tests))


def profile_of(changes: Changes, calls: tuple[Timed, ...] | None, on_gpu: bool) -> Profile:
    rows: dict[object, Row] = {}
    for head, base in changes.matcher.launches():
        before, after = base.resources if base else None, head.resources
        assert after
        # With no times to show, a row for each binary is enough.
        inputs = (head.inputs or key_of(head), base and base.inputs) if on_gpu else None
        key = head.kernel, after.binary, before and before.binary, inputs
        if key in rows:
            continue
        timing, alone_us, detail = None, None, None
        untimed: Untimed | None = Untimed.FAILED if on_gpu else Untimed.NO_GPU
        pair = changes.pairs.get(key_of(head))
        if on_gpu and pair and not (base and pair.alone_us):  # else base did not run again
            timing, alone_us = pair.timing, pair.alone_us
            untimed, detail = pair.untimed, pair.detail
        elif on_gpu and head.stages:
            untimed = Untimed.NOT_SAVED
        elif on_gpu and base and changes.matcher.match(base, head).identical:
            untimed = Untimed.IDENTICAL
        rows[key] = Row(head, before, after, timing, alone_us, untimed, detail)
    return Profile(
        on_gpu=on_gpu,
        rows=tuple(sorted(rows.values(), key=_interest)),
        paces=dict(Counter(row.timing.pace.value for row in rows.values() if row.timing)),
        untimed=dict(Counter(row.untimed.value for row in rows.values() if row.untimed)),
        calls=None if calls is None else tuple(sorted(calls, key=_interest_of_call)),
    )


def _interest_of_timing(timing: Timing | None) -> tuple[float, float]:
    return (_INTEREST[timing.pace], -abs(timing.ratio - 1)) if timing else (4, 0)


def _interest_of_call(call: Timed) -> tuple[object, ...]:
    """What was missed comes right after what is slower."""
    pace = (0.5, 0) if call.untimed else _interest_of_timing(call.timing)
    return (*pace, -(call.alone_us or 0), call.test)


def _interest(row: Row) -> tuple[object, ...]:
    pace = _interest_of_timing(row.timing)
    unchanged = row.before is not None and row.before.binary == row.after.binary
    return (*pace, unchanged, -(row.alone_us or 0), *key_of(row.launch))


def timing_doubt(
    profile: Profile, changes: Changes, follow_up: Results, has_base: bool
) -> Doubt | None:
    """Timing that was asked for, had a GPU and did not happen is not a clean result."""
    timing = follow_up.side(TIMING)
    opened = (follow_up.side(name).environment for name in (PAIRING, TRACING))
    if any(each and each.runner_version == _TIMED_NO_CALLS for each in opened):
        return _doubt_about_launches(profile, follow_up, has_base)
    if not timing.complete:
        return Doubt(FOLLOW_UP, Gap.NOT_TIMED, *_breakdown(timing))
    calls, differing = profile.calls or (), set(tests_to_time(changes))
    any_timed = any(not call.untimed for call in calls)
    for call in (each for each in calls if each.untimed):
        # What neither side can time, and launches nothing new, is no loss of this change's.
        if (
            not any_timed
            or call.untimed is not Untimed.FAILED
            or call.side
            or call.test in differing
        ):
            return Doubt(FOLLOW_UP, Gap.CALL_NOT_TIMED)
    return None


def _doubt_about_launches(profile: Profile, follow_up: Results, has_base: bool) -> Doubt | None:
    launched = (row for row in profile.rows if not row.launch.stages)
    missed = [row for row in launched if row.untimed and row.untimed not in _AS_PLANNED]
    if not missed:
        return None
    for name in ("base", "head", PAIRING)[not has_base :]:
        if not (section := follow_up.side(name)).complete:
            return Doubt(FOLLOW_UP, Gap.NOT_TIMED, *_breakdown(section))
    if any(row.timing or row.alone_us for row in profile.rows):
        return None  # the others are counted
    return Doubt(FOLLOW_UP, Gap.NOT_TIMED, next((r.detail for r in missed if r.detail), None))


def tracing_of(follow_up: Results, on_gpu: bool) -> Tracing | Doubt:
    """Head's trace is shown alone when base gives none, as when the PR adds the annotations."""
    from passblame_runner.traces import Summary, TraceError, compare  # which imports numpy

    section = follow_up.side(TRACING)
    sides: dict[str, Trace] = {trace.side: trace for trace in section.traces}
    if (head := sides.get("head")) is None:
        return Doubt(FOLLOW_UP, Gap.NOT_TRACED, *_breakdown(section))
    try:
        if head.summary is None:
            raise TraceError(head.error or "no reason was given")
        after = Summary.from_json(head.summary)
    except TraceError as error:
        why = str(error) if on_gpu else f"{error} (this run has no GPU)"
        return Doubt(FOLLOW_UP, Gap.NOT_TRACED, why, head.log)
    base = sides.get("base")
    before, lacking = None, base.error if base else None
    try:
        if base and base.summary is not None:
            compare(before := Summary.from_json(base.summary), after)
    except TraceError as error:
        before, lacking = None, str(error)
    return Tracing(before, after, lacking, head.page, head.perfetto)


def _breakdown(section: Section) -> tuple[str | None, str | None]:
    if section.end and section.end.error:
        return section.end.error, section.end.log
    return section.damage if section.environment else "the follow-up job gave no results", None
