"""One test's calls, from their first laps to their verdicts."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import median

from passblame.jobs.timing.matching import Match
from passblame.jobs.timing.parts import Sample, parts, sample
from passblame.jobs.timing.timers import CONTROL
from passblame_runner import paces
from passblame_runner.laps import Call, Lap
from passblame_runner.records import Ask, Pace, Timed, Untimed

MAX_SHAPES = 8
# An unsure call is let pass if it is shown to be slower by less than so many least changes.
TOLERABLE = 2
MARGIN = 1.5  # least changes
PLAIN = 1.1  # a ratio of first rounds that noise does not make


def _by_key(lap: Lap) -> dict[object, Call]:
    return {call.key: call for call in lap.calls}


@dataclass
class Entry:
    """One match, and its samples: each side has one for each round."""

    match: Match
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    estimate: paces.Estimate | None = None
    settled: bool = False
    was_slower: bool = False  # plainly, in timers that have since been lost

    @property
    def rounds(self) -> int:
        return len(self.samples.get("head", ()))

    def times(self, side: str) -> list[float]:
        return [each.us for each in self.samples.get(side, ())]

    def is_alone(self) -> bool:
        """Whether base has no time that says anything of head's."""
        match, found = self.match, self.estimate
        if not match.base or not match.ask or not found:
            return not match.base
        if match.ask is Ask.ONLY_TESTS:
            return found.pace is not Pace.SAME
        return found.low < match.growth * PLAIN

    @property
    def marginal(self) -> bool:
        """Whether it moved by so little that where one process has its code could be the cause."""
        found = self.estimate
        if found is None or self.is_alone() or found.pace not in (Pace.SLOWER, Pace.FASTER):
            return False
        return abs(math.log(found.ratio)) < MARGIN * paces.OF_A_CALL.of(self.times("base"))

    @property
    def suspicion(self) -> float:
        base, head = self.times("base"), self.times("head")
        return median(head) / max(median(base), 1e-3) if base else 1.0


@dataclass
class Race:
    test: str
    base_test: str | None
    entries: list[Entry] | None = None  # None until its calls have been seen
    on_base: bool = False
    trouble: tuple[Untimed, str | None, str | None] = Untimed.OUT_OF_TIME, None, None
    seconds: float = 0.0
    clocks: set[int] = field(default_factory=set)
    throttled: set[str] = field(default_factory=set)
    processes: int = 0
    guessed: bool = False  # `base_test` is no more than the one that is gone
    bodies: dict[str, str] = field(default_factory=dict)  # of both sides' kernels

    @property
    def open(self) -> list[Entry]:
        return [entry for entry in self.entries or () if not entry.settled]

    def add(self, laps: Mapping[str, Lap]) -> bool:
        """One round. False if a call that is still open is lacking from it."""
        calls = {side: _by_key(lap) for side, lap in laps.items()}
        whole = True
        for entry in self.open:
            match = entry.match
            wanted = {s: match.head if s == "head" else match.base for s in laps}
            found = {s: sample(w, calls[s], match.forward_only) for s, w in wanted.items() if w}
            if None in found.values():
                whole = False
                continue
            for side, each in found.items():
                assert each
                entry.samples.setdefault(side, []).append(each)
        head = laps["head"]
        self.clocks |= {head.clock_mhz} if head.clock_mhz else set()
        self.throttled |= set(head.throttled[:10])
        self.processes = max(self.processes, head.processes)
        return whole

    def lose_timers(self) -> None:
        for entry in self.open:
            entry.was_slower |= entry.rounds >= paces.SCREENING[0] and entry.suspicion > PLAIN

    def screen(self) -> None:
        for entry in self.open:
            if not entry.match.base:
                entry.settled = entry.rounds >= paces.SCREENING[0]
            elif entry.rounds:
                entry.estimate = paces.screen(entry.times("base"), entry.times("head"))
                entry.settled = entry.estimate is not None

    def judge(self, comparisons: int, last: bool) -> None:
        for entry in self.open:
            if entry.samples.get(CONTROL) and (last or entry.rounds in paces.LOOKS):
                base, head, control = map(entry.times, ("base", "head", CONTROL))
                entry.estimate = paces.estimate(base, head, control, comparisons, paces.OF_A_CALL)
                entry.settled = entry.estimate.settled or entry.rounds >= paces.LOOKS[-1]

    def records(self, timers: int) -> Iterator[Timed]:
        """`timers` are the processes of our own on the GPU."""
        untimed, side, detail = self.trouble
        lacking = Timed(self.test, on_base=self.on_base, untimed=untimed, side=side, detail=detail)
        if self.entries is None:
            yield lacking
        ordinals = Counter[str]()
        for entry in self.entries or ():
            base, head = entry.match.base, entry.match.head
            first = max(head, key=lambda call: call.us)
            names = [list(dict.fromkeys(call.function for call in each)) for each in (base, head)]
            timed = replace(
                lacking,
                function=" + ".join(names[1])[:200],
                module=first.module[:200],
                formerly=tuple(name[:200] for name in names[0][:5] if names[0] != names[1]),
                location=first.location,
                body=first.body,
                shapes=first.inputs[:MAX_SHAPES],
                ordinal=ordinals[first.function],
                benched=first.benched,
                parts=parts(
                    entry.samples.get("base", ()), entry.samples.get("head", ()), self.bodies
                ),
                ask=entry.match.ask,
            )
            ordinals[first.function] += 1
            yield self._with_result(timed, entry, timers)

    def _with_result(self, timed: Timed, entry: Entry, timers: int) -> Timed:
        done = replace(timed, untimed=None, side=None, detail=None)
        if entry.rounds and entry.is_alone():
            own = parts((), entry.samples["head"], {})
            return replace(done, alone_us=median(entry.times("head")), formerly=(), parts=own)
        if (found := entry.estimate) is None:
            return timed
        if entry.was_slower and found.pace is not Pace.SLOWER:
            why = "it was slower after the earlier tests, and is not by itself"
            return replace(done, untimed=Untimed.FAILED, side="head", detail=why)
        if entry.match.loses_streams and not entry.match.ask and found.pace is not Pace.SLOWER:
            why = "it runs on fewer streams than on base, and a loss of overlap cannot be timed"
            return replace(done, untimed=Untimed.FAILED, side="head", detail=why)
        base_us = median(entry.times("base") + entry.times(CONTROL))
        bearable = 1 + TOLERABLE * paces.OF_A_CALL.of([base_us])
        if found.pace is Pace.UNSURE and found.high > bearable:
            between = f"head takes {found.low:.2f} to {found.high:.2f} times as long"
            if not entry.settled:
                return replace(timed, detail=timed.detail or f"after {entry.rounds} rounds")
            return replace(done, untimed=Untimed.NOISY, detail=between)
        timing = found.timing(
            base_us=base_us,
            rounds=entry.rounds,
            seconds=round(self.seconds, 3),
            clocks=self.clocks,
            throttled=sorted(self.throttled)[:10],
            other_processes=max(0, self.processes + 1 - timers),
        )
        return replace(done, timing=timing)
