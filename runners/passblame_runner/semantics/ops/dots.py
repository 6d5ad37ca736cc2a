"""Matrix products, and their error bounds."""

import math

import numpy as np

from passblame_runner.semantics import bounds, hardware
from passblame_runner.semantics.affine import dense
from passblame_runner.semantics.formats import FORMATS, Array, Format, power_of_two
from passblame_runner.semantics.machine import Frame, worst
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops import tensor_cores
from passblame_runner.semantics.ops.shapes import unpack_fp4
from passblame_runner.semantics.ops.table import op, unsupported
from passblame_runner.semantics.ops.tensor_cores import BF16X3, BF16X6, IEEE, TF32, TF32X3, matmul
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Value, marked, spread

# By `inputPrecision`: what splitting float32 operands into narrower parts may lose.
_SPLIT_ERROR = {TF32X3: 2.0**-20, BF16X3: 2.0**-14, BF16X6: 2.0**-20}
_SCALED_TYPES = {0: "f8E4M3FN", 1: "f8E5M2", 4: "f4E2M1FN", 5: "bf16", 6: "f16"}


def product(node: Node, depth: int) -> Meaning:
    """`a @ b + c`, where `depth` is the length of the shared axis."""
    format, (*batch, rows, columns) = node.result.element, node.result.shape
    a_shape, b_shape = (*batch, rows, depth), (*batch, depth, columns)
    node.cost = node.result.size * (0.5 + depth * 0.04) + (rows + columns) * depth * math.prod(
        batch
    )
    working = np.float64 if format.bits == 64 or not format.is_float else np.float32
    slack = (4 + 2 * math.sqrt(depth)) * float(np.finfo(working).eps)
    operand, precision = node.operands[0].element, node.integer("inputPrecision", IEEE)
    if operand.name == "f32":
        slack += _SPLIT_ERROR.get(precision, 0)
    if format.is_narrow:
        slack += format.epsilon
    on_device = slack * hardware.TENSOR_CORE_FACTOR
    if operand.name == "f32" and precision == TF32:
        on_device += hardware.TF32_TRUNCATION
    truncation = depth * hardware.FP8_ACCUMULATION if operand.bits == 8 else 0
    on_device += truncation
    lossy = tensor_cores.lossy(node)

    def exactly(a: Array, b: Array, c: Array) -> Array:
        result = matmul(a, b)
        if not format.is_float:
            result = result.astype(np.int64).astype(format.dtype)
        result = np.add(result, c, out=result if len(result) >= len(c) else None)
        return format.round(result) if format.is_float else result

    def run(frame: Frame, *operands: Value) -> Value:
        (a, a_mark), (b, b_mark), (c, c_mark) = map(frame.split, operands)
        a = spread(dense(a).astype(working, copy=False), a_shape)
        b = spread(dense(b).astype(working, copy=False), b_shape)
        c = dense(c)
        if lossy and frame.machine.approximates():
            frame.machine.spend(lossy.cost * node.result.size * depth * frame.size)
            result = lossy.multiply(a, b, c)
        else:
            result = exactly(a, b, c)
        if frame.machine.bounding and format.is_float:
            own = on_device if frame.machine.on_device else slack
            error = bounds.total(_error(np.abs(a), np.abs(b), a_mark, b_mark, own), c_mark)
            if error is not None and format.bits == 32:  # each product may underflow
                floor = 2.0**-126 if frame.machine.on_device else depth * format.smallest
                tiny = (error < floor) & ((error > 0) | (result != 0))
                error = np.where(tiny, np.float32(floor), error)
            if frame.machine.on_device:  # the accumulator is rounded again at every step
                steps = depth * format.epsilon / 4 + truncation
                error = bounds.total(error, bounds.settled(np.abs(c) * steps))
            return marked(result, bounds.rounding(result, format, 1, error))
        of_rows = None if a_mark is None else a_mark.max(-1, keepdims=True)
        mark = worst(of_rows, None if b_mark is None else b_mark.max(-2, keepdims=True))
        if mark is not None and frame.machine.bounding:
            mark = bounds.anything(mark > 0)
        return marked(result, worst(mark, c_mark))

    return run


def _error(a: Array, b: Array, a_error: Array | None, b_error: Array | None, slack: float) -> Array:
    """Takes the operands' absolute values."""
    error = matmul(a * slack if a_error is None else a * slack + a_error, b)
    if b_error is not None:
        wider = a if a_error is None else a + a_error
        error = error + matmul(wider, spread(b_error, b.shape[1:]))
    return bounds.settled(error)


@op("tt.dot")
def dot(node: Node) -> Meaning:
    return product(node, node.operands[0].shape[-1])


@op("tt.dot_scaled")
def dot_scaled(node: Node) -> Meaning:
    codes = [node.integer(f"{side}_elem_type") for side in "ab"]
    if not set(codes) <= _SCALED_TYPES.keys():
        unsupported("tt.dot_scaled (fp6)")
    formats = [FORMATS[_SCALED_TYPES[code]] for code in codes]
    # A GPU with no scaled dots of its own scales in this type.
    emulated = FORMATS["f16" if FORMATS["f16"] in formats else "bf16"]
    groups = node.segments()
    along_k = [node.flag("lhs_k_pack", True), node.flag("rhs_k_pack", True)]
    depth = node.operands[0].shape[-1] * (2 if formats[0].bits == 4 and along_k[0] else 1)
    multiply = product(node, depth)

    def operand(frame: Frame, side: int, packed: Value, scale: Value) -> Value:
        """Decoded and scaled."""
        kind = node.operands[side]
        rank = len(kind.shape)
        k_axis, other_axis = (rank, rank - 1) if side == 0 else (rank - 1, rank)
        values, mark = frame.split(packed)
        values = dense(values)
        if mark is not None and frame.machine.bounding and not kind.element.is_float:
            mark = bounds.anything(mark > 0)
        if formats[side].bits == 4:
            axis = k_axis if along_k[side] else other_axis
            values = unpack_fp4(values, kind.shape, axis)
            mark = None if mark is None else spread(mark, kind.shape).repeat(2, axis)
        elif not kind.element.is_float:
            values = formats[side].decode(values.view(formats[side].raw))
        if scale is None:
            return marked(values, mark)
        scale_kind = node.operands[groups[3 + side].start]

        def widen(array: Array) -> Array:
            wide = spread(array, scale_kind.shape).repeat(depth // scale_kind.shape[-1], -1)
            return wide.swapaxes(-1, -2) if side else wide

        scale, scale_mark = frame.split(scale)
        factor = widen(_scale_factor(dense(scale), scale_kind.element))
        scaled = values * factor
        scale_mark = None if scale_mark is None else widen(scale_mark)
        if not frame.machine.bounding:
            return marked(scaled, worst(mark, scale_mark))
        error = bounds.distance(emulated.round(values * emulated.round(factor)), scaled)
        unsure = np.isnan(factor) if scale_mark is None else np.isnan(factor) | (scale_mark > 0)
        carried = None if mark is None else bounds.settled(mark * factor)
        return marked(scaled, bounds.total(error, bounds.anything(unsure), carried))

    def run(frame: Frame, *operands: Value) -> Value:
        scales = [next(iter(operands[group]), None) for group in groups[3:]]
        a, b = (operand(frame, side, operands[side], scales[side]) for side in (0, 1))
        return multiply(frame, a, b, operands[2])

    return run


def _scale_factor(scale: Array, format: Format) -> Array:
    return scale if format.is_float else power_of_two(scale.view(np.uint8))
