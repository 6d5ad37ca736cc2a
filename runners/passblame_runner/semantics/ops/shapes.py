"""Ops that make or move elements without computing."""

from collections.abc import Callable

import numpy as np

from passblame_runner.semantics import affine, bounds
from passblame_runner.semantics.affine import Affine, dense
from passblame_runner.semantics.formats import FORMATS, Array, unsigned
from passblame_runner.semantics.machine import Frame, Grade, worst
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.casts import same
from passblame_runner.semantics.ops.table import op
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Pointer, Value, common_origin, marked, spread

op("tt.broadcast", "ttg.convert_layout", "gluon.set_auto_layout")(lambda node: same)


@op("tt.make_range")
def make_range(node: Node) -> Meaning:
    value = affine.arange(node.integer("start"), node.result.size, 1, 2, np.int32)
    return lambda frame: value


@op("tt.get_program_id", "tt.get_num_programs")
def grid_position(node: Node) -> Meaning:
    axis = node.integer("axis")

    def size(frame: Frame) -> Value:
        return np.array([frame.machine.grid[axis]], np.int32)

    def position(frame: Frame) -> Value:
        x, y, _ = grid = frame.machine.grid
        ids = (frame.ids // (1, x, x * y)[axis] % grid[axis]).astype(np.int32)
        return ids[:1] if (ids == ids[0]).all() else ids

    return position if node.op.name == "tt.get_program_id" else size


def moving(
    move: Callable[..., Array], formula: Callable[[Affine], Affine] | None = None
) -> Meaning:
    """Moves the operands' elements, addresses and marks alike."""

    def run(frame: Frame, *operands: Value) -> Value:
        first = operands[0]
        if len(operands) == 1 and type(first) is np.ndarray:
            return move(first)
        if formula and type(first) is Affine:
            return formula(first)
        values, marks = zip(*map(frame.split, operands), strict=True)
        mark = next((mark for mark in marks if mark is not None), None)
        if mark is not None:
            clean = np.zeros((1,) * mark.ndim, mark.dtype)
            return marked(run(frame, *values), move(*(clean if m is None else m for m in marks)))
        if type(values[0]) is Pointer:
            return Pointer(common_origin(list(values)), run(frame, *(v.address for v in values)))
        return move(*map(dense, values))

    return run


def rearranging(axes: list[int | None]) -> Meaning:
    """`axes` counts the batch, and has None for a new axis. Axes left out have length 1."""
    kept = [axis for axis in axes if axis is not None]

    def move(array: Array) -> Array:
        shape = [1 if axis is None else array.shape[axis] for axis in axes]
        if len(kept) == array.ndim:
            array = array.transpose(kept)
        return array.reshape(shape)

    return moving(move, lambda value: affine.rearrange(value, axes))


@op("tt.trans")
def transpose(node: Node) -> Meaning:
    return rearranging([0, *(axis + 1 for axis in node.integers("order"))])


@op("tt.reshape", "tt.expand_dims", "tt.splat", "tt.unsplat")
def reshape(node: Node) -> Meaning:
    """Where `allow_reorder` leaves the order open, this takes the plain one in every module."""
    before, after = node.operands[0].shape, node.result.shape
    long_axes = [axis + 1 for axis, size in enumerate(before) if size > 1]
    if not long_axes:
        return rearranging([0] + [None] * len(after))
    if [size for size in before if size > 1] == [size for size in after if size > 1]:
        return rearranging([0, *(long_axes.pop(0) if size > 1 else None for size in after)])
    node.cost = 0.2 * node.result.size

    def move(array: Array) -> Array:
        if array.size == len(array):
            return array.reshape((-1,) + (1,) * len(after))
        return spread(array, before).reshape(len(array), *after)

    return _in_any_order(node, moving(move)) if node.flag("allow_reorder") else moving(move)


def _in_any_order(node: Node, meaning: Meaning) -> Meaning:
    """For ops whose order of elements a GPU's layouts decide."""
    orderless = ("tt.reduce", "tt.histogram")
    if len(node.result.shape) == 1 and all(user.op.name in orderless for user in node.users):
        return meaning
    unknown = bounds.anything(np.ones((1,) * (len(node.result.shape) + 1), bool))

    def run(frame: Frame, *operands: Value) -> Value:
        result = meaning(frame, *operands)
        return marked(frame.split(result)[0], unknown) if frame.machine.on_device else result

    return run


@op("tt.join")
def join(node: Node) -> Meaning:
    node.cost = node.result.size
    return moving(lambda a, b: np.stack(np.broadcast_arrays(a, b), axis=-1))


@op("tt.cat")
def concatenate(node: Node) -> Meaning:
    shape = node.operands[0].shape
    joined = moving(lambda a, b: np.concatenate(np.broadcast_arrays(spread(a, shape), b), axis=1))
    return _in_any_order(node, joined)


@op("tt.split")
def split(node: Node) -> Meaning:
    halves = moving(lambda array: array[..., 0]), moving(lambda array: array[..., -1])
    return lambda frame, value: [half(frame, value) for half in halves]


@op("tt.gather")
def gather(node: Node) -> Meaning:
    axis, source = node.integer("axis") + 1, node.operands[0].shape
    node.cost = 5.0 * node.result.size

    def run(frame: Frame, values: Value, indices: Value) -> Value:
        indices, mark = frame.split(indices)
        indices = unsigned(dense(indices)).astype(np.uint64).view(np.int64)  # as it is lowered
        if mark is not None and frame.machine.bounding:
            mark = bounds.anything(mark > 0)
        beyond = (indices < 0) | (indices >= source[axis - 1])
        if beyond.any():
            cause = frame.cause(node.op, "gathers with an index outside its source")
            mark = worst(mark, frame.machine.mark(cause, Grade.UNDEFINED, beyond))
            indices = np.where(beyond, 0, indices)
        pick = moving(lambda array: np.take_along_axis(spread(array, source), indices, axis))
        result, picked_mark = frame.split(pick(frame, values))
        return marked(result, worst(mark, picked_mark))

    return run


def unpack_fp4(packed: Array, shape: tuple[int, ...], axis: int) -> Array:
    """Each byte becomes two values along `axis`, the low half first."""
    raw = spread(packed, shape).view(np.uint8)
    codes = np.stack([raw & 15, raw >> 4], axis + 1)
    return FORMATS["f4E2M1FN"].decode(codes.reshape(*raw.shape[:axis], -1, *raw.shape[axis + 1 :]))


@op("ttg.fp4_to_fp")
def fp4_to_fp(node: Node) -> Meaning:
    axis, shape = node.integer("axis") + 1, node.operands[0].shape
    node.cost = 3.0 * node.result.size

    def run(frame: Frame, packed: Value) -> Value:
        packed, mark = frame.split(packed)
        if mark is not None:
            mark = bounds.anything(mark > 0) if frame.machine.bounding else mark
            mark = spread(mark, shape).repeat(2, axis)
        return marked(unpack_fp4(dense(packed), shape, axis), mark)

    return run
