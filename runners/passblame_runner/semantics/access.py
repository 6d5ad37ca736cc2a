"""Which elements of one buffer a load or store touches, arranged for moving them quickly.

The axes along which the address grows evenly form a window, and the others count rows. A row that
is wholly unmasked and in bounds moves as one strided copy. The lanes of the other rows, at the
edges of a tensor, move one by one.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from passblame_runner.semantics.affine import Affine, Integers
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.memory import Extent

_SMALLEST_WINDOW = 8
_NONE = np.zeros(0, np.int64)


class Access:
    """Positions count elements of `width` bytes from the start of the storage."""

    def __init__(
        self,
        extent: Extent,
        address: Integers,
        mask: Array | None,
        shape: tuple[int, ...],
        width: int,
    ) -> None:
        """`shape` includes the batch. `mask` has at least one lane set."""
        self.extent = extent
        self.width = width
        self.shape = shape
        base, steps = _windowed(address, shape, width)
        window = sorted((a for a, step in enumerate(steps) if step), key=lambda a: -steps[a])
        self._order = [axis for axis, step in enumerate(steps) if not step] + window
        self._row_shape = tuple(shape[axis] for axis in self._order[: len(shape) - len(window)])
        self._box: tuple[slice, ...] | None = None
        self.sizes = tuple(shape[axis] for axis in window)
        self.steps = tuple(steps[axis] for axis in window)
        base = base - extent.buffer.storage.address
        if mask is not None and any(mask.shape[axis] > 1 for axis in window):
            base, mask = self._crop(base, mask, window, steps)
        self.reach = sum(step * (n - 1) for step, n in zip(self.steps, self.sizes, strict=True))

        offsets = self._as_rows(base, (1,) * len(window)).reshape(-1)
        self.row_count = len(offsets)
        starts = offsets >> (width.bit_length() - 1)
        self._low, self._high = -(-extent.low // width), extent.high // width
        self._all_starts = self.starts = starts
        self.rows: Array | None = None  # which rows `starts` belongs to; None for all
        self.lanes = _NONE  # the single lanes, counted through rows and windows
        self.positions = _NONE  # and where they point
        self.outside = _NONE  # lanes that point outside the storage, and are left out
        self.outside_positions = _NONE
        self.strays = False  # whether a lane may lie outside the extent
        if mask is None and starts.min() >= self._low and starts.max() < self._high - self.reach:
            self.misaligned = bool(np.bitwise_or.reduce(offsets) % width)
        else:
            self.misaligned = bool(np.bitwise_or.reduce(offsets[self._sort_rows(mask)]) % width)

    def _crop(
        self, base: Array, mask: Array, window: list[int], steps: list[int]
    ) -> tuple[Array, Array | None]:
        """Shrinks the window to the part that any row uses."""
        box = [slice(None)] * mask.ndim
        for axis in window:
            if mask.shape[axis] > 1:
                others = tuple(a for a in range(mask.ndim) if a != axis)
                used = np.asarray(mask.any(others))
                first, end = int(used.argmax()), len(used) - int(used[::-1].argmax())
                box[axis] = slice(first, end)
                base = base + first * steps[axis] * self.width
        sizes = tuple(len(range(self.shape[axis])[box[axis]]) for axis in window)
        if sizes != self.sizes:
            self._box, self.sizes = tuple(box), sizes
            mask = mask[self._box]
        return base, None if mask.all() else mask

    def _as_rows(self, array: Array, window: tuple[int, ...]) -> Array:
        array = array.transpose(self._order)
        if array.shape != self._row_shape + window:
            array = np.broadcast_to(array, self._row_shape + window)
        return array.reshape(-1, *window)

    def _sort_rows(self, mask: Array | None) -> Array:
        """Parts the rows that move whole from the rest. Returns which rows are used at all."""
        starts = self.starts
        whole = (starts >= self._low) & (starts < self._high - self.reach)
        used: Array = np.ones(len(starts), bool)
        if mask is not None:
            inner = tuple(mask.shape[axis] for axis in self._order[len(self._row_shape) :])
            mask = self._as_rows(mask, inner)
            flat = mask.reshape(len(starts), -1)
            used = np.asarray(flat.any(1)) if flat.shape[1] > 1 else flat[:, 0]
            whole &= flat.all(1) if flat.shape[1] > 1 else used
        self.rows = np.flatnonzero(whole)
        self.starts = starts[self.rows]
        edge = np.flatnonzero(used & ~whole)
        if len(edge):
            pattern = self.pattern()
            lanes = (edge[:, None] * len(pattern) + np.arange(len(pattern))).reshape(-1)
            positions = (starts[edge, None] + pattern).reshape(-1)
            if mask is not None:
                on = np.broadcast_to(mask[edge], (len(edge), *self.sizes)).reshape(-1)
                lanes, positions = lanes[on], positions[on]
            if positions.min() < self._low or positions.max() >= self._high:
                self.strays = True
                valid = (positions >= 0) & (positions < len(self.extent.buffer.data) // self.width)
                self.outside, self.outside_positions = lanes[~valid], positions[~valid]
                lanes, positions = lanes[valid], positions[valid]
            self.lanes, self.positions = lanes, positions
        return used

    def pattern(self) -> Array:
        """The positions of a window's lanes, from its start."""
        offsets = np.zeros(1, np.int64)
        for step, size in zip(self.steps, self.sizes, strict=True):
            offsets = (offsets[:, None] + np.arange(size) * step).reshape(-1)
        return offsets

    @property
    def window_size(self) -> int:
        return math.prod(self.sizes)

    def windows(self, elements: Array) -> Array:
        """Every window of an array that has one element for each position."""
        if not self.sizes:
            return elements
        size = elements.itemsize
        strides = (size, *(step * size for step in self.steps))
        shape = (len(elements) - self.reach, *self.sizes)
        return np.ndarray(shape, elements.dtype, elements, 0, strides)

    def read(self, elements: Array) -> Array:
        """A tensor of the access's shape, with zeros in the lanes that it does not touch."""
        if self.rows is None:
            return self.as_tensor(self.windows(elements)[self.starts])
        rows = np.zeros((self.row_count, *self.sizes), elements.dtype)
        if len(self.starts):
            rows[self.rows] = self.windows(elements)[self.starts]
        rows.reshape(-1)[self.lanes] = elements[self.positions]
        return self.as_tensor(rows)

    def flags(self, lanes: Array) -> Array:
        """A tensor that is true in the given lanes."""
        rows = np.zeros((self.row_count, *self.sizes), bool)
        rows.reshape(-1)[lanes] = True
        return self.as_tensor(rows)

    def as_tensor(self, rows: Array) -> Array:
        back = sorted(range(len(self._order)), key=self._order.__getitem__)
        tensor = rows.reshape(self._row_shape + self.sizes).transpose(back)
        if self._box is None:
            return tensor
        whole = np.zeros(self.shape, rows.dtype)
        whole[self._box] = tensor
        return whole

    def arrange(self, tensor: Array) -> Array:
        """A tensor as rows of windows."""
        if self._box is not None:
            box = zip(self._box, tensor.shape, strict=True)
            tensor = tensor[tuple(part if size > 1 else slice(None) for part, size in box)]
        return self._as_rows(tensor, self.sizes)

    def write(self, elements: Array, rows: Array) -> None:
        """Takes what `arrange` gives."""
        if len(self.starts):
            self.windows(elements)[self.starts] = rows if self.rows is None else rows[self.rows]
        if len(self.lanes):
            elements[self.positions] = self._pick(rows, self.lanes)

    def fill(self, elements: Array, value: Any) -> None:
        if len(self.starts):
            self.windows(elements)[self.starts] = value
        elements[self.positions] = value

    def _pick(self, rows: Array, lanes: Array) -> Array:
        if rows.flags.c_contiguous:
            return rows.reshape(-1)[lanes]
        return rows[np.unravel_index(lanes, rows.shape)]

    def each_lane(self) -> tuple[Array, Array]:
        """All lanes inside the storage and their positions, in the order of the lanes."""
        rows = np.arange(self.row_count) if self.rows is None else self.rows
        lanes, positions = rows, self.starts
        if self.sizes:
            pattern = self.pattern()
            lanes = (rows[:, None] * len(pattern) + np.arange(len(pattern))).reshape(-1)
            positions = (self.starts[:, None] + pattern).reshape(-1)
        if not len(self.lanes):
            return lanes, positions
        lanes, positions = np.append(lanes, self.lanes), np.append(positions, self.positions)
        order = np.argsort(lanes, kind="stable")
        return lanes[order], positions[order]

    def find(self, lanes: Array) -> tuple[Array, Array]:
        """Those of the given lanes that the access touches, and their positions."""
        row, within = np.divmod(lanes, self.window_size)
        if self.rows is not None:
            touched = np.isin(row, self.rows) | np.isin(lanes, self.lanes)
            lanes, row, within = lanes[touched], row[touched], within[touched]
        return lanes, self._all_starts[row] + self.pattern()[within]

    def _run_axes(self, gap: int) -> tuple[int, int]:
        """How many of a window's outer axes part its runs, and the length of one in elements."""
        outer, length = len(self.sizes), 1
        while outer and (self.steps[outer - 1] - length) * self.width <= gap:
            outer -= 1
            length += self.steps[outer] * (self.sizes[outer] - 1)
        return outer, length

    def count_runs(self) -> int:
        return len(self.starts) * math.prod(self.sizes[: self._run_axes(0)[0]]) + len(self.lanes)

    def runs(self, gap: int = 0, chosen: Array | None = None) -> tuple[Array, Array, Array]:
        """The bytes touched by the `chosen` instances, as runs that bridge gaps of up to `gap`.

        Each run's position in the batch, its first byte, and the one after its last.
        """
        rows = np.arange(self.row_count) if self.rows is None else self.rows
        owners, starts = self.instance_of_rows(rows), self.starts
        singles, positions = self.instance_of_rows(self.lanes // self.window_size), self.positions
        if chosen is not None:
            owners, starts = owners[chosen[owners]], starts[chosen[owners]]
            singles, positions = singles[chosen[singles]], positions[chosen[singles]]
        outer, length = self._run_axes(gap)
        for step, size in zip(self.steps[:outer], self.sizes[:outer], strict=True):
            owners, starts = owners.repeat(size), (starts[:, None] + np.arange(size) * step).ravel()
        ends = np.append(starts + length, positions + 1) * self.width
        return np.append(owners, singles), np.append(starts, positions) * self.width, ends

    def unusual_instances(self) -> Iterator[tuple[str, Array]]:
        """Positions in the batch, by how they touch memory: in whole rows, raggedly, or astray."""
        edges = {"ragged": self.lanes[:1], "outside": self.outside[:1]}
        if self.strays:
            astray = (self.positions < self._low) | (self.positions >= self._high)
            edges["astray"] = self.lanes[astray][:1]
        rows = {how: lanes // self.window_size for how, lanes in edges.items()}
        first = np.zeros(1, np.int64) if self.rows is None else self.rows[:1]
        rows["whole" if self._box is None else "cropped"] = first
        return ((how, self.instance_of_rows(row)) for how, row in rows.items() if len(row))

    def instance_of_rows(self, rows: Array) -> Array:
        """Positions in the batch."""
        return rows // (self.row_count // self.shape[0])


def _windowed(address: Integers, shape: tuple[int, ...], width: int) -> tuple[Array, list[int]]:
    """A base address, and the step in elements along each axis that can be part of a window."""
    if not isinstance(address, Affine):
        return address, [0] * len(shape)
    base = address.base
    steps = [s // width if 0 < s < 1 << 36 and s % width == 0 else 0 for s in address.steps]
    if math.prod(n for n, step in zip(shape, steps, strict=True) if step) < _SMALLEST_WINDOW:
        return address.dense(), [0] * len(shape)
    for axis, step in enumerate(address.steps):
        if step and not steps[axis]:
            base = base + address.ramp(axis)
    return base, steps
