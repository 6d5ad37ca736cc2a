"""A stretch of memory, with the accesses to it that no barrier has yet put behind everyone."""

from dataclasses import dataclass, field

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ptx import races
from passblame_runner.semantics.ptx.races import Access, Doer, Hazard, Swap
from passblame_runner.semantics.ptx.threads import Threads

WORK_PER_ACCESS, WORK_PER_BYTE = 40_000, 16
LONG_LOG = 1 << 20  # bytes, after which a search is no longer put off
_UNITS = {
    width: np.dtype(f"u{width}" if width <= 8 else f"V{width}") for width in (1, 2, 4, 8, 16, 32)
}


@dataclass
class History:
    """Of one run."""

    swaps: dict[int, list[Swap]] = field(default_factory=dict)  # by an access's time
    searching: bool = True
    hazards: list[Hazard] = field(default_factory=list)
    met: bool = False  # with other values there could be more of them
    logged: dict["Region", Threads] = field(default_factory=dict)

    def all_met(self, ended: bool = False) -> None:
        """Every warp has just heard from every other, or has ended."""
        for region, threads in list(self.logged.items()):
            if region.settle(threads, ended):
                del self.logged[region]


class Region:
    def __init__(self, name: str, data: Array, history: History) -> None:
        self.name, self.data, self.history = name, data, history
        self._log: list[Access] = []
        self._new_bytes, self._too_long = 0, 4 * LONG_LOG

    def peek(self, at: Array, width: int) -> Array:
        """A row of bytes from each place, which must be aligned."""
        found = self.data.view(_UNITS[width]).take(at >> width.bit_length() - 1)
        return found.view(np.uint8).reshape(len(at), width)

    def read(self, threads: Threads, doer: Doer, at: Array, width: int) -> Array:
        return self._note(threads, doer, at, self.peek(at, width), None)

    def write(self, threads: Threads, doer: Doer, at: Array, rows: Array) -> None:
        width = rows.shape[1]
        rows = self._note(threads, doer, at, np.ascontiguousarray(rows), self.peek(at, width))
        units = self.data.view(_UNITS[width])
        units.put(at >> width.bit_length() - 1, rows.view(units.dtype))

    def settle(self, threads: Threads, ended: bool) -> bool:
        """Searches the log, and forgets what has ended. True if nothing is left of it."""
        running = [] if ended else [each for each in self._log if each.runs_on(threads.clocks)]
        if not running or self._new_bytes > LONG_LOG:
            self._search(threads)
            self._log, self._new_bytes = running, 0
        return not self._log

    def _search(self, threads: Threads) -> None:
        hazards, met = races.search(self.name, self._log, threads.width)
        self.history.hazards += hazards
        self.history.met |= met

    def _note(
        self, threads: Threads, doer: Doer, at: Array, rows: Array, old: Array | None
    ) -> Array:
        history, clocks, log = self.history, threads.clocks, self._log
        threads.budget.spend(WORK_PER_ACCESS + WORK_PER_BYTE * rows.size)
        time, clocks.now = clocks.now, clocks.now + 1
        for swap in history.swaps.get(time, ()):
            rows = swap.applied(doer.instruction, rows)
        if history.searching and not doer.unordered:
            known = clocks.known if doer.known is None else doer.known
            access = Access(doer, time, known, at, rows, old)
            if len(log) > 1 and access.repeats(log[-1]) and access.repeats(log[-2]):
                self._new_bytes -= log.pop().rows.size  # only the ends of a chain of dots matter
            log.append(access)
            self._new_bytes += rows.size
            history.logged[self] = threads
            if self._new_bytes > self._too_long:  # as when only some warps ever meet
                self._search(threads)
                self._log, self._new_bytes = races.thinned(log, threads.width), 0
                self._too_long = max(4 * LONG_LOG, 2 * sum(each.rows.size for each in self._log))
        return rows
