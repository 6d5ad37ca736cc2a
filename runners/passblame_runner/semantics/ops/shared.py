"""Shared memory: buffers, views of them, and the asynchronous work that is under way on them.

Asynchronous work takes effect when it is issued. Until it has been waited for, what it writes is
undefined to a reader, and what it reads must not be overwritten.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from passblame_runner.semantics.affine import dense
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ir.types import Type
from passblame_runner.semantics.machine import Frame, Grade, worst
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.table import op, unsupported
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Handle, Pointer, Value, lift, marked


@dataclass(eq=False)
class Pending:
    """Work on the elements `low` to `high`. Each array has an entry for every lane of the batch."""

    writes: bool
    low: Array
    high: Array
    unfinished: Callable[[], Array]
    spoil: Callable[[Frame, Array], None] | None = None  # told which lanes' input was overwritten


@dataclass(eq=False)
class Shared:
    """One `local_alloc`, with a row for each lane of the batch."""

    data: Array
    marks: Array | None = None
    pending: list[Pending] = field(default_factory=list)
    barriers: Array | None = None


@dataclass(frozen=True)
class View:
    """What a memdesc's Handle shares. Its one field is each instance's offset."""

    buffer: Shared
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def reach(self) -> int:
        return 1 + sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))

    def windows(self, rows: Array) -> Array:
        """Indexed by lane and offset."""
        shape = (len(rows), rows.shape[1] - self.reach + 1, *self.shape)
        strides = [rows.itemsize * n for n in (rows.shape[1], 1, *self.strides)]
        return np.ndarray(shape, rows.dtype, rows, 0, strides)


def _row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def place(frame: Frame, handle: Handle) -> tuple[View, Array, Array]:
    """The view, its offsets kept inside the buffer, and for which instances they were not."""
    view, offsets = handle.shared, frame.split(handle.fields[0])[0]
    inside = np.minimum(np.maximum(offsets, 0), view.buffer.data.shape[1] - view.reach)
    return view, inside, inside != offsets


def _index(frame: Frame, view: View, offsets: Array) -> tuple[Array | slice, Array | int]:
    if len(offsets) == 1 and frame.size == len(view.buffer.data):
        return slice(None), int(offsets[0])
    return frame.lanes, offsets


def _clashes(frame: Frame, view: View, offsets: Array, writes: bool) -> list[tuple[Pending, Array]]:
    """Unfinished work on the same elements, and in which of the frame's instances."""
    clashes, left = [], []
    for work in view.buffer.pending:
        unfinished = work.unfinished() & (work.high > 0)
        if unfinished.any():
            left.append(work)
            if work.writes == writes:
                low, high = work.low[frame.lanes], work.high[frame.lanes]
                clash = unfinished[frame.lanes] & (low < offsets + view.reach) & (offsets < high)
                if clash.any():
                    clashes.append((work, clash))
    view.buffer.pending = left
    frame.machine.spend(3000.0 * len(left))
    return clashes


def begin(
    frame: Frame,
    handle: Handle,
    unfinished: Callable[[], Array],
    spoil: Callable[[Frame, Array], None] | None = None,
) -> None:
    """Notes work that writes a view or, given `spoil`, reads it."""
    view, offsets, _ = place(frame, handle)
    if view.reach != math.prod(view.shape):
        return  # a view with gaps may interleave with another, without touching it
    low, high = np.zeros((2, len(view.buffer.data)), np.int64)
    low[frame.lanes], high[frame.lanes] = offsets, offsets + view.reach
    view.buffer.pending.append(Pending(spoil is None, low, high, unfinished, spoil))


def read(frame: Frame, node: Node, handle: Handle, copy: bool = True) -> Value:
    view, offsets, wild = place(frame, handle)
    buffer, index = view.buffer, _index(frame, view, offsets)
    value = view.windows(buffer.data)[index]
    mark = None if buffer.marks is None else view.windows(buffer.marks)[index]
    mark = mark.copy() if mark is not None and mark.any() else None
    early = [clash for _, clash in _clashes(frame, view, offsets, writes=True)]
    for lanes, message in [
        (wild, "reads outside a buffer in shared memory"),
        *((clash, "reads shared memory before the copy into it is waited for") for clash in early),
    ]:
        if lanes.any():
            cause = frame.cause(node.op, message)
            mark = worst(
                mark, frame.machine.mark(cause, Grade.UNDEFINED, lift(lanes, len(view.shape)))
            )
    if copy and isinstance(index[0], slice):
        value = value.copy(order="K")
    return marked(Pointer(None, value) if node.operands[0].pointer else value, mark)


