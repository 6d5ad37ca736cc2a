"""Integer arithmetic, constants and `select`. Integers wrap, whatever their overflow flags say."""

import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from passblame_runner.semantics import affine, bounds
from passblame_runner.semantics.affine import dense
from passblame_runner.semantics.formats import Array, Format, signed, unsigned
from passblame_runner.semantics.machine import Frame, Grade, worst
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.table import elementwise, op
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Pointer, Value, common_origin, marked, merge, take

Binary = Callable[[Array, Array], Array]

_LITERAL = re.compile(r"[^\s,\[\]]+")


def _number(text: str, format: Format) -> Any:
    if text in ("true", "false"):
        return text == "true"
    if format.is_float and not text.startswith("0x"):
        return format.round(np.array([float(text)]))[0]
    raw = int(text, 16 if "0x" in text else 10) % (1 << 8 * format.width)
    return format.decode(np.array([raw], format.raw))[0]


@op("arith.constant")
def constant(node: Node) -> Meaning:
    format, shape = node.result.element, node.result.shape
    text = (node.text("value") or "").split(":")[0].strip().removeprefix("dense<").removesuffix(">")
    if text.startswith('"0x'):
        raw = np.frombuffer(bytes.fromhex(text[3:-1]), format.raw)
        if format.bits == 1 and len(raw) < node.result.size:
            raw = np.resize(np.unpackbits(raw, bitorder="little"), node.result.size)
        values = format.decode(raw)
    else:
        values = np.array([_number(t, format) for t in _LITERAL.findall(text)], format.dtype)
    value = values.reshape((1, *shape) if values.size > 1 else (1,) * (len(shape) + 1))
    return lambda frame: value


@op("ub.poison", "llvm.mlir.undef", "llvm.mlir.poison")
def poison(node: Node) -> Meaning:
    kind = node.result
    ones = (1,) * (len(kind.shape) + 1)
    zero: Value = np.zeros(ones, kind.element.dtype)
    if kind.pointer:
        zero = Pointer(None, np.zeros(ones, np.int64))

    def run(frame: Frame) -> Value:
        if kind.handle:
            return None
        cause = frame.cause(node.op, "uses a value that was never set")
        return marked(zero, frame.machine.mark(cause, Grade.UNDEFINED, np.ones(ones, bool)))

    return run


def as_unsigned(function: Binary) -> Binary:
    return lambda a, b: function(unsigned(a), unsigned(b)).view(a.dtype)


def _quotient(a: Array, b: Array) -> Array:
    """Rounds toward zero. numpy is quick only at flooring, by one number."""
    floor: Array = a // (b.reshape(()) if b.size == 1 else b)
    if a.min() >= 0 and b.min() >= 0:
        return floor
    return floor + ((floor < 0) & (floor * b != a))  # type: ignore[no-any-return]


def _remainder(a: Array, b: Array) -> Array:
    return a - _quotient(a, b) * b  # type: ignore[no-any-return]


def _ceiling(a: Array, b: Array) -> Array:
    floor: Array = a // b
    return floor + (floor * b != a)  # type: ignore[no-any-return]


def multiply_high(a: Array, b: Array) -> Array:
    """The upper half of an unsigned product."""
    bits = 8 * a.itemsize
    if bits < 64:
        return (np.multiply(a, b, dtype=np.uint64) >> np.uint64(bits)).astype(a.dtype)
    half, low = np.uint64(32), np.uint64(0xFFFFFFFF)
    middle = (a >> half) * (b & low) + ((a & low) * (b & low) >> half)
    carry = (a & low) * (b >> half) + (middle & low)
    return (a >> half) * (b >> half) + (middle >> half) + (carry >> half)  # type: ignore[no-any-return]


def signed_high(a: Array, b: Array) -> Array:
    high = as_unsigned(multiply_high)(a, b)
    return np.asarray(high - np.where(a < 0, b, 0) - np.where(b < 0, a, 0))


def _too_far(a: Array, b: Array) -> Array:
    return unsigned(b) >= 8 * b.itemsize


_BY_ZERO = (lambda a, b: b == 0, Grade.UNDEFINED, "divides an integer by zero")
# The GPU shifts everything out, as numpy does.
_SHIFT = (_too_far, Grade.DOUBTFUL, "shifts by at least the width of the type")
_RIGHT = as_unsigned(np.right_shift)

