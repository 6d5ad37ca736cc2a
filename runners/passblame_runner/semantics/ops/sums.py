"""Sums and running sums in a GPU's order, rounded at every step.

The order comes of a layout, which a source module does not have yet. This takes the usual one: that
of a coalesced load by four warps. Another would move the errors, and leave their size.
"""

import math
from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics.formats import Array, Format
from passblame_runner.semantics.ir.types import Type

_LANES, _WARPS = 32, 4
_LOAD_BYTES = 16


@dataclass(frozen=True)
class Order:
    """How an axis is dealt out. What is left after the warps goes round again."""

    format: Format
    axis: int  # of an array, whose first is the batch
    run: int  # neighbours in one thread
    lanes: int
    warps: int

    @classmethod
    def of(cls, kind: Type, axis: int) -> "Order":
        each = max(kind.size // (_LANES * _WARPS), 1)
        run = min(_LOAD_BYTES // kind.element.width, each, kind.shape[-1])
        threads = [*kind.shape[:-1], kind.shape[-1] // run]  # that each axis could keep busy
        inner = math.prod(threads[axis + 1 :])
        lanes = min(threads[axis], max(_LANES // inner, 1))
        warps = min(threads[axis], max(_LANES * _WARPS // inner, 1)) // lanes
        return cls(kind.element, axis + 1, run if axis == len(threads) - 1 else 1, lanes, warps)

    def _add(self, a: Array, b: Array) -> Array:
        return self.format.round(a + b)

    def _halve(self, values: Array, distance: int) -> Array:
        """Adds the elements that lie so far apart."""
        before, after = values.shape[: self.axis], values.shape[self.axis + 1 :]
        pairs = values.reshape(-1, 2, distance * math.prod(after))
        return self._add(pairs[:, 0], pairs[:, 1]).reshape(*before, -1, *after)

    def total(self, values: Array) -> Array:
        """A tree in each thread, then butterflies across its warp and across the warps."""
        packed = min(self.run, 4 // self.format.width) or 1  # these share a register, and meet last
        threads = self.lanes * self.warps
        distances = [packed] * _log2(self.run // packed)
        distances += [packed * threads] * _log2(values.shape[self.axis] // (self.run * threads))
        distances += [1] * _log2(packed)
        for count in (self.lanes, self.warps):
            distances += [count >> step + 1 for step in range(_log2(count))]
        for distance in distances:
            values = self._halve(values, distance)
        return values.squeeze(self.axis)

    def running(self, values: Array) -> Array:
        """Each thread scans its run and each warp its threads. Warps then follow one another."""
        moved = np.moveaxis(values, self.axis, 0)
        sums = moved.copy().reshape(-1, self.lanes, self.run, *moved.shape[1:])
        for i in range(1, self.run):
            sums[:, :, i] = self._add(sums[:, :, i - 1], sums[:, :, i])
        ends, others = sums[:, :, -1], sums[:, :, :-1]
        for distance in (1 << step for step in range(_log2(self.lanes))):
            ends[:, distance:] = self._add(ends[:, :-distance], ends[:, distance:])
        for warp in range(1, len(sums)):
            ends[warp] = self._add(ends[warp - 1, -1:], ends[warp])
        others[:, 1:] = self._add(ends[:, :-1, None], others[:, 1:])
        others[1:, 0] = self._add(ends[:-1, -1, None], others[1:, 0])
        return np.moveaxis(sums.reshape(moved.shape), 0, self.axis)


def _log2(count: int) -> int:
    if count & count - 1:
        raise ValueError("the length of a summed axis is not a power of two")
    return count.bit_length() - 1
