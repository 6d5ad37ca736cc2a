"""One side's time for a call in a lap, and the launches that explain a change of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from passblame_runner.laps import Call
from passblame_runner.records import Part

MAX_PARTS = 30
Name = tuple[str, bool, bool]  # with whether it is the project's own, and in the backward


@dataclass(frozen=True)
class Sample:
    us: float
    work: Mapping[Name, tuple[float, float]]  # the launches and their time, for one call


def sample(wanted: Sequence[Call], lap: Mapping[object, Call], forward_only: bool) -> Sample | None:
    """None if the lap lacks one of them."""
    calls = [lap[each.key] for each in wanted if each.key in lap]
    if len(calls) < len(wanted):
        return None
    times = max(1, min(call.count for call in calls))
    work: dict[Name, tuple[float, float]] = {}
    for each in (each for call in calls for each in call.work):
        if not (forward_only and each.backward):
            count, us = work.get(name := (each.name, each.own, each.backward), (0, 0))
            work[name] = count + each.count / times, us + each.us / times
    return Sample(sum(c.forward_us if forward_only else c.us for c in calls) / times, work)


def parts(
    base: Sequence[Sample], head: Sequence[Sample], bodies: Mapping[str, str]
) -> tuple[Part, ...]:
    """`bodies` are both sides' kernels'. Those whose code was edited too are paired by order."""
    before, after = _medians(base), _medians(head)
    formerly: dict[Name, Name] = {}
    for backward in (False, True):
        gone, come = (
            [name for name in own if name not in other and name[1:] == (True, backward)]
            for own, other in ((before, after), (after, before))
        )
        for name in list(come):
            alike = (old for old in gone if bodies.get(old[0]) == (bodies.get(name[0]) or name))
            if old := next(alike, None):
                formerly[name] = old
                gone.remove(old)
                come.remove(name)
        if len(gone) == len(come):
            formerly |= zip(come, gone, strict=True)
    found = []
    for name in (*after, *(n for n in before if n not in after and n not in formerly.values())):
        (base_count, base_us) = before.get(formerly.get(name, name), (0, 0))
        (head_count, head_us) = after.get(name, (0, 0))
        part = Part(*name, None, base_count, head_count, base_us, head_us)
        found.append(replace(part, formerly=formerly[name][0]) if name in formerly else part)
    found.sort(key=lambda part: -abs(part.head_us - part.base_us))
    return tuple(found[:MAX_PARTS])


def _medians(samples: Sequence[Sample]) -> dict[Name, tuple[float, float]]:
    found = {}
    for name in dict.fromkeys(name for each in samples for name in each.work):
        counts, times = zip(*(each.work.get(name, (0, 0)) for each in samples), strict=True)
        if count := round(median(counts), 2):
            found[name] = count, round(median(times), 3)
    return found
