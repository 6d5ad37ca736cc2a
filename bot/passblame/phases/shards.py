"""Splits a side's tests among jobs, and joins what those leave."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from passblame.compare.coverage import differences
from passblame.results import Section
from passblame.spec import Shard
from passblame_runner.node_ids import PLACES, number_of, parents_of
from passblame_runner.records import Launch, Outcome, Test


def split(count: int, base: Section | None = None, whole: Section | None = None) -> list[Shard]:
    """Ranges that cover every place, so that a new test falls in exactly one.

    They are balanced by the times of `base`. If that is a part of `whole`, fewer will do.
    """
    seconds = _seconds(base) if base else Counter[int]()
    if not (total := sum(seconds.values())):
        cuts = [PLACES * at // count for at in range(1, count)]
    else:
        if whole:
            count = min(count, math.ceil(count * total / sum(_seconds(whole).values())))
        cuts, left, own = [], total, 0.0
        for place, time in sorted(seconds.items()):
            shards = count - len(cuts)
            if own and shards > 1 and own + time / 2 > left / shards:
                cuts.append(place)
                left, own = left - own, 0.0
            own += time
    return [Shard(*ends) for ends in pairwise([0, *cuts, PLACES])]


def _seconds(side: Section) -> dict[int, float]:
    ids = {test.id for test in side.tests}
    return {
        number_of(test.id) % PLACES: test.seconds
        for test in side.tests
        if "::" in test.id and test.seconds > 0 and ids.isdisjoint(parents_of(test.id))
    }


def joined(shards: Sequence[Section]) -> Section:
    """It is complete only if each is. What they found stands either way."""
    if len(shards) == 1:
        return shards[0]
    tests, launches = list[Test](), list[Launch]()
    # Each shard imports every file, and records what that launches and what fails.
    imported: dict[str, Section] = {}
    for shard in shards:
        for id in _imports(shard):
            if id not in imported or _trouble(shard, id) > _trouble(imported[id], id):
                imported[id] = shard
    for shard in shards:
        tests += (each for each in shard.tests if imported.get(each.id, shard) is shard)
        launches += (each for each in shard.launches if imported.get(each.test, shard) is shard)
    ends = [shard.end for shard in shards if shard.end]
    environments = [shard.environment for shard in shards if shard.environment]
    damages = [f"in shard {at}, {each.damage}" for at, each in enumerate(shards, 1) if each.damage]
    # One that ran no test has not seen which compilers the suite uses.
    usual = max(shards, key=lambda each: (bool(each.launches), bool(each.environment))).environment
    moved = {d.name for each in environments for d in differences(usual, each)}
    if usual and moved & {usual.compiler, "device", "architecture"}:
        damages.append(f"its shards ran with different {', '.join(sorted(moved)[:5])}")
    return Section(
        usual,
        tuple(tests),
        tuple(launches),
        max(ends, key=lambda end: (end.error is not None, end.seconds), default=None),
        next(iter(damages), None),
        sources=max((shard.sources for shard in shards), key=len),
        uses=tuple(dict.fromkeys(use for shard in shards for use in shard.uses)),
    )


def _imports(shard: Section) -> set[str]:
    return {test.id for test in shard.tests if "::" not in test.id}


def _trouble(shard: Section, id: str) -> tuple[bool, bool]:
    failed = any(test.id == id and test.outcome is not Outcome.PASSED for test in shard.tests)
    return failed, any(launch.problems for launch in shard.launches if launch.test == id)
