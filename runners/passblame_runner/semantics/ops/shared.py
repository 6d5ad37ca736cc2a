"""Allocations, reads and writes of shared and tensor memory."""

from dataclasses import replace

import numpy as np

from passblame_runner.semantics import bounds
from passblame_runner.semantics.affine import dense
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ir.types import in_tensor_memory
from passblame_runner.semantics.machine import Frame, Grade, worst
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops import hazards
from passblame_runner.semantics.ops.buffers import Buffer, Place, View, positions, row_major
from passblame_runner.semantics.ops.ordering import Ticket
from passblame_runner.semantics.ops.placement import placement
from passblame_runner.semantics.ops.table import op
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Handle, Pointer, Value, marked, spread


def _undefined(frame: Frame, clashes: list[hazards.Clash]) -> Array | None:
    return worst(*(frame.machine.mark(cause, Grade.UNDEFINED, where) for cause, where in clashes))


def read(
    frame: Frame, node: Node, handle: Handle, ticket: Ticket | None = None, copy: bool = True
) -> Value:
    """Asynchronous work brings its ticket."""
    view, place = handle.shared, Place(frame, handle)
    value, mark = view.load(place, frame.machine.bounding, copy)
    clashes = hazards.of_read(frame, node, view.buffer, place, ticket)
    if place.wild.any():
        cause = frame.cause(node.op, f"reads outside a buffer in {view.buffer.memory}")
        clashes.append((cause, place.wild))
    mark = worst(mark, _undefined(frame, clashes))
    return marked(Pointer(None, value) if view.pointers else value, mark)


def write(
    frame: Frame, node: Node, handle: Handle, value: Value, ticket: Ticket | None = None
) -> None:
    view, place, machine = handle.shared, Place(frame, handle), frame.machine
    value, mark = frame.split(value)
    clashes = hazards.of_write(frame, node, view.buffer, place, ticket)
    if place.wild.any():  # what it hits on a GPU is not known, so it counts even if never read
        cause = frame.cause(node.op, f"writes outside a buffer in {view.buffer.memory}")
        clashes.append((cause, place.wild))
        fault = machine.report(cause)
        machine.stray_write = machine.stray_write or fault
    value = dense(value.address if isinstance(value, Pointer) else value)
    view.store(place, value, worst(mark, _undefined(frame, clashes)))


@op("ttg.local_alloc", "ttng.tmem_alloc")
def allocate(node: Node) -> Meaning:
    kind, text, program = node.result, node.op.result_types[0], node.function.program
    memory = "tensor memory" if in_tensor_memory(text) else "shared memory"
    placed = placement(text, program) if in_tensor_memory(text) in program.reinterpreted else None
    node.cost = (0.4 if placed is None else 4.0) * kind.size
    dtype = np.int64 if kind.pointer else kind.element.dtype

    def run(frame: Frame, value: Value = None) -> Value:
        lanes, origin = len(frame.batch.ids), (node, frame.callers)
        if placed is None:
            buffer = Buffer(origin, memory, np.zeros((lanes, kind.size), dtype))
            strides, at = row_major(kind.shape), np.zeros(1, np.int64)
        else:
            data, formats = np.zeros((2, lanes, placed.size), np.uint8)
            buffer, strides, at = Buffer(origin, memory, data, formats), None, placed.positions
        handle = Handle(View(buffer, kind.element, kind.shape, strides, kind.pointer), (at,))
        if value is None or placed is not None:
            cause = frame.cause(node.op, f"reads {memory} that nothing has written")
            mark = frame.machine.mark(cause, Grade.UNDEFINED, np.ones(1, bool))
            buffer.marks = None if mark is None else np.full(buffer.data.shape, mark)
        if value is not None:
            write(frame, node, handle, value)
        return handle if len(node.outputs) == 1 else (handle, None)

    return run


@op("ttg.local_load")
def local_load(node: Node) -> Meaning:
    node.cost = 0.4 * node.result.size
    return lambda frame, handle, *token: read(frame, node, handle)


@op("ttg.local_store", pure=False)
def local_store(node: Node) -> Meaning:
    node.cost = 0.4 * node.operands[0].size
    return lambda frame, value, handle: write(frame, node, handle, value)


def _picked(
    frame: Frame, node: Node, handle: Handle, indices: Value, shape: tuple[int, ...]
) -> tuple[Handle, Array | None]:
    """A view of the elements that the indices name along an axis, and the indices' mark."""
    axis, view = node.integer("axis") + 1, handle.shared
    indices, mark = frame.split(indices)
    indices = spread(dense(indices), shape)
    inside = (indices >= 0) & (indices < view.shape[axis - 1])
    others = (slice(None if at == axis else n) for at, n in enumerate(shape, 1))
    table = positions(handle)[(slice(None), *others)]
    at = np.where(inside, np.take_along_axis(table, np.where(inside, indices, 0), axis), -1)
    return Handle(replace(view, shape=shape, strides=None), (at,)), mark


@op("ttg.local_gather")
def local_gather(node: Node) -> Meaning:
    node.cost = 8.0 * node.result.size

    def run(frame: Frame, handle: Handle, indices: Value, *token: Value) -> Value:
        picked, doubt = _picked(frame, node, handle, indices, node.result.shape)
        value, mark = frame.split(read(frame, node, picked))
        if doubt is not None and frame.machine.bounding:
            doubt = bounds.anything(doubt > 0)
        return marked(value, worst(mark, doubt))

    return run


@op("ttg.local_scatter", pure=False)
def local_scatter(node: Node) -> Meaning:
    kind = node.operands[1]
    node.cost = 12.0 * kind.size

    def run(frame: Frame, handle: Handle, value: Value, indices: Value, *token: Value) -> None:
        picked, _ = _picked(frame, node, handle, frame.decided(indices, "an address"), kind.shape)
        write(frame, node, picked, value)
        # Of several values for one element, any may stay.
        place, value = Place(frame, picked), frame.split(value)[0]
        value = dense(value.address if isinstance(value, Pointer) else value)
        kept, kept_mark = picked.shared.load(place, frame.machine.bounding, copy=True)
        lost = (kept != value) & ((kept == kept) | (value == value))
        if lost.any():
            rows = np.arange(frame.size).reshape(-1, *(1,) * len(kind.shape))
            each = np.broadcast_to(place.at * frame.size + rows, lost.shape)
            cause = frame.cause(node.op, "scatters different values to one element")
            contested = _undefined(frame, [(cause, np.isin(each, each[lost]))])
            picked.shared.store(place, kept, worst(kept_mark, contested))

    return run
