"""The search itself, over the places 0 (thought good) to `last` (thought bad)."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from passblame_runner.records import Word

MAX_SKIPS = 12  # arbitrary: each costs a job, and a short range is an answer too


class Mark(Word):
    GOOD = "good"
    BAD = "bad"
    SKIP = "skip"


class Ending(Word):
    FOUND = "found"
    RANGE = "range"  # what lies between the two could not be tested
    NOT_REPRODUCED = "not-reproduced"  # the bad end is right
    ALWAYS_THERE = "always-there"  # the good end is wrong
    UNTESTABLE = "untestable"  # an end could not be tested
    UNSTABLE = "unstable"  # a second run did not bear the first out


@dataclass(frozen=True)
class Found:
    ending: Ending
    good: int  # the last place that was seen good, or else the first of all
    bad: int


def search(last: int, probe: Callable[[int, int], Mark]) -> Found:
    """`probe(place, turn)` tests a place: turn 1, and turn 2 to confirm.

    Equal answers bring equal questions. So a caller that cannot wait for a probe may raise from
    it, and search again from the start once the answer is there.
    """
    good, bad = 0, last
    for place, expected, surprise in (
        (bad, Mark.BAD, Ending.NOT_REPRODUCED),
        (good, Mark.GOOD, Ending.ALWAYS_THERE),
    ):
        if (mark := probe(place, 1)) is not expected:
            return Found(Ending.UNTESTABLE if mark is Mark.SKIP else surprise, good, bad)
    skipped: list[int] = []
    while len(skipped) < MAX_SKIPS and (middle := _next(good, bad, skipped)) is not None:
        match probe(middle, 1):
            case Mark.GOOD:
                good = middle
            case Mark.BAD:
                bad = middle
            case Mark.SKIP:
                skipped.append(middle)
    # One wrong answer on the way leads to an innocent pair, and only a second run shows that.
    if probe(bad, 2) is not Mark.BAD or probe(good, 2) is not Mark.GOOD:
        return Found(Ending.UNSTABLE, good, bad)
    return Found(Ending.FOUND if bad - good == 1 else Ending.RANGE, good, bad)


def _next(good: int, bad: int, skipped: list[int]) -> int | None:
    """The middle of the longest untested stretch, as broken builds come in rows."""
    tested = [good, *sorted(place for place in skipped if good < place < bad), bad]
    low, high = max(pairwise(tested), key=lambda ends: ends[1] - ends[0])
    return (low + high) // 2 if high - low > 1 else None
