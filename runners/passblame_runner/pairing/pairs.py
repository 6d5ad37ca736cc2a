"""The pairing step: time each distinct launch, then say whose change each loss is."""

import dataclasses
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from passblame_runner.artifacts import one_line
from passblame_runner.capture.table import resumed
from passblame_runner.matching import MatchedLaunch, Matcher, key_of
from passblame_runner.pairing.measures import Measure, StaticMeasure, TimeMeasure
from passblame_runner.pairing.search import Search
from passblame_runner.pairing.sides import SavedSide, content
from passblame_runner.pairing.stopwatch import Contender, Race, Result, run_races
from passblame_runner.records import Attribution, Launch, Owner, Pace, Pair, Timing, Untimed
from passblame_runner.saved.read import Binary, SavedLaunch

TIMING_SHARE = 0.6  # of the step's time; the searches get the rest
SEARCH_SECONDS = 300
MAX_SEARCHES = 40


@dataclass
class _Group:
    """Launches that repeat each other on both sides."""

    head: Launch
    matched: MatchedLaunch | None
    tests: dict[str, Launch] = field(default_factory=dict)  # the first of them in each test
    wrong: bool = False
    result: Result = field(default_factory=Result)
    causes: dict[str, Attribution] = field(default_factory=dict)  # by their fields in `Pair`

    def record(self, launch: Launch) -> Pair:
        fields: dict[str, Any] = {**vars(self.result), **self.causes}
        return Pair(*key_of(launch), **fields)