def write(frame: Frame, node: Node, handle: Handle, value: Value) -> None:
    view, offsets, wild = place(frame, handle)
    buffer, index = view.buffer, _index(frame, view, offsets)
    value, mark = frame.split(value)
    if isinstance(value, Pointer):
        value = value.address
    if wild.any():
        cause = frame.cause(node.op, "writes outside a buffer in shared memory")
        mark = worst(mark, frame.machine.mark(cause, Grade.UNDEFINED, lift(wild, len(view.shape))))
    for work, clash in _clashes(frame, view, offsets, writes=False):
        if work.spoil:
            work.spoil(frame, frame.lanes[clash])
    view.windows(buffer.data)[index] = dense(value)
    if mark is not None and buffer.marks is None:
        buffer.marks = np.zeros(buffer.data.shape, mark.dtype)
    if buffer.marks is not None:
        view.windows(buffer.marks)[index] = 0 if mark is None else mark


@op("ttg.local_alloc")
def local_alloc(node: Node) -> Meaning:
    kind = node.result
    node.cost = 0.4 * kind.size

    def run(frame: Frame, value: Value = None) -> Value:
        dtype = np.int64 if kind.pointer else kind.element.dtype
        buffer = Shared(np.empty((len(frame.batch.ids), kind.size), dtype))
        handle = Handle(View(buffer, kind.shape, _row_major(kind.shape)), (np.zeros(1, np.int64),))
        if value is None:
            cause = frame.cause(node.op, "reads shared memory that nothing has written")
            ones = (1,) * (len(kind.shape) + 1)
            mark = frame.machine.mark(cause, Grade.UNDEFINED, np.ones(ones, bool))
            value = marked(np.zeros(ones, dtype), mark)
        write(frame, node, handle, value)
        return handle

    return run


@op("ttg.local_load")
def local_load(node: Node) -> Meaning:
    node.cost = 0.4 * node.result.size
    return lambda frame, handle, *token: read(frame, node, handle)


@op("ttg.local_store", pure=False)
def local_store(node: Node) -> Meaning:
    node.cost = 0.4 * node.operands[0].size
    return lambda frame, value, handle: write(frame, node, handle, value)


@op("ttg.memdesc_index", "ttg.memdesc_subview", "ttg.memdesc_subslice")
def subview(node: Node) -> Meaning:
    shape, fixed = node.result.shape, [np.array([n]) for n in node.integers("offsets")]

    def run(frame: Frame, handle: Handle, *indices: Value) -> Value:
        view, offset = handle.shared, handle.fields[0]
        for index, stride in zip(fixed or indices, view.strides, strict=False):
            offset = offset + frame.split(index)[0].astype(np.int64) * stride
        return Handle(View(view.buffer, shape, view.strides[-len(shape) :]), (offset,))

    return run


@op("ttg.memdesc_trans")
def transpose(node: Node) -> Meaning:
    order = node.integers("order")

    def run(frame: Frame, handle: Handle) -> Value:
        strides = tuple(handle.shared.strides[axis] for axis in order)
        return Handle(View(handle.shared.buffer, node.result.shape, strides), handle.fields)

    return run


@op("ttg.memdesc_reshape")
def reshape(node: Node) -> Meaning:
    def run(frame: Frame, handle: Handle) -> Value:
        view = handle.shared
        return Handle(
            View(view.buffer, node.result.shape, _restride(view, node.result)), handle.fields
        )

    return run


def _restride(view: View, kind: Type) -> tuple[int, ...]:
    flat = np.empty(view.reach, np.uint8)
    reshaped = np.ndarray(view.shape, np.uint8, flat, 0, view.strides).reshape(kind.shape)
    if not np.may_share_memory(reshaped, flat):
        unsupported("ttg.memdesc_reshape (of a transposed view)")
    return reshaped.strides
