"""A block's own memory, shared or tensor memory: its allocations, and views of them."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from passblame_runner.semantics import bounds
from passblame_runner.semantics.formats import FORMATS, Array, Format
from passblame_runner.semantics.machine import Frame
from passblame_runner.semantics.values import Handle, lift

_TAGS = {format: tag for tag, format in enumerate(FORMATS.values())}


@dataclass(eq=False)
class Buffer:
    """One allocation, with a row for each lane of the batch.

    A row holds the values in their plain order. Where the kernel may reinterpret them, it holds
    the bytes as they lie on a GPU, and `formats` says as what each was written.
    """

    origin: Hashable  # the same for each execution of one allocation
    memory: str  # "shared memory" or "tensor memory"
    data: Array
    formats: Array | None = None
    marks: Array | None = None
    state: dict[type, Any] = field(default_factory=dict)  # what ops keep about it


@dataclass(frozen=True)
class View:
    """What a memdesc's Handle shares.

    Its one field is each instance's offset or, with no strides, the position of every element.
    """

    buffer: Buffer
    format: Format
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    pointers: bool = False

    @property
    def unit(self) -> int:
        """Entries of the buffer's row for each element."""
        return 1 if self.buffer.formats is None else self.format.width

    def load(self, place: "Place", bounding: bool, copy: bool) -> tuple[Array, Array | None]:
        """The values and their marks. With no `copy`, a later write may change the values."""
        buffer = self.buffer
        mark = None if buffer.marks is None else place.note(buffer.marks)
        mark = mark.copy() if mark is not None and mark.any() else None
        if buffer.formats is None:
            elements, index = place.indexed(buffer.data)
            shares = isinstance(index[0], slice)
            return elements[index].copy(order="K") if copy and shares else elements[index], mark
        if bounding and mark is not None:  # a bound says nothing of the same bits as another type
            punned = place.note(buffer.formats != _TAGS[self.format])
            mark = np.where(punned, bounds.anything(mark > 0), mark)
        elements, index = place.indexed(buffer.data.view(self.format.raw))
        return self.format.decode(elements[index]), mark

    def store(self, place: "Place", values: Array, mark: Array | None) -> None:
        buffer, rows = self.buffer, self.buffer.data
        if buffer.formats is not None:
            rows, values = rows.view(self.format.raw), self.format.encode(values)
            place.put_note(buffer.formats, _TAGS[self.format])
        elements, index = place.indexed(rows)
        elements[index] = values
        if mark is not None and buffer.marks is None:
            buffer.marks = np.zeros(buffer.data.shape, mark.dtype)
        if buffer.marks is not None:
            place.put_note(buffer.marks, 0 if mark is None else mark)


def row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@lru_cache(maxsize=64)
def _grid(shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    grid: Array = np.tensordot(strides, np.indices(shape), 1).astype(np.int64)
    return grid


def strided(offsets: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    """The position of every element, for each instance."""
    positions: Array = lift(offsets, len(shape)) + _grid(shape, strides)
    return positions


def positions(handle: Handle) -> Array:
    view, at = handle.shared, handle.fields[0]
    return at if view.strides is None else strided(at, view.shape, view.strides)


class Place:
    """The elements that a view has in a frame's instances. It does not keep the buffer alive."""

    def __init__(self, frame: Frame, handle: Handle) -> None:
        view, at = handle.shared, handle.fields[0]
        self.lanes, self.shape = frame.lanes, view.shape
        self._strides, self._unit, self._rows = view.strides, view.unit, view.buffer.data.shape
        steps = zip(view.shape, view.strides or (), strict=False)
        self._reach = 1 + sum((n - 1) * stride for n, stride in steps)
        self.at: Array = np.minimum(np.maximum(at, 0), self._rows[1] // view.unit - self._reach)
        wild = self.at != at
        self.wild = wild if view.strides is None else lift(wild, len(view.shape))

    @property
    def key(self) -> Hashable:
        return self.shape, self._strides, self._unit, self.lanes.tobytes(), self.at.tobytes()

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        low, high = np.zeros((2, self._rows[0]), np.int64)
        at = self.at.reshape(len(self.at), -1)
        low[self.lanes], high[self.lanes] = at.min(1), at.max(1) + self._reach
        return low * self._unit, high * self._unit

    def near(self, other: "Place") -> Array:
        """The lanes of the batch in which the two may overlap."""
        (low, high), (other_low, other_high) = self._range, other._range
        near: Array = (low < other_high) & (other_low < high)
        return near

    def meeting(self, other: "Place", lanes: Array) -> Array:
        """The elements that the other place has too, in those lanes of the batch."""
        theirs = np.zeros(self._rows, bool)
        other.put_note(theirs, True)
        met: Array = self.note(theirs) & lift(lanes[self.lanes], len(self.shape))
        return met

    def indexed(self, rows: Array) -> tuple[Array, tuple[Any, Any]]:
        """An array on the same memory, and the index of the elements in it."""
        if self._strides is None:
            return rows, (lift(self.lanes, len(self.shape)), self.at)
        shape = (len(rows), rows.shape[1] - self._reach + 1, *self.shape)
        strides = [rows.itemsize * n for n in (rows.shape[1], 1, *self._strides)]
        windows: Array = np.ndarray(shape, rows.dtype, rows, 0, strides)
        if len(self.at) == 1 and len(self.lanes) == len(rows):
            return windows, (slice(None), int(self.at[0]))
        return windows, (self.lanes, self.at)

    def note(self, rows: Array) -> Array:
        """`rows` is shaped like the buffer, so an element may have several. Takes the greatest."""
        note: Array = reduce(np.maximum, (notes[index] for notes, index in self._notes(rows)))
        return note

    def put_note(self, rows: Array, note: Array | int) -> None:
        for notes, index in self._notes(rows):
            notes[index] = note

    def _notes(self, rows: Array) -> Iterator[tuple[Array, tuple[Any, Any]]]:
        return (self.indexed(rows[:, part :: self._unit]) for part in range(self._unit))
