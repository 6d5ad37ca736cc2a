"""Views of shared and tensor memory: slices, other shapes and other types."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.machine import Frame
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.buffers import View, positions, row_major, strided
from passblame_runner.semantics.ops.placement import placement
from passblame_runner.semantics.ops.table import op, unsupported
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Handle, Value, lift

Strides = tuple[int, ...]
_ZERO = np.zeros(1, np.int64)


def _derived(
    handle: Handle, shape: tuple[int, ...], derive: Callable[[Strides], tuple[Array, Strides]]
) -> Handle:
    """`derive` takes the view's strides to the new one's offset and strides."""
    view, at = handle.shared, handle.fields[0]
    if view.strides is not None:
        offset, strides = derive(view.strides)
        return Handle(replace(view, shape=shape, strides=strides), (at + offset,))
    offset, strides = derive(row_major(view.shape))
    table, wanted = at.reshape(len(at), -1), strided(offset, shape, strides)
    wanted = wanted.reshape(len(wanted), -1)
    inside = (wanted >= 0) & (wanted < table.shape[1])
    found = np.where(inside, np.take_along_axis(table, wanted * inside, 1), -1)
    return Handle(replace(view, shape=shape), (found.reshape(-1, *shape),))


def _slice(handle: Handle, starts: Sequence[Array], shape: tuple[int, ...]) -> Handle:
    """It may lack leading axes."""

    def derive(strides: Strides) -> tuple[Array, Strides]:
        steps = (n.astype(np.int64) * stride for n, stride in zip(starts, strides, strict=False))
        return sum(steps, _ZERO), strides[-len(shape) :]

    return _derived(handle, shape, derive)


@op("ttg.memdesc_index", "ttg.memdesc_subview", "ttg.memdesc_subslice")
def subview(node: Node) -> Meaning:
    shape, fixed = node.result.shape, [np.array([n]) for n in node.integers("offsets")]

    def run(frame: Frame, handle: Handle, *indices: Value) -> Value:
        return _slice(handle, fixed or [frame.split(index)[0] for index in indices], shape)

    return run


@op("ttng.tmem_subslice")
def tensor_memory_slice(node: Node) -> Meaning:
    shape = node.result.shape
    if node.text("N"):  # older releases slice only the columns
        axis, start = len(shape) - 1, node.integer("N")
    else:
        axis, start = node.integer("dim", 1), node.integer("offset")
    starts = [_ZERO + start * (each == axis) for each in range(len(shape))]
    return lambda frame, handle: _slice(handle, starts, shape)


@op("ttg.memdesc_trans")
def transpose(node: Node) -> Meaning:
    order, shape = node.integers("order"), node.result.shape
    return lambda frame, handle: _derived(
        handle, shape, lambda strides: (_ZERO, tuple(strides[axis] for axis in order))
    )


@op("ttg.memdesc_reshape")
def reshape(node: Node) -> Meaning:
    shape = node.result.shape

    def run(frame: Frame, handle: Handle) -> Value:
        view = handle.shared
        if view.strides == row_major(view.shape):
            return Handle(replace(view, shape=shape, strides=row_major(shape)), handle.fields)
        at = positions(handle).reshape(-1, *shape)
        return Handle(replace(view, shape=shape, strides=None), (at,))

    return run


@op("ttg.memdesc_reinterpret")
def reinterpret(node: Node) -> Meaning:
    kind, placed = node.result, placement(node.op.result_types[0], node.function.program)
    refusal = f"{node.op.name} (of this layout)"
    if placed is None:
        unsupported(refusal)
    node.cost = kind.size

    def run(frame: Frame, handle: Handle) -> Value:
        view, at = handle.shared, handle.fields[0]
        if view.buffer.formats is None:
            unsupported(refusal)
        first = at.reshape(len(at), -1)[:, 0]
        start, odd = np.divmod(first * view.unit, kind.element.width)
        if odd[first >= 0].any():
            raise NotJudged("it reinterprets memory at an address that the new type cannot have")
        start = lift(start, len(kind.shape))
        at = np.where(start < 0, -1, start + placed.positions)
        return Handle(View(view.buffer, kind.element, kind.shape, None), (at,))

    return run
