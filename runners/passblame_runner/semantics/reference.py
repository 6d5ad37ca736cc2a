"""Compares what a later module leaves in memory with what the source module does."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from passblame_runner.records import Mismatch, WrongValues
from passblame_runner.semantics import bounds
from passblame_runner.semantics.execution import DEFAULT_BUDGET, allowance, execute, repeat, start
from passblame_runner.semantics.formats import FORMATS, Array, Format
from passblame_runner.semantics.machine import Machine, Mode
from passblame_runner.semantics.memory import Buffer, element_format, typed
from passblame_runner.semantics.model import Call, FaultKind, Tensor
from passblame_runner.semantics.program import Program

SHOWN = 5  # mismatches
_PIECE = 1 << 22  # bytes compared at a time


@dataclass(frozen=True)
class Difference:
    message: str  # one line
    values: WrongValues | None = None


class Reference:
    """The source module's meaning for one launch. The storages must not change while it is used."""

    def __init__(self, program: Program, call: Call, *, budget: float = DEFAULT_BUDGET) -> None:
        self.execution = execute(program, call, budget=budget)
        self._program, self._call, self._budget = program, call, budget
        self._source = self.execution.machine
        self._batches = self.execution.batches
        self._in_turn = not program.order_matters or all(len(b) == 1 for b in self._batches)

    def compare(self, other: Program) -> Difference | None:
        """None if `other` is a legal compile of the source, as far as this launch shows."""
        if self._source.unreliable:
            return None
        machine = self._run(other, Mode.VALUES)
        with np.errstate(all="ignore"):
            if self._in_turn:
                return self._difference(machine)
            if self._difference(machine) is None:
                return None
        # In a batch, a pass that reshapes a loop changes whose atomic comes first, and so who gets
        # which ticket. One instance after another, both modules see the same order.
        self._batches = [range(i, i + 1) for batch in self._batches for i in batch]
        self._in_turn = True
        self.__dict__.pop("_bounds", None)
        self._source = repeat(
            self._program,
            self._call,
            start(self._program, self._call, Mode.VALUES, self._budget),
            self._batches,
        )
        return self.compare(other)

    def _run(self, program: Program, mode: Mode) -> Machine:
        machine = start(program, self._call, mode, allowance(self._source))
        return repeat(program, self._call, machine, self._batches)

    @cached_property
    def _bounds(self) -> Machine:
        """The source again, with an error bound on every value. Needed only when bits differ."""
        return self._run(self._program, Mode.BOUNDS)

    def _difference(self, machine: Machine) -> Difference | None:
        found = next(self._wrong_buffers(machine), None)
        if machine.stray_write and not self._source.stray_write:
            message = f"the compiled kernel {machine.stray_write.message}"
            found = Difference(message, found.values if found else None)
        for fault in machine.faults.values():
            if found is None and fault.kind is FaultKind.FAILED_ASSERTION:
                found = Difference(f"the compiled kernel {fault.message}")
        # When a branch of the source hangs on a float tie, either path is right.
        return None if found and self._bounds.unreliable else found

    def _wrong_buffers(self, machine: Machine) -> Iterator[Difference]:
        ours, theirs = self._source.memory.buffers, machine.memory.buffers
        for address in ours | theirs:
            storage = (ours.get(address) or theirs[address]).storage
            expected, actual = (
                side.get(address) or Buffer(storage, storage.data) for side in (ours, theirs)
            )
            if expected.written or actual.written:
                format = _format(expected)
                count, positions = 0, []
                for first in range(0, len(storage.data), _PIECE):
                    wrong = self._wrong_elements(
                        expected, actual, format, slice(first, first + _PIECE)
                    )
                    count += len(wrong)
                    positions += (wrong[:SHOWN] + first // format.width).tolist()
                if count:
                    yield _describe(expected, actual, format, count, positions[:SHOWN], machine)

    def _wrong_elements(
        self, expected: Buffer, actual: Buffer, format: Format, piece: slice
    ) -> Array:
        def elements(data: Array, format: Format = format) -> Array:
            return typed(data[piece], format.raw)

        wrong = elements(expected.data) != elements(actual.data)
        undefined = None if actual.undefined is None else elements(actual.undefined) != 0
        if expected.undefined is not None:
            defined = elements(expected.undefined) == 0
            wrong &= defined
            undefined = None if undefined is None else undefined & defined
        if wrong.any():
            bounded = self._bounds.memory.buffers.get(expected.storage.address)
            if bounded and bounded.unbounded:
                return np.zeros(0, np.int64)
            # Bytes that the source stored as some type, and that are within its bound.
            for stored_as, errors in bounded.errors.items() if bounded else ():
                a, b = (
                    stored_as.decode(elements(side.data, stored_as)) for side in (expected, actual)
                )
                error = errors[piece.start // stored_as.width :][: len(a)]
                if stored_as.is_float:  # a product may underflow to zero on one side only
                    error = error + (0 if stored_as.bits == 8 else 2 * stored_as.smallest) * (
                        error > 0
                    )
                far = bounds.distance(a, b) > error
                if stored_as.width != format.width:
                    far = np.resize(far.repeat(stored_as.width), len(wrong) * format.width)
                    far = far.view(format.raw) != 0
                wrong &= far
        return np.flatnonzero(wrong if undefined is None else wrong | undefined)


def _format(buffer: Buffer) -> Format:
    tensor = buffer.extents[0].tensor if buffer.extents else None
    return element_format(tensor) if tensor else FORMATS["i8"]


def _index(tensor: Tensor, byte: int) -> tuple[int, ...] | None:
    """Where a byte of the storage lies in the tensor, if it does."""
    left = (byte - tensor.offset) // element_format(tensor).width
    index = [0] * len(tensor.shape)
    for axis in sorted(range(len(index)), key=lambda axis: -tensor.strides[axis]):
        if tensor.strides[axis] > 0:
            index[axis] = max(0, min(left // tensor.strides[axis], tensor.shape[axis] - 1))
            left -= index[axis] * tensor.strides[axis]
    return tuple(index) if left == 0 else None


def _text(buffer: Buffer, format: Format, position: int) -> str:
    value = format.decode(typed(buffer.data, format.raw)[position : position + 1])[0]
    return str(value)


def _describe(
    expected: Buffer,
    actual: Buffer,
    format: Format,
    count: int,
    positions: list[int],
    machine: Machine,
) -> Difference:
    tensors = [extent.tensor for extent in expected.extents if extent.tensor]
    holders = [t for t in tensors if _index(t, positions[0] * format.width) is not None]
    tensor = next(iter(holders or tensors), None)
    name = tensor.name if tensor else expected.whole.name
    first, why = [], ""
    for position in positions:
        byte = position * format.width
        index = _index(tensor, byte) if tensor else None
        if index is None:  # outside the view: its offset from the view's start
            index = (position - (tensor.offset // format.width if tensor else 0),)
        was, now = _text(expected, format, position), _text(actual, format, position)
        if actual.undefined is not None and actual.undefined[byte]:
            now = "undefined"
            why = (
                why
                or f": the compiled kernel {machine.causes[int(actual.undefined[byte])].message}"
            )
        first.append(Mismatch(index, was, now))
    size = int(np.prod(tensor.shape)) if tensor else len(expected.data) // format.width
    total = max(size, count)
    where = "of" if holders or not tensor else "beside"
    message = (
        f"{count:,} of {total:,} values {where} `{name}` differ, first {list(first[0].index)}: "
        f"{first[0].expected} became {first[0].actual}{why}"
    )
    return Difference(message, WrongValues(name, count, total, tuple(first)))
