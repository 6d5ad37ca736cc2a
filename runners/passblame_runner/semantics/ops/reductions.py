"""Reductions, scans and histograms."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from passblame_runner.semantics import bounds
from passblame_runner.semantics.affine import dense
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ir.types import Type
from passblame_runner.semantics.machine import Frame, worst
from passblame_runner.semantics.nodes import Body, Node
from passblame_runner.semantics.ops.control import returned
from passblame_runner.semantics.ops.shapes import moving
from passblame_runner.semantics.ops.sums import Order
from passblame_runner.semantics.ops.table import op
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Value, marked, spread

_UFUNCS: dict[str, np.ufunc] = {
    "arith.addf": np.add,
    "arith.addi": np.add,
    "arith.andi": np.bitwise_and,
    "arith.maximumf": np.maximum,
    "arith.maxnumf": np.fmax,
    "arith.maxsi": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.minnumf": np.fmin,
    "arith.minsi": np.minimum,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
}


def _lone_op(body: Body, depth: int = 0) -> str | None:
    """The one op that a combiner applies to its two arguments, looking through calls."""
    if len(body.nodes) != 2 or len(body.arguments) != 2 or depth > 8:
        return None
    node, end = body.nodes
    if sorted(node.inputs) != body.arguments or end.inputs != node.outputs or end.op.successors:
        return None
    if node.op.name == "tt.call":
        return _lone_op(node.function.program.callee(node).bodies[0], depth + 1)
    return node.op.name


def _fold(ufunc: np.ufunc, array: Array, axis: int, dtype: Any) -> Array:
    if array.shape[axis] <= 4:  # numpy is slow along a short axis
        parts = np.moveaxis(array, axis, 0)
        return np.asarray(reduce(ufunc, parts[1:], parts[0].astype(dtype, copy=False)))
    if ufunc in (np.fmax, np.fmin):
        quick: Array = (np.maximum if ufunc is np.fmax else np.minimum).reduce(array, axis)
        if not np.isnan(quick).any():
            return quick
    return ufunc.reduce(array, axis, dtype)  # type: ignore[no-any-return]


def _simple(node: Node, scan: bool) -> Meaning | None:
    """For a combiner that numpy has."""
    name = _lone_op(node.bodies[0][0]) or ""
    shape, format = node.operands[0].shape, node.operands[0].element
    if name not in _UFUNCS or (format.bits == 1 and name[6:-1] not in ("and", "or", "xor")):
        return None
    axis, ufunc, is_sum = node.integer("axis") + 1, _UFUNCS[name], name == "arith.addf"
    direction = (slice(None),) * axis + (slice(None, None, -1 if node.flag("reverse") else 1),)
    node.cost = (3.0 if scan else 0.7) * node.operands[0].size
    order = Order.of(node.operands[0], axis - 1) if is_sum else None

    def over(ufunc: np.ufunc, array: Array, dtype: Any) -> Array:
        if ufunc is np.maximum and array.shape[axis] == 1:
            return array if scan else array.squeeze(axis)
        array = np.broadcast_to(
            array, (*array.shape[:axis], shape[axis - 1], *array.shape[axis + 1 :])
        )
        if scan:
            return ufunc.accumulate(array[direction], axis, dtype)[direction]
        return _fold(ufunc, array, axis, dtype)

    def run(frame: Frame, operand: Value) -> Value:
        value, mark = frame.split(operand)
        value = dense(value)
        if order is None:
            result = over(ufunc, value, value.dtype)
        elif frame.machine.approximates():
            whole = spread(value, shape)
            result = order.running(whole[direction])[direction] if scan else order.total(whole)
        else:  # summing in float64 makes the result all but independent of the order
            result = format.round(over(ufunc, value, np.float64))
        bounding = frame.machine.bounding
        if mark is not None:
            mark = over(np.add if bounding and ufunc is np.add else np.maximum, mark, mark.dtype)
            if bounding and name[6:-1] in ("and", "or", "xor"):
                mark = bounds.anything(mark > 0)
        if bounding and is_sum:
            magnitude = over(np.add, np.abs(value), value.dtype)
            mark = bounds.total(mark, bounds.of_sum(magnitude, shape[axis - 1], format))
        return marked(result, mark)

    return run


def apply(
    node: Node, frame: Frame, operands: Sequence[Value], shape: tuple[int, ...]
) -> list[Value]:
    """Runs an op's scalar region on tensors, as a batch with one instance for each element."""
    (region,) = node.regions
    each = math.prod(shape)
    flatten = moving(lambda array: np.broadcast_to(array, (frame.size, *shape)).reshape(-1))
    inner = frame.subset(np.arange(frame.size).repeat(each), region.captured)
    results = region.run(inner, [flatten(frame, operand) for operand in operands])

    def restore(array: Array) -> Array:
        return np.broadcast_to(array, frame.size * each).reshape(frame.size, *shape)

    return [moving(restore)(frame, result) for result in results]