@dataclass
class Pairing:
    base: SavedSide
    head: SavedSide
    profile: bool
    same_code: bool  # both sides ran one checkout
    deadline: float

    def pairs(self) -> Iterator[Pair]:
        """Times come first, and outlast a search that is cut short. Its launch comes again."""
        groups = self._groups()
        if self.profile:
            self._time(groups)
            yield from (group.record(each) for group in groups for each in group.tests.values())
        slower = [g for g in groups if g.result.timing and g.result.timing.pace is Pace.SLOWER]
        slower.sort(key=lambda group: -(group.result.timing.ratio if group.result.timing else 0))
        lossy = [g for g in groups if g.matched and g.matched.guide and not g.matched.retuned]
        lossy.sort(key=lambda group: bool(group.matched and group.matched.after.blocks))
        slower, lossy = _one_for_each_cause(slower), _one_for_each_cause(lossy)
        for at, group in enumerate(slower):
            waiting = len(slower) + len(lossy) - at
            group.causes["time_cause"] = self._attribute(group, self._by_time, waiting)
            yield group.record(group.head)
        for at, group in enumerate(lossy):
            group.causes["resources_cause"] = self._attribute(group, _by_resources, len(lossy) - at)
            yield group.record(group.head)

    def _groups(self) -> list[_Group]:
        matcher = Matcher(self.base.launches, self.head.launches)
        groups: dict[object, _Group] = {}
        for head, base in matcher.launches():
            key = content(head), base and content(base)
            if key not in groups:
                groups[key] = _Group(head, matcher.match(base, head) if base else None)
            groups[key].tests.setdefault(head.test, head)
            groups[key].wrong |= self.head.is_wrong(head) or bool(base and self.base.is_wrong(base))
        return list(groups.values())

    def _time(self, groups: list[_Group]) -> None:
        waiting, turns = [], Counter[str]()
        for group in groups:
            race = self._race(group)
            if isinstance(race, Result):
                group.result = race
            else:
                turns[group.head.kernel] += 1
                waiting.append((group.matched is None, turns[group.head.kernel], group, race))
        # If time runs out, every kernel has had a turn.
        waiting.sort(key=lambda each: each[:2])
        if waiting:
            _say(f"timing launches ({len(waiting)})")
        until = time.monotonic() + TIMING_SHARE * (self.deadline - time.monotonic())
        results = run_races([race for *_, race in waiting], until)
        for (_, _, group, _), result in zip(waiting, results, strict=True):
            group.result = result

    def _race(self, group: _Group) -> Race | Result:
        if group.matched and group.matched.identical:
            return Result(untimed=Untimed.IDENTICAL)
        if group.wrong:
            return Result(untimed=Untimed.WRONG)
        if self.head.device == "cpu":
            return Result(untimed=Untimed.NO_GPU)
        launches = [self.head.saved(group.head)]
        launches += [self.base.saved(group.matched.base)] if group.matched else []
        contenders = []
        for saved in launches:
            if saved is None or saved.lacking:
                return Result(untimed=Untimed.NOT_SAVED, detail=saved.lacking if saved else None)
            contenders.append(Contender(saved))
        return Race(contenders[1] if group.matched else None, contenders[0])

    def _attribute(
        self,
        group: _Group,
        measure: Callable[[_Group, MatchedLaunch, SavedLaunch], Measure],
        waiting: int,
    ) -> Attribution:
        matched = group.matched
        assert matched
        if matched.before.binary == matched.after.binary:
            # It is launched another way, which with one checkout only its packages can have done.
            return Attribution(Owner.UNKNOWN if self.same_code else Owner.PR)
        base, head = self.base.saved(matched.base), self.head.saved(matched.head)
        left = self.deadline - time.monotonic()
        if base is None or head is None:
            return _unknown(matched, "the launch was not saved")
        if left <= 0:
            return _unknown(matched, "the job ran out of time")
        _say(f"finding whose change it is in {matched.head.kernel}")
        same = matched.same_kernel or (self.same_code and not _tuned_apart(matched))
        if measure is not _by_resources:
            same &= self.same_code or matched.base.inputs == matched.head.inputs
        deadline = time.monotonic() + min(SEARCH_SECONDS, left / min(waiting, 3))
        try:
            before, after = base.kernel(), head.kernel()
            pipeline = resumed(before.description)
            search = Search(pipeline, before, after, measure(group, matched, base), same, deadline)
            found = search.attribution()
        except Exception as error:  # one search must not cost the others, or the timings
            traceback.print_exc()
            return _unknown(matched, one_line(f"passblame failed: {type(error).__name__}: {error}"))
        if found.owner in (Owner.PR, Owner.BOTH) and (matched.retuned or self.same_code):
            tuned = _tuned_apart(matched) and found.owner is Owner.PR
            return dataclasses.replace(found, owner=Owner.AUTOTUNER if tuned else Owner.COMPILER)
        return found

    def _by_time(self, group: _Group, matched: MatchedLaunch, base: SavedLaunch) -> Measure:
        def against_base(binary: Binary) -> Timing | None:
            race = Race(Contender(base), Contender(base, binary))
            return run_races([race], self.deadline)[0].timing

        assert group.result.timing
        same_launch = matched.base.inputs == matched.head.inputs
        ratio, follows = group.result.timing.ratio, matched.lost
        return TimeMeasure(matched.before, matched.after, ratio, same_launch, against_base, follows)


def _by_resources(group: _Group, matched: MatchedLaunch, base: SavedLaunch) -> Measure:
    assert matched.guide
    return StaticMeasure(matched.guide, matched.before, matched.after)


def _one_for_each_cause(groups: list[_Group]) -> list[_Group]:
    first: dict[object, _Group] = {}
    for group in groups:
        first.setdefault(group.matched and group.matched.cause, group)
    return list(first.values())[:MAX_SEARCHES]


def _tuned_apart(matched: MatchedLaunch) -> bool:
    return matched.base.configs[:1] != matched.head.configs[:1]


def _unknown(matched: MatchedLaunch, why: str) -> Attribution:
    same = matched.same_kernel and matched.base.inputs == matched.head.inputs
    return Attribution(Owner.COMPILER if same else Owner.UNKNOWN, reason=why)


def _say(line: str) -> None:
    print(f"passblame: {line}", file=sys.stderr, flush=True)
