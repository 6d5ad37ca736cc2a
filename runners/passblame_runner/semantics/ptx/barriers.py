"""The state of barriers and mbarriers, and the clocks that pass through them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.model import FaultKind
from passblame_runner.semantics.ptx.clocks import joined, widened
from passblame_runner.semantics.ptx.spaces import Spaces
from passblame_runner.semantics.ptx.syntax import Instruction
from passblame_runner.semantics.ptx.threads import WARP, Threads, Trap

_NOTHING = np.zeros(1, np.int32)


class Barrier:
    """One barrier of each block, or that of each cluster. Arrays are by those, then by warp."""

    def __init__(self, threads: Threads, warps: int) -> None:
        self._threads, self._warps = threads, warps
        count = threads.all.size // WARP // warps
        self._arrived = np.zeros((count, warps), bool)
        self._wanted = np.zeros(count, np.int64)  # warps, or 0 for all that have not ended
        self._passed = np.zeros((count, 1), np.int64)
        self._awaited = np.zeros((count, warps), np.int64)  # the passing that each last came for
        self._gathered = self._told = np.zeros((count, 1), np.int32)
        self.idle = True  # nobody has arrived or has yet to leave
        threads.on_exit.append(self._release)

    def arrive(self, wanted: int = 0, waits: bool = False) -> None:
        threads = self._threads
        everyone = threads.on is threads.all and self._warps == threads.clocks.warps
        if waits and everyone and self.idle and wanted in (0, self._warps):
            threads.clocks.meet()
            threads.provided(Spaces).history.all_met()
            return
        coming = threads.warps(threads.on).reshape(self._arrived.shape)
        told = threads.clocks.published().reshape(*coming.shape, -1) * coming[..., None]
        self._gathered = joined(self._gathered, told.max(1))
        self._arrived |= coming
        self._wanted[coming.any(1)] = wanted
        self._awaited = np.where(coming, self._passed + 1, self._awaited)
        self.idle = False
        self._release()

    def _release(self) -> None:
        live = self._threads.warps(self._threads.live).reshape(self._arrived.shape)
        counted = self._arrived.sum(1) >= self._wanted
        done = self._arrived.any(1) & np.where(
            self._wanted, counted, ~(live & ~self._arrived).any(1)
        )
        if done.any():
            self._told = joined(self._told * ~done[:, None], self._gathered * done[:, None])
            self._gathered = self._gathered * ~done[:, None]
            self._passed[done] += 1
            self._arrived[done] = False

    def leaving(self, on: Array) -> Array:
        """Those of these threads that have nothing more to wait for."""
        if self.idle:
            return on
        threads = self._threads
        free = (self._awaited <= self._passed).reshape(len(on), -1)
        if (leave := free & threads.warps(on)).any():
            threads.clocks.learn(leave, self._told.repeat(self._warps, 0).reshape(*free.shape, -1))
        self.idle = on is threads.all and bool(free.all())
        return on if self.idle else on & free.repeat(WARP, 1)


class Barriers:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._named: dict[int, Barrier] = {}
        self.cluster = Barrier(threads, threads.width // WARP)

    def named(self, number: int) -> Barrier:
        if number not in self._named:
            self._threads.apart |= number > 0
            self._named[number] = Barrier(self._threads, self._threads.geometry.block // WARP)
        return self._named[number]


@dataclass(slots=True)
class Mbarrier:
    agent: int  # of the copies that signal it
    count: int
    pending: int
    gathered: Array
    told: Array
    maker: int  # the warp that set it up, counted through the instances
    made_at: int
    bytes: int = 0
    phases: int = 0


class Mbarriers:
    """By their places in shared memory."""

    def __init__(self, threads: Threads) -> None:
        self._threads, self._spaces = threads, threads.provided(Spaces)
        self._all: dict[int, Mbarrier] = {}
        self.block_size = self._spaces.shared_size

    def place(self, lanes: Array, addresses: Array, space: str) -> Array:
        return self._spaces.in_shared(lanes, addresses, space not in ("shared", "shared::cta"))

    def start(self, place: int, count: int, lane: int) -> None:
        size = self.block_size * self._threads.blocks
        agent = self._threads.clocks.agents(("mbarrier", place % size), 1)
        clocks = self._threads.clocks
        self._all[place] = Mbarrier(
            agent, count, count, _NOTHING, _NOTHING, lane // WARP, clocks.now
        )
        clocks.now += 1

    def at(self, place: int, instruction: Instruction, lanes: Array) -> Mbarrier:
        if place not in self._all:
            raise Trap("uses an mbarrier that has not been set up", instruction)
        barrier, clocks, warps = self._all[place], self._threads.clocks, lanes // WARP
        seen = clocks.known.reshape(-1, clocks.known.shape[-1])[warps, barrier.maker % clocks.warps]
        if len(early := lanes[(seen <= barrier.made_at) & (warps != barrier.maker)]):
            block = self._threads.geometry.block
            # Within a block that barrier is the compiler's to place.
            across = early[0] // block != barrier.maker * WARP // block
            message = "uses an mbarrier with no barrier after the warp that sets it up"
            raise Trap(
                message, instruction, FaultKind.RACE if across else FaultKind.UNDEFINED_RESULT
            )
        return barrier

    def signal(
        self, barrier: Mbarrier, arrivals: int = 0, bytes: int = 0, told: Array = _NOTHING
    ) -> None:
        """`bytes` are expected, or if negative have come."""
        barrier.gathered = joined(barrier.gathered, told)
        barrier.bytes += bytes
        barrier.pending -= arrivals
        while barrier.pending <= 0 and not barrier.bytes and barrier.count > 0:
            clocks = self._threads.clocks
            barrier.told = widened(barrier.gathered, clocks.known.shape[-1]).copy()
            barrier.told[barrier.agent] = clocks.now
            barrier.pending += barrier.count
            barrier.phases += 1


def groups(places: Array) -> Iterator[tuple[int, Array]]:
    """Each run of equal places, with where it stands among them."""
    changes = np.flatnonzero(places[1:] != places[:-1]) + 1
    starts, ends = [0, *changes.tolist()], [*changes.tolist(), len(places)]
    for start, end in zip(starts, ends, strict=True):
        yield int(places[start]), np.arange(start, end)
