"""Who runs which test when: a few rounds for every test, and then many for those in doubt."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from passblame.compare.identity import file_of
from passblame.compare.renames import Renames
from passblame.jobs.timing.matching import Edit, match
from passblame.jobs.timing.race import Entry, Race
from passblame.jobs.timing.timers import CONTROL, Broken, Late, Timers
from passblame.results import Section
from passblame_runner import paces
from passblame_runner.laps import Lap, Order, Winner
from passblame_runner.records import Launch, Outcome, Timed, Untimed, Verdict

SCREENING_SHARE = 0.7  # of the step's time, as long as a call is in doubt
LAP_SECONDS = 600  # after which a test counts as hung
RESTART_SECONDS = 60
MAX_SPOILT = 4  # rounds in a row


class _Spoilt(Exception):
    """A test gives no times. Its arguments are a race's `trouble`."""


@dataclass
class Session:
    timers: Timers
    first: Sequence[str]  # the ids of the tests to begin with; none is all
    every: bool  # go on to the others
    deadline: float
    only_tests: bool = False  # the sides differ in nothing else
    _races: list[Race] = field(default_factory=list)
    _surveys: dict[tuple[str, str], Lap] = field(default_factory=dict)  # by timer and test
    _winners: dict[tuple[str, str], Winner] = field(default_factory=dict)
    _told: dict[str, int] = field(default_factory=dict)  # how many of those each timer has
    _spent: bool = False  # the timers have to be started anew

    def run(self) -> None:
        head = [t.id for t in self.timers.ready["head"].tests if t.outcome is Outcome.PASSED]
        first = set(self.first or head)
        tests = [t for t in head if t in first] + [t for t in head if self.every and t not in first]
        self._races = [Race(test, None) for test in tests]
        self._find_on_base()
        enough = time.monotonic() + SCREENING_SHARE * (self.deadline - time.monotonic())
        waiting, doubted = list(self._races), list[Race]()
        while (waiting or doubted) and time.monotonic() < self.deadline:
            if waiting and not (doubted and time.monotonic() > enough):
                if self._attempt(race := waiting.pop(0), self._screen) and race.open:
                    doubted.append(race)
                continue
            doubted.sort(key=lambda race: max(entry.suspicion for entry in race.open))
            # Most need far less than their share, and half of a verdict is worth nothing.
            share = (self.deadline - time.monotonic()) / min(len(doubted) + bool(waiting), 3)
            self._attempt(doubted.pop(), self._contest, time.monotonic() + share)
        self._confirm()

    def records(self) -> list[Timed]:
        return [each for race in self._races for each in race.records(len(self.timers.ready))]

    def _confirm(self) -> None:
        """A small change has to show again in new processes, if there is time for that."""
        races = [race for race in self._races if any(e.marginal for e in race.entries or ())]
        needed = RESTART_SECONDS + 2 * sum(race.seconds for race in races)
        if not races or time.monotonic() + needed > self.deadline:
            return
        self._spent = True
        for race in races:
            for entry in race.entries or ():
                entry.settled &= not entry.marginal
            self._attempt(race, self._contest, self.deadline)

    def _find_on_base(self) -> None:
        """A renamed test is known by its code, or else by the functions and kernels it uses."""
        if "base" not in self.timers.ready:
            return
        tests = {side: self.timers.ready[side].tests for side in ("base", "head")}
        old, new = ({test.id for test in each} for each in tests.values())
        launches: dict[str, list[Launch]] = {"base": [], "head": []}

        def originals() -> dict[str, str]:
            base, head = (Section(None, tests[side], tuple(launches[side])) for side in tests)
            return Renames(base, head).originals

        known = originals()
        gone = old - new - {was for now, was in known.items() if now in new}
        come = {race.test for race in self._races} - old - known.keys()
        if gone and come:
            for side, ids in (("base", gone), ("head", come)):
                for id in sorted(ids):
                    self._attempt(Race(id, None), self._note_kernels, side, launches[side])
            known = originals()
        for race in self._races:
            race.base_test = known.get(race.test, race.test if race.test in old else None)
        self._guess(old - new - set(known.values()))

    def _guess(self, gone: set[str]) -> None:
        """The one test that a file lost may be the one that it gained, renamed and edited."""
        lost, gained = defaultdict(list), defaultdict(list)
        for test in gone:
            lost[file_of(test)].append(test)
        for race in (each for each in self._races if not each.base_test):
            gained[file_of(race.test)].append(race)
        for file, (race, *others) in gained.items():
            if len(lost[file]) == 1 and not others:
                race.base_test, race.guessed = lost[file][0], True

    def _note_kernels(self, race: Race, side: str, launches: list[Launch]) -> None:
        lap = self._survey(side, race.test)
        used = {call.function: call.body for call in lap.calls if call.own}
        kernels = (each.name for call in lap.calls for each in call.work if each.own)
        used |= {name: lap.kernels.get(name) or None for name in kernels}
        launches += [Launch(race.test, name, 0, Verdict.AGREES, body=used[name]) for name in used]

    def _attempt(self, race: Race, step: Callable[..., None], *arguments: object) -> bool:
        if self._spent and time.monotonic() < self.deadline:
            self._surveys, self._told, self._spent = {}, {}, False
            for each in self._races:
                each.lose_timers()
            self.timers.restart()
        began = time.monotonic()
        try:
            step(race, *arguments)
        except _Spoilt as spoilt:
            race.trouble = spoilt.args
            return False
        finally:
            race.seconds += time.monotonic() - began
        return True

    def _screen(self, race: Race) -> None:
        # Base comes first, so that head's autotuners know its choices.
        before = self._survey("base", race.base_test) if race.base_test else None
        after = self._survey("head", race.test)
        if after.skipped:
            race.entries = []
            return
        race.on_base = bool(before and not before.failure)
        if why := after.failure or after.unmeasured:
            alike = before and (before.failure or before.unmeasured)
            raise _Spoilt(Untimed.FAILED, None if alike else "head", why)
        if before and before.unmeasured:
            raise _Spoilt(Untimed.FAILED, "base", before.unmeasured)
        before = before or Lap()
        edit = Edit(before.asked != after.asked, self.only_tests, race.guessed)
        race.entries = [Entry(each) for each in match(before.calls, after.calls, edit)]
        race.bodies = before.kernels | after.kernels
        while race.open and min(entry.rounds for entry in race.open) < paces.SCREENING[-1]:
            self._round(race, ("base", "head"))
            race.screen()

    def _contest(self, race: Race, until: float) -> None:
        """With fresh samples, since those of the screening were chosen for differing."""
        sides = ("base", "head", CONTROL)
        for side, test in self._laps_of(race, sides):
            self._survey(side, test)
        for entry in race.open:
            entry.samples, entry.estimate = {}, None
        comparisons = sum(bool(e.match.base) for each in self._races for e in each.entries or ())
        try:
            while race.open and time.monotonic() < until:
                self._round(race, sides)
                race.judge(comparisons, last=False)
        finally:
            race.judge(comparisons, last=True)

    def _laps_of(self, race: Race, sides: Sequence[str]) -> list[tuple[str, str]]:
        tests = {side: race.test if side == "head" else race.base_test for side in sides}
        return [(s, test) for s, test in tests.items() if test and (s == "head" or race.on_base)]

    def _round(self, race: Race, sides: Sequence[str]) -> None:
        turns = self._laps_of(race, sides)
        for _ in range(MAX_SPOILT):
            laps = {side: self._lap(side, test) for side, test in random.sample(turns, len(turns))}
            # One that failed after its calls, as on a time of its own, has still made them.
            if race.add(laps):
                return
        why = ((side, lap.unmeasured or lap.failure) for side, lap in laps.items())
        side, detail = next((each for each in why if each[1]), (None, None))
        detail = detail or "its calls differ from one run to the next"
        raise _Spoilt(Untimed.FAILED, side and _side(side), detail)

    def _survey(self, side: str, test: str) -> Lap:
        """One lap compiles and tunes. The next finds the calls, for later ones to start cold."""
        if (side, test) not in self._surveys:
            found = first = self._lap(side, test, timed=False)
            for _ in range(0 if first.failure else MAX_SPOILT):
                found = self._lap(side, test)
                if found.failure:
                    why = f"the test fails when it is run again: {found.failure}"
                    found = replace(found, failure=None, skipped=False, unmeasured=why)
                if not found.unmeasured:
                    break
            self._surveys[side, test] = found
        return self._surveys[side, test]

    def _lap(self, side: str, test: str, timed: bool = True) -> Lap:
        if time.monotonic() > self.deadline:
            raise _Spoilt(Untimed.OUT_OF_TIME, None, None)
        winners = tuple(self._winners.values())[self._told.get(side, 0) :]
        self._told[side] = len(self._winners)
        until = min(self.deadline, time.monotonic() + LAP_SECONDS)
        try:
            lap = self.timers.lap(side, Order(test, timed, winners, side != "head"), until)
        except Broken as error:
            self._spent = True
            if isinstance(error, Late) and until == self.deadline:
                raise _Spoilt(Untimed.OUT_OF_TIME, None, None) from None
            raise _Spoilt(Untimed.FAILED, _side(side), str(error)) from None
        for winner in lap.winners if side == "base" else ():
            self._winners.setdefault((winner.kernel, winner.key), winner)
        return lap


def _side(timer: str) -> str:
    return "base" if timer == CONTROL else timer
