"""Conversions between element types."""

from collections.abc import Callable, Sequence

import numpy as np

from passblame_runner.semantics import affine, bounds
from passblame_runner.semantics.formats import Array, Format, signed, unsigned
from passblame_runner.semantics.machine import Frame, Grade, worst
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.table import elementwise, op
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Value, marked

_PASS_THROUGH = {"tt.broadcast", "tt.expand_dims", "tt.reshape", "tt.trans", "ttg.convert_layout"}


def same(frame: object, value: object) -> object:
    return value


@op("arith.extsi", "arith.index_cast", "arith.trunci")
def resize(node: Node) -> Meaning:
    dtype = node.result.element.dtype
    if dtype == np.bool_:
        return elementwise(node, lambda a: (a & 1).astype(bool))
    return elementwise(
        node,
        lambda a: signed(a).astype(dtype),
        cost=0.1,
        formula=lambda a: affine.resize(a, dtype),
        rule=_kept,
    )


def _kept(values: Sequence[Array], errors: bounds.Errors, result: Array) -> Array | None:
    if values[0].dtype == np.bool_ and errors[0] is not None:
        return np.minimum(errors[0], np.float32(1))
    return errors[0]


@op("arith.extui", "arith.index_castui")
def extend_unsigned(node: Node) -> Meaning:
    dtype = node.result.element.dtype
    return elementwise(
        node,
        lambda a: unsigned(a).astype(dtype),
        formula=lambda a: None if a.span()[0] < 0 or a.wraps() else affine.resize(a, dtype),
        rule=_kept,
    )


@op("arith.sitofp", "arith.uitofp")
def integer_to_float(node: Node) -> Meaning:
    format = node.result.element
    read = signed if node.op.name == "arith.sitofp" else unsigned

    def convert(a: Array) -> Array:
        return format.round(read(a).astype(format.dtype))

    return elementwise(node, convert, cost=0.6, rule=bounds.by_trial(convert))


def saturated(whole: Array, format: Format, is_signed: bool) -> Array:
    """A whole number as an integer, as the GPU converts: clamped, and NaN as zero."""
    if format.bits == 1:
        return np.abs(whole) >= 1
    # 8-bit results come of a 16-bit conversion, cut short.
    info = np.iinfo(f"{'i' if is_signed else 'u'}{max(format.width, 2)}")
    result = whole.astype(info.dtype)
    if not (whole.min() >= info.min and whole.max() < float(info.max)):
        result = np.where(whole >= float(info.max), info.dtype.type(info.max), result)
        result = np.where(whole <= info.min, info.dtype.type(info.min), result)
        result = np.where(np.isnan(whole), info.dtype.type(0), result)
    return result.astype(format.dtype, copy=False)


@op("arith.fptosi", "arith.fptoui")
def float_to_integer(node: Node) -> Meaning:
    format, is_signed = node.result.element, node.op.name == "arith.fptosi"
    low = -(2.0 ** (format.bits - 1)) if is_signed else 0.0

    def convert(a: Array) -> Array:
        return saturated(np.trunc(a), format, is_signed)

    def beyond(a: Array) -> Array:
        return ~((np.trunc(a) >= low) & (a < low + 2.0**format.bits))

    message = f"converts a float that {format.name} cannot hold"
    undefined = (beyond, Grade.DOUBTFUL, message)
    cast = elementwise(node, convert, cost=1, rule=bounds.by_trial(convert), undefined=undefined)

    def run(frame: Frame, operand: Value) -> Value:
        result = cast(frame, operand)
        if frame.machine.on_device and format.bits == 8:
            # Bytes are packed with no mask, so one that overflows spills into its neighbour.
            lost = beyond(frame.split(operand)[0])
            lost = np.asarray(lost.any(tuple(range(1, lost.ndim)), keepdims=True))
            value, mark = frame.split(result)
            return marked(value, worst(mark, bounds.anything(lost)))
        return result

    return run


def _widened_again(node: Node) -> bool:
    return any(
        user.op.name == "arith.extf" or (user.op.name in _PASS_THROUGH and _widened_again(user))
        for user in node.users
    )


@op("arith.extf", "arith.truncf", "tt.fp_to_fp")
def float_to_float(node: Node) -> Meaning:
    source, format = node.operands[0].element, node.result.element
    if format.mantissa >= source.mantissa and format.largest >= source.largest:
        if format.dtype == source.dtype:
            return same
        return elementwise(node, lambda a: a.astype(format.dtype), rule=bounds.greatest)
    toward_zero = node.op.name == "tt.fp_to_fp" and node.integer("rounding", 1) == 0

    def convert(a: Array) -> Array:
        return format.round(a, toward_zero)

    # Rounding is the same in every compile, so only values near a tie get a bound from it, unless
    # the value is widened again: a compiler may then skip both steps.
    near_ties = bounds.by_trial(convert)
    rounds = elementwise(node, convert, cost=1.2, rule=near_ties)
    if node.op.name != "arith.truncf" or not _widened_again(node):
        return rounds
    may_fold = elementwise(node, convert, cost=1.2, ulps=1, rule=bounds.additive)
    return lambda frame, value: (may_fold if frame.machine.bounding else rounds)(frame, value)


@op("arith.bitcast", "tt.bitcast")
def bitcast(node: Node) -> Meaning:
    source, format = node.operands[0].element, node.result.element
    if node.result.pointer or source is format:
        return same

    def convert(a: Array) -> Array:
        return format.decode(source.encode(a))

    cast = elementwise(node, convert, cost=1.0 * source.is_narrow, rule=bounds.by_trial(convert))

    # A GPU's NaNs have other bits than ours.
    return (lambda frame, a: cast(frame, nan_is_open(frame, a))) if source.is_float else cast


def open_where(frame: Frame, operand: Value, where: Callable[[Array], Array]) -> Value:
    """For a GPU's results, lets whatever comes of some of an operand's values be anything."""
    if not frame.machine.on_device:
        return operand
    value, mark = frame.split(operand)
    return marked(value, worst(mark, bounds.anything(where(value))))


def nan_is_open(frame: Frame, operand: Value) -> Value:
    return open_where(frame, operand, np.isnan)
