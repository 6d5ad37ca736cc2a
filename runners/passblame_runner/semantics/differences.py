"""Finds and words the elements in which a buffer differs from what the source left there."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from passblame_runner.records import Mismatch, WrongValues
from passblame_runner.semantics import bounds, spans
from passblame_runner.semantics.formats import FORMATS, Array, Format
from passblame_runner.semantics.machine import Cause
from passblame_runner.semantics.memory import Buffer, element_format, typed
from passblame_runner.semantics.model import UNWRITTEN_WORD, Tensor
from passblame_runner.semantics.spans import Spans

SHOWN = 5  # mismatches
_PIECE = 1 << 22  # bytes compared at a time


@dataclass(frozen=True)
class Difference:
    message: str  # one line
    values: WrongValues | None = None
    address: int = 0  # of the first of those


@dataclass
class Comparison:
    expected: Buffer
    actual: Buffer
    # The buffer in the source's run with error bounds. It is asked for only when bits differ.
    bounded: Callable[[], Buffer | None]
    causes: dict[int, Cause]  # of the undefined values in `actual`
    only_stored: bool = False  # look only at what that run stored
    written: Spans | None = None  # and at what lies outside this, which no instance writes

    def __post_init__(self) -> None:
        self.tensors = [extent.tensor for extent in self.expected.extents if extent.tensor]
        self.format = element_format(self.tensors[0]) if self.tensors else FORMATS["i8"]

    def difference(self) -> Difference | None:
        count, positions = 0, []
        for part in self.expected.storage.parts():
            for first in range(part.start, part.stop, _PIECE):
                wrong = self._wrong_elements(slice(first, min(first + _PIECE, part.stop)))
                count += len(wrong)
                positions += (wrong[:SHOWN] + first // self.format.width).tolist()
        return self._describe(count, positions[:SHOWN]) if count else None

    def _wrong_elements(self, piece: slice) -> Array:
        expected, actual = self.expected, self.actual

        def elements(data: Array) -> Array:
            return typed(data[piece], self.format.raw)

        wrong = elements(expected.data) != elements(actual.data)
        defined = True if expected.undefined is None else elements(expected.undefined) == 0
        if expected.undefined is not None:
            wrong &= defined
        if wrong.any():
            bounded = self.bounded()
            if bounded and bounded.unbounded:
                return np.zeros(0, np.int64)
            if self.only_stored:
                stored = bounded.stored if bounded else None
                known = False if stored is None else elements(stored) != 0
                if self.written is not None:
                    others = spans.bytes_in(self.written, piece.start, piece.stop)
                    known |= typed(others, self.format.raw) == 0
                wrong &= known
            for stored_as, errors in bounded.errors.items() if bounded else ():
                wrong &= self._beyond(stored_as, errors, piece, len(wrong))
        if actual.undefined is not None:
            wrong |= (elements(actual.undefined) != 0) & defined
        return np.flatnonzero(wrong)

    def _beyond(self, stored_as: Format, errors: Array, piece: slice, size: int) -> Array:
        """Which elements are further apart than the bound, when read as the source stored them."""
        a, b = (
            stored_as.decode(typed(side.data[piece], stored_as.raw))
            for side in (self.expected, self.actual)
        )
        error = errors[piece.start // stored_as.width :][: len(a)]
        far: Array = bounds.distance(a, b) > error
        if stored_as.bits >= 32 and stored_as.is_float:  # one side alone may underflow to zero
            far &= ~(np.abs(a - b) <= 2 * stored_as.smallest)
        if stored_as.width != self.format.width:
            far = np.resize(far.repeat(stored_as.width), size * self.format.width)
            far = far.view(self.format.raw) != 0
        return far

    def _describe(self, count: int, positions: list[int]) -> Difference:
        format, undefined = self.format, self.actual.undefined
        holders = [t for t in self.tensors if _index(t, positions[0] * format.width) is not None]
        tensor = next(iter(holders or self.tensors), None)
        first, why = [], ""
        for position in positions:
            byte = position * format.width
            index = _index(tensor, byte) if tensor else None
            if index is None:  # outside the view: its offset from the view's start
                index = (position - (tensor.offset // format.width if tensor else 0),)
            was, now = (
                str(format.decode(typed(side.data, format.raw)[position : position + 1])[0])
                for side in (self.expected, self.actual)
            )
            word = self.actual.data[byte - byte % 4 :][:4].tobytes()
            if self.actual.storage.fresh and int.from_bytes(word, "little") == UNWRITTEN_WORD:
                now = "unwritten"
            if undefined is not None and undefined[byte]:
                now = "undefined"
                why = why or f" (the compiled kernel {self.causes[int(undefined[byte])].message})"
            first.append(Mismatch(index, was, now))
        name = tensor.name if tensor else self.expected.whole.name
        size = math.prod(tensor.shape) if tensor else len(self.expected.data) // format.width
        total = max(size, count)
        what = f"of {total:,} values of" if holders or not tensor else "values outside"
        message = (
            f"{count:,} {what} `{name}` differ, first {list(first[0].index)}: "
            f"{first[0].expected} became {first[0].actual}{why}"
        )
        address = self.expected.storage.address + positions[0] * format.width
        return Difference(message, WrongValues(name, count, total, tuple(first)), address)


def _index(tensor: Tensor, byte: int) -> tuple[int, ...] | None:
    """Where a byte of the storage lies in the tensor, if it does."""
    left = (byte - tensor.offset) // element_format(tensor).width
    index = [0] * len(tensor.shape)
    for axis in sorted(range(len(index)), key=lambda axis: -tensor.strides[axis]):
        if tensor.strides[axis] > 0:
            index[axis] = max(0, min(left // tensor.strides[axis], tensor.shape[axis] - 1))
            left -= index[axis] * tensor.strides[axis]
    return tuple(index) if left == 0 else None
