"""Finds accesses by the warps of one instance that meet in memory, with nothing to order them.

Such a *hazard* is often harmless, as when warps load copies that they never use. So it comes with
the bytes that the other order would give, to be swapped in and followed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ptx.clocks import Clocks, widened
from passblame_runner.semantics.ptx.syntax import Instruction
from passblame_runner.semantics.ptx.threads import WARP

MAX_STEPS = 128  # back through the writes to one place


@dataclass(slots=True)
class Doer:
    """Who makes an access."""

    instruction: Instruction
    lanes: Array  # one for each row
    agents: Array | None = None  # likewise, if it goes on after its instruction
    known: Array | None = None  # clocks, if it starts with less than its warp knows
    atomic: bool = False  # or volatile: two such accesses are meant to meet
    unordered: bool = False  # what orders it is not followed

    def some(self, rows: Array) -> "Doer":
        agents = None if self.agents is None else self.agents[rows]
        return Doer(
            self.instruction, self.lanes[rows], agents, self.known, self.atomic, self.unordered
        )


@dataclass(eq=False, slots=True)
class Access:
    doer: Doer
    time: int
    known: Array
    at: Array
    rows: Array  # the bytes that it read or wrote
    old: Array | None  # those that it overwrote, if it is a write
    ended: bool = False

    def runs_on(self, clocks: Clocks) -> bool:
        """Asked when all warps of an instance know the same."""
        doer = self.doer
        if doer.agents is not None and not self.ended:
            instances = doer.lanes // (clocks.warps * WARP)
            self.ended = bool((clocks.known[instances, 0, doer.agents] > self.time).all())
            return not self.ended
        return False

    def repeats(self, other: "Access") -> bool:
        return self.at is other.at and self.old is not None and other.old is not None


@dataclass(frozen=True)
class Swap:
    """Other bytes for parts of one access."""

    instruction: Instruction
    shape: tuple[int, ...]
    units: Array  # places in its bytes, counted in the width of `values`
    values: Array

    def applied(self, instruction: Instruction, rows: Array) -> Array:
        if instruction is not self.instruction or rows.shape != self.shape:
            return rows  # an earlier swap has sent the run another way
        rows = rows.copy()
        rows.reshape(-1, self.values.shape[1])[self.units] = self.values
        return rows


@dataclass(frozen=True)
class Party:
    instruction: Instruction
    warp: int
    writes: bool
    asynchronous: bool = False


@dataclass(frozen=True)
class Hazard:
    region: str
    earlier: Party
    later: Party
    time: int  # of the access that `swap` is for
    swap: Swap | None  # None if the later access only tells other blocks of the earlier
    running: bool = False  # no warp had waited for the earlier access


def search(region: str, log: Sequence[Access], threads: int) -> tuple[list[Hazard], bool]:
    """Also whether a read met a write, if only of equal bytes. `threads` are an instance's."""
    if all(each.old is None for each in log) or all(each.doer.atomic for each in log):
        return [], False
    touches = _Search(region, log, threads)
    return list(touches.hazards()), touches.met


def thinned(log: Sequence[Access], threads: int) -> list[Access]:
    """Less the accesses whose every byte was overwritten: to race with one is to race with that."""
    if all(each.old is None or each.doer.atomic for each in log):
        return list(log)
    touches = _Search("", log, threads)
    access = np.arange(len(log)).repeat(touches.sizes)[touches.index]
    plain = np.array([each.old is not None and not each.doer.atomic for each in log])[access]
    after = np.append(_next(plain)[1:], len(access))
    overwritten = np.append(touches.place, -1)[after] == touches.place
    counts = np.bincount(access[overwritten], minlength=len(log)).tolist()
    return [each for each, n, size in zip(log, counts, touches.sizes, strict=True) if n < size]


def _next(flags: Array) -> Array:
    """For each place, the first one from there on that has a flag, or else their number."""
    return np.minimum.accumulate(np.where(flags, np.arange(len(flags)), len(flags))[::-1])[::-1]


