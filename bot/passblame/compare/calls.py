"""The calls that a follow-up job timed: which are slower and through what, and which it missed."""

import math
from collections.abc import Iterator
from dataclasses import replace

from passblame.compare.identity import Ids, code_digest, finding_id
from passblame.results import Section
from passblame_runner.records import Kind, Outcome, Pace, Part, Timed, Timing, Untimed

MOST = 0.5  # of a call's loss. A kernel that has this much of it is the cause.
NOT_SEEN = "no call was seen to launch its kernels"


def timed_calls(timing: Section, base: Section | None, head: Section) -> tuple[Timed, ...]:
    """With an entry for each test that should have been compared and was not.

    `base` is in head's terms. A test that does not pass has its own finding, and needs no time.
    """
    passed, on_base = _passed(head), _passed(base) if base else set()
    found = []
    for call in map(_checked, timing.timed):
        if call.test not in passed:
            continue
        if call.alone_us is not None and call.test in on_base and not call.on_base:
            why = "the test was not found there, or did not pass"
            call = replace(call, alone_us=None, untimed=Untimed.FAILED, side="base", detail=why)
        found.append(call)
    launching = {each.test for each in head.launches if each.resources and not each.stages}
    unseen = sorted(launching & passed - {call.test for call in found}) if timing.complete else ()
    return (*found, *(Timed(test, untimed=Untimed.FAILED, detail=NOT_SEEN) for test in unseen))


def has_pace(call: Timed, pace: Pace) -> bool:
    return call.timing is not None and call.timing.pace is pace


def slower_kernels(call: Timed) -> Iterator[Part]:
    """The project's kernels that are launched as often as before and bear most of the loss."""
    assert call.timing
    loss = call.timing.head_us - call.timing.base_us
    for part in call.parts:
        as_often = part.base_count == part.head_count
        if part.own and as_often and part.head_us - part.base_us >= MOST * loss:
            yield part


def call_ids(call: Timed) -> Ids:
    name = f"{call.module}.{call.function}"
    return Ids(finding_id(Kind.SLOWDOWN, name, "call") + code_digest(call.body, "call"))


def _passed(side: Section) -> set[str]:
    failed = {test.id for test in side.tests if test.outcome is not Outcome.PASSED}
    return {test.id for test in side.tests} - failed


def are_sound(timing: Timing | None, *others: float) -> bool:
    """JSON as Python reads it can hold NaN."""
    t = timing
    times = (t.ratio, t.low, t.high, t.base_us, t.head_us, t.control, t.seconds) if t else ()
    return all(math.isfinite(each) and each >= 0 for each in (*times, *others))


def _checked(call: Timed) -> Timed:
    of_parts = (x for p in call.parts for x in (p.base_count, p.head_count, p.base_us, p.head_us))
    sound = are_sound(call.timing, call.alone_us or 0, *of_parts)
    if sound and (call.timing or call.untimed or call.alone_us is not None):
        return call
    return replace(call, timing=None, alone_us=None, parts=(), untimed=Untimed.FAILED)