class _Tree:
    """Combines neighbours along the last axis, which any associative combiner allows."""

    def __init__(self, node: Node, frame: Frame, rest: tuple[int, ...]) -> None:
        self.node, self.frame, self.rest = node, frame, rest

    def each(self, move: Callable[..., Array], *groups: Sequence[Value]) -> list[Value]:
        return [moving(move)(self.frame, *values) for values in zip(*groups, strict=True)]

    def cut(self, values: Sequence[Value], part: slice) -> list[Value]:
        return self.each(lambda array: array[..., part] if array.shape[-1] > 1 else array, values)

    def combine(self, left: Sequence[Value], right: Sequence[Value], length: int) -> list[Value]:
        return apply(self.node, self.frame, [*left, *right], (*self.rest, length))

    def pairs(self, values: Sequence[Value], length: int) -> list[Value]:
        if length % 2:
            raise ValueError("the length of a reduced axis is not a power of two")
        even, odd = self.cut(values, slice(0, None, 2)), self.cut(values, slice(1, None, 2))
        return self.combine(even, odd, length // 2)

    def reduce(self, values: list[Value], length: int) -> list[Value]:
        while length > 1:
            values, length = self.pairs(values, length), length // 2
        return values

    def scan(self, values: list[Value], length: int) -> list[Value]:
        if length == 1:
            return values
        half = length // 2
        odd = self.scan(self.pairs(values, length), half)
        first = even = self.cut(values, slice(0, 1))
        if half > 1:
            even = self.combine(
                self.cut(odd, slice(-1)), self.cut(values, slice(2, None, 2)), half - 1
            )

        def weave(first: Array, even: Array, odd: Array) -> Array:
            woven = np.empty(
                (self.frame.size, *self.rest, length), np.result_type(first, even, odd)
            )
            woven[..., 2::2], woven[..., :1], woven[..., 1::2] = even, first, odd
            return woven

        return self.each(weave, first, even, odd)


def _open_if_out_of_range(frame: Frame, factors: Value, kind: Type, axis: int) -> Value:
    """In another order, a partial product may overflow, or underflow before it grows again."""
    values, mark = frame.split(factors)
    exponents = np.log2(np.abs(spread(values, kind.shape)))
    up, down = (np.fmax(e, 0).sum(axis + 1, keepdims=True) for e in (exponents, -exponents))
    limit = kind.element.bias - 1
    return marked(values, worst(mark, bounds.anything((up > limit) | (down > limit) & (up > 1))))


def _either(frame: Frame, first: Value, second: Value) -> Value:
    (a, a_error), (b, b_error) = frame.split(first), frame.split(second)
    apart = bounds.distance(dense(a), dense(b))
    if dense(a).dtype.kind != "f":
        apart = bounds.anything(apart > 0)
    return marked(a, bounds.total(a_error, b_error, apart))


def _open_after_nan(frame: Frame, results: list[Value], rows: Sequence[Value]) -> list[Value]:
    """A combiner that compares is not associative once it meets a NaN."""
    for row in (dense(frame.split(value)[0]) for value in rows):
        if row.dtype.kind == "f":
            lost = bounds.anything(np.asarray(np.isnan(row).any(-1, keepdims=True)))
            results = [marked(a, bounds.total(own, lost)) for a, own in map(frame.split, results)]
    return results


@op("tt.reduce", "tt.scan")
def reduction(node: Node) -> Meaning:
    scan = node.op.name == "tt.scan"
    if simple := _simple(node, scan):
        return simple
    axis, shape = node.integer("axis"), node.operands[0].shape
    direction = -1 if node.flag("reverse") else 1
    node.cost = 6.0 * node.operands[0].size * len(node.inputs)

    is_product = _lone_op(node.bodies[0][0]) == "arith.mulf"

    def run(frame: Frame, *operands: Value) -> Value:
        if is_product and frame.machine.bounding:
            operands = (_open_if_out_of_range(frame, operands[0], node.operands[0], axis),)
        tree = _Tree(node, frame, shape[:axis] + shape[axis + 1 :])
        values = tree.each(lambda a: np.moveaxis(a, axis + 1, -1)[..., ::direction], operands)
        if not scan:
            results = tree.reduce(values, shape[axis])
            if frame.machine.on_device:  # a GPU also swaps operands, which decides ties
                mirrored = tree.reduce(tree.cut(values, slice(None, None, -1)), shape[axis])
                results = [_either(frame, *pair) for pair in zip(results, mirrored, strict=True)]
                results = _open_after_nan(frame, results, values)
            return returned(tree.each(lambda a: a[..., 0], results))
        values = tree.scan(values, shape[axis])
        return returned(tree.each(lambda a: np.moveaxis(a[..., ::direction], -1, axis + 1), values))

    return run


@op("tt.map_elementwise")
def map_elementwise(node: Node) -> Meaning:
    pack, kind = node.integer("pack"), node.result
    node.cost = 3.0 * kind.size

    def member(i: int, array: Array) -> Array:
        return spread(array, kind.shape).reshape(len(array), -1)[:, i::pack]

    def gathered(*members: Array) -> Array:
        return np.stack(np.broadcast_arrays(*members), -1)

    def run(frame: Frame, *operands: Value) -> Value:
        members = [moving(partial(member, i))(frame, v) for v in operands for i in range(pack)]
        results = apply(node, frame, members, (kind.size // pack,))
        packs = [
            moving(gathered)(frame, *results[i : i + pack]) for i in range(0, len(results), pack)
        ]
        return returned([moving(partial(_shaped, kind))(frame, value) for value in packs])

    return run


def _shaped(kind: Type, array: Array) -> Array:
    return array.reshape(len(array), *kind.shape)


@op("tt.histogram")
def histogram(node: Node) -> Meaning:
    """Values outside the bins are not counted."""
    bins, shape = node.result.size, node.operands[0].shape
    node.cost = 4.0 * node.operands[0].size

    def run(frame: Frame, operand: Value, mask: Value = None) -> Value:
        (values, mark), (mask, mask_mark) = frame.split(operand), frame.split(mask)
        values = spread(dense(values), shape)
        counted = (values >= 0) & (values < bins)
        if mask is not None:
            counted = counted & mask
            mark = None if mark is None else np.where(mask, mark, mark.dtype.type(0))
        size = len(counted)
        slots = (np.arange(size).reshape((-1,) + (1,) * len(shape)) * bins + values)[counted]
        counts = np.bincount(slots, minlength=size * bins).reshape(size, bins)
        mark = worst(mark, mask_mark)
        if mark is not None:
            flat = spread(mark, shape).reshape(len(mark), -1)
            # Each value that may lie in another bin moves a count by one at most.
            unsure = (flat > 0).sum(1, np.float32)
            mark = (unsure if frame.machine.bounding else flat.max(1))[:, None]
        return marked(counts.astype(node.result.element.dtype), mark)

    return run