class _Search:
    """Over *touches*: an access's part in one unit of memory, sorted by place and then by time."""

    def __init__(self, region: str, log: Sequence[Access], threads: int) -> None:
        self.region, self.log, self.threads = region, log, threads
        self.met = False
        self.unit = unit = min(each.rows.shape[1] for each in log)
        places = []
        for each in log:
            place = (each.doer.lanes // threads << 34) + each.at // unit
            count = each.rows.shape[1] // unit
            places.append(place if count == 1 else (place[:, None] + np.arange(count)).ravel())
        self.sizes = [len(each) for each in places]
        place = np.concatenate(places)
        order = _stable_order(place)
        place = place[order]
        same = place[1:] == place[:-1]
        shared = np.append(same, False) | np.append(False, same)
        self.place, self.index = place[shared], order[shared]

    def hazards(self) -> Iterator[Hazard]:
        if not len(self.place):
            return
        self._describe()
        place, touches = self.place, np.arange(len(self.place))
        before = np.append(-1, np.maximum.accumulate(np.where(self.writes, touches, -1))[:-1])
        before[place[before] != place] = -1
        after = _next(self.writes)
        reads = np.flatnonzero(~self.writes & (after < len(place)))
        reads = reads[place[after[reads]] == place[reads]]
        reads = reads[self._unordered(reads, after[reads])]
        if self.atomic.any():
            self._past_atomics(before)
        later = np.flatnonzero(before >= 0)
        later = later[self._unordered(before[later], later)]
        if not len(reads) and not len(later):
            return
        news = [each.rows for each in self.log]
        olds = [each.rows if each.old is None else each.old for each in self.log]
        new, old = (np.concatenate(each, axis=None).reshape(-1, self.unit) for each in (news, olds))
        index = self.index
        yield from self._grouped(reads, after[reads], reads, new[index[after[reads]]], new)
        writes, reads = later[self.writes[later]], later[~self.writes[later]]
        yield from self._grouped(before[writes], writes, writes, new[index[before[writes]]], new)
        # What a read may find instead is what the last write that it is ordered after left there.
        write, found = before[reads], old[index[before[reads]]]
        open_ = np.arange(len(reads))
        for _ in range(MAX_STEPS):
            write[open_] = before[write[open_]]
            open_ = open_[write[open_] >= 0]
            if not len(open_):
                break
            loose = self._unordered(write[open_], reads[open_])
            at = index[write[open_]]
            found[open_] = np.where(loose[:, None], old[at], new[at])
            open_ = open_[loose]
        yield from self._grouped(before[reads], reads, reads, found, new)

    def _past_atomics(self, before: Array) -> None:
        """Atomics do not order each other, so to follow the last is not to follow them all."""
        atomic, chain = self.atomic[self.access], before.copy()
        open_ = np.flatnonzero(~atomic & (before >= 0))
        for _ in range(MAX_STEPS):
            last = before[open_]
            open_ = open_[atomic[last] & (chain[last] >= 0)]
            open_ = open_[atomic[chain[before[open_]]] & ~self._unordered(before[open_], open_)]
            if not len(open_):
                return
            before[open_] = chain[before[open_]]

    def _describe(self) -> None:
        log, index = self.log, self.index
        self.starts = np.cumsum([0, *self.sizes])
        self.access = access = np.arange(len(log)).repeat(self.sizes)[index]
        counts = np.array([each.rows.shape[1] // self.unit for each in log])
        first_rows = np.cumsum([0, *(len(each.at) for each in log)])
        row = first_rows[access] + (index - self.starts[access]) // counts[access]
        lanes = np.concatenate([each.doer.lanes for each in log])
        self.warp = (lanes // WARP)[row]
        agents = [
            each.doer.lanes % self.threads // WARP if each.doer.agents is None else each.doer.agents
            for each in log
        ]
        self.agent = np.concatenate(agents)[row]
        self.writes = np.array([each.old is not None for each in log])[access]
        self.atomic = np.array([each.doer.atomic for each in log])
        self.time = np.array([each.time for each in log])
        distinct = {id(each.known): each.known for each in log}
        self.agents = width = max(each.shape[-1] for each in distinct.values())
        self.known = np.concatenate([widened(k, width) for k in distinct.values()], axis=None)
        places = {key: at * len(self.known) // len(distinct) for at, key in enumerate(distinct)}
        # Where each touch's clock starts in that.
        self.clock = np.array([places[id(each.known)] for each in log])[access] + self.warp * width
        self.warp %= self.threads // WARP

    def _unordered(self, first: Array, second: Array) -> Array:
        a, agent = self.access[first], self.agent[first]
        unordered = self.known[self.clock[second] + agent] <= self.time[a]
        some = np.flatnonzero(unordered)
        a, agent, second = a[some], agent[some], second[some]
        own = (agent == self.agent[second]) | (agent == self.warp[second])
        unordered[some] = ~own & ~(self.atomic[a] & self.atomic[self.access[second]])
        return np.asarray(unordered)

    def _grouped(
        self, first: Array, second: Array, changed: Array, values: Array, new: Array
    ) -> Iterator[Hazard]:
        """One for each pair of accesses, where the other order gives other bytes."""
        self.met |= bool((~self.writes[changed]).any())
        matter = np.flatnonzero((values != new[self.index[changed]]).any(-1))
        pairs = self.access[first[matter]] * len(self.log) + self.access[second[matter]]
        order = np.argsort(pairs, kind="stable")
        for some in np.split(matter[order], np.flatnonzero(np.diff(pairs[order])) + 1):
            if len(some):
                at = self.access[changed[some[0]]]
                access, units = self.log[at], self.index[changed[some]] - self.starts[at]
                swap = Swap(access.doer.instruction, access.rows.shape, units, values[some])
                earlier, later = first[some[0]], second[some[0]]
                parties = self._party(earlier), self._party(later)
                running = parties[0].asynchronous and not self._awaited(earlier, later)
                yield Hazard(self.region, *parties, access.time, swap, running)

    def _awaited(self, first: int, second: int) -> bool:
        """By any warp of the instance, when the second touch was made."""
        count = self.threads // WARP
        clocks = self.clock[second] + (np.arange(count) - self.warp[second]) * self.agents
        return bool(self.known[clocks + self.agent[first]].max() > self.time[self.access[first]])

    def _party(self, touch: int) -> Party:
        access = self.log[self.access[touch]]
        doer, warp = access.doer, int(self.warp[touch])
        return Party(doer.instruction, warp, access.old is not None, doer.agents is not None)


def _stable_order(keys: Array) -> Array:
    """Sorting values is several times quicker than sorting their places."""
    bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    return np.asarray(np.sort(keys << bits | np.arange(len(keys))) & (1 << bits) - 1)