BINARY: dict[str, tuple[Binary, dict[str, Any]]] = {
    "arith.addi": (np.add, {"formula": affine.add, "rule": bounds.additive}),
    "arith.subi": (np.subtract, {"formula": affine.subtract, "rule": bounds.additive}),
    "arith.muli": (np.multiply, {"formula": affine.multiply, "absorbing": 0}),
    "arith.andi": (np.bitwise_and, {"absorbing": 0}),
    "arith.ori": (np.bitwise_or, {"absorbing": -1}),
    "arith.xori": (np.bitwise_xor, {}),
    "arith.maxsi": (np.maximum, {"rule": bounds.greatest}),
    "arith.minsi": (np.minimum, {"rule": bounds.greatest}),
    "arith.maxui": (as_unsigned(np.maximum), {}),
    "arith.minui": (as_unsigned(np.minimum), {}),
    "arith.shli": (np.left_shift, {"undefined": _SHIFT}),
    "arith.shrsi": (np.right_shift, {"undefined": _SHIFT, "rule": bounds.by_trial(np.right_shift)}),
    "arith.shrui": (_RIGHT, {"undefined": _SHIFT, "rule": bounds.by_trial(_RIGHT)}),
    "arith.divsi": (_quotient, {"undefined": _BY_ZERO}),
    "arith.remsi": (_remainder, {"undefined": _BY_ZERO, "formula": affine.remainder}),
    "arith.divui": (as_unsigned(np.floor_divide), {"undefined": _BY_ZERO}),
    "arith.remui": (as_unsigned(np.remainder), {"undefined": _BY_ZERO}),
    "arith.floordivsi": (np.floor_divide, {"undefined": _BY_ZERO}),
    "arith.ceildivsi": (_ceiling, {"undefined": _BY_ZERO}),
    "arith.ceildivui": (as_unsigned(_ceiling), {"undefined": _BY_ZERO}),
    "tt.mulhiui": (as_unsigned(multiply_high), {}),
}
_BITWISE = ("arith.andi", "arith.ori", "arith.xori")


def binary_function(name: str, format: Format) -> Binary:
    function = BINARY[name][0]
    if format.bits > 1 or name in _BITWISE:
        return function
    widen = signed if name.endswith("si") else lambda a: a.astype(np.int8)
    return lambda a, b: (function(widen(a), widen(b)) & 1).astype(bool)


@op(*BINARY)
def binary(node: Node) -> Meaning:
    options = BINARY[node.op.name][1]
    function = binary_function(node.op.name, node.result.element)
    return elementwise(node, function, cost=0.15 if "formula" in options else 0.5, **options)


@op("arith.mulsi_extended", "arith.mului_extended")
def extended_product(node: Node) -> Meaning:
    """What the canonicalizer makes of a widened product's upper half."""
    upper = signed_high if "mulsi" in node.op.name else as_unsigned(multiply_high)
    halves = elementwise(node, np.multiply), elementwise(node, upper, cost=2)
    return lambda frame, a, b: [half(frame, a, b) for half in halves]


@op("math.absi")
def absolute(node: Node) -> Meaning:
    return elementwise(node, np.abs, rule=bounds.greatest)


_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)


@op("arith.cmpi")
def compare(node: Node) -> Meaning:
    predicate = node.integer("predicate")
    test = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)[predicate]
    read = unsigned if predicate >= 6 else signed
    return elementwise(
        node,
        lambda a, b: test(read(a), read(b)),
        cost=0.1,
        rule=bounds.comparison if predicate < 6 else None,
        formula=(lambda a, b: affine.decide(test, a, b)) if 2 <= predicate < 6 else None,
    )


def select(frame: Frame, condition: Value, a: Value, b: Value) -> Value:
    chosen, doubt = frame.split(condition)
    if doubt is None and chosen.all():
        return a
    if doubt is None and not chosen.any():
        return b
    if doubt is None and chosen.ndim == 1:
        sides = [np.flatnonzero(chosen), np.flatnonzero(~chosen)]
        return merge([take(a, sides[0]), take(b, sides[1])], sides, len(chosen))
    (a, a_mark), (b, b_mark) = frame.split(a), frame.split(b)
    pointers = isinstance(a, Pointer)
    origin = common_origin([a, b]) if pointers else None
    a, b = (dense(side.address if pointers else side) for side in (a, b))
    if not isinstance(a, np.ndarray):
        return select(frame, frame.decided(condition), a, b)
    if chosen.ndim < a.ndim:
        chosen = chosen.reshape((-1,) + (1,) * (a.ndim - 1))
        doubt = None if doubt is None else doubt.reshape((-1,) + (1,) * (a.ndim - 1))
    result = np.where(chosen, a, b)
    either = worst(a_mark, b_mark)
    mark = None
    if either is not None:
        zero = either.dtype.type(0)
        mark = np.where(chosen, *(zero if m is None else m for m in (a_mark, b_mark)))
    if doubt is not None and frame.machine.bounding:
        apart = bounds.total(bounds.distance(a, b), either)
        mark = np.where(doubt > 0, apart, np.float32(0) if mark is None else mark)  # type: ignore[arg-type]
    elif doubt is not None:
        mark = worst(mark, doubt)
    return marked(Pointer(origin, result) if pointers else result, mark)


@op("arith.select")
def selection(node: Node) -> Meaning:
    node.cost = 0 if node.result.handle else 0.8 * node.result.size
    return select
