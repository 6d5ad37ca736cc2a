"""Float arithmetic and the `math` dialect."""

from collections.abc import Callable, Sequence

import numpy as np

from passblame_runner.semantics import bounds, hardware
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.machine import Frame
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops import approximations, special
from passblame_runner.semantics.ops.casts import nan_is_open, open_where
from passblame_runner.semantics.ops.table import elementwise, op
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Value, marked

Function = Callable[..., Array]


def fma(a: Array, b: Array, c: Array) -> Array:
    wide = np.longdouble if a.dtype == np.float64 else np.float64
    return (np.multiply(a, b, dtype=wide) + c).astype(a.dtype)


def _extremum(function: Function) -> bounds.Rule:
    def rule(values: Sequence[Array], errors: bounds.Errors, result: Array) -> Array | None:
        # An operand that is far from being chosen passes on nothing, as in `max(x, 0)` for x < 0.
        if any(error is None for error in errors):
            return bounds.by_trial(function)(values, errors, result)
        return bounds.greatest(values, errors, result)

    return rule


# The function, how many last places it may be off, and its rule for error bounds.
ARITHMETIC: dict[str, tuple[Function, float, bounds.Rule | None]] = {
    "arith.addf": (np.add, 1, bounds.additive),
    "arith.subf": (np.subtract, 1, bounds.additive),
    "arith.mulf": (np.multiply, 1, bounds.product),
    "arith.divf": (np.divide, 2, None),
    "arith.negf": (np.negative, 0, bounds.greatest),
    "arith.maximumf": (np.maximum, 0, _extremum(np.maximum)),
    "arith.minimumf": (np.minimum, 0, _extremum(np.minimum)),
    "arith.maxnumf": (np.fmax, 0, _extremum(np.fmax)),
    "arith.minnumf": (np.fmin, 0, _extremum(np.fmin)),
    "math.absf": (np.abs, 0, bounds.greatest),
    "math.fma": (fma, 1, bounds.product),
    "tt.approx_divf": (np.divide, 2, None),
    "tt.precise_divf": (np.divide, 1, None),
    "tt.precise_sqrt": (np.sqrt, 1, None),
}


def _approximated(node: Node, name: str, exact: Meaning) -> Meaning:
    """The op as a GPU computes it, unless the run is exact."""
    if name not in approximations.FUNCTIONS or node.result.element.name != "f32":
        return exact
    on_gpu = elementwise(node, approximations.FUNCTIONS[name], cost=node.cost / node.result.size)
    return lambda frame, *xs: (on_gpu if frame.machine.approximates() else exact)(frame, *xs)


@op(*ARITHMETIC)
def arithmetic(node: Node) -> Meaning:
    function, ulps, rule = ARITHMETIC[node.op.name]
    accuracy = hardware.DIVISION if rule is None else None
    rule = rule or bounds.by_trial(function)
    exact = elementwise(node, function, ulps=ulps, rule=rule, accuracy=accuracy)
    return _approximated(node, node.op.name, exact)


@op("arith.remf")
def remainder(node: Node) -> Meaning:
    exact = elementwise(node, np.fmod, ulps=1, rule=lambda _, errors, __: special.unbounded(errors))

    def run(frame: Frame, dividend: Value, divisor: Value) -> Value:
        result = exact(frame, dividend, divisor)
        if not frame.machine.on_device:
            return result
        value, mark = frame.split(result)
        error = hardware.remainder_error(frame.split(dividend)[0], frame.split(divisor)[0], value)
        return marked(value, bounds.total(mark, error))

    return run


_ALIASES = {"roundeven": "rint", "powf": "pow"}
_MATH = (
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 "
    "floor log log10 log1p log2 powf round roundeven rsqrt sin sinh sqrt tan tanh trunc"
)


def library_function(node: Node, name: str, fast: bool = False) -> Meaning:
    function = special.FUNCTIONS[name]
    cost = special.COSTS.get(name, 1.5)
    ulps = 0 if name in special.EXACT else 1 if node.result.element.is_narrow else 4
    variant = f"fast_{name}" if fast else name
    accuracy = hardware.accuracy(variant) if ulps else hardware.Accuracy(0)
    rule = bounds.by_trial(function)
    meaning = elementwise(node, function, cost=cost, ulps=ulps, rule=rule, accuracy=accuracy)
    if name not in hardware.LOST_ON_SUBNORMALS:
        return _approximated(node, variant, meaning)
    return lambda frame, *xs: meaning(
        frame, *(open_where(frame, x, hardware.below_normal) for x in xs)
    )


@op(*(f"math.{name}" for name in _MATH.split()))
def mathematics(node: Node) -> Meaning:
    name = node.op.name.removeprefix("math.")
    return _approximated(node, node.op.name, library_function(node, _ALIASES.get(name, name)))


@op("tt.clampf")
def clamp(node: Node) -> Meaning:
    low, high = (np.maximum, np.minimum) if node.integer("propagateNan") else (np.fmax, np.fmin)
    clamped = elementwise(node, lambda x, a, b: high(low(x, a), b), cost=0.6, rule=bounds.greatest)
    # Hopper clamps to [-b, b] with one instruction, which may take NaN to either end.
    return lambda frame, x, a, b: clamped(frame, nan_is_open(frame, x), a, b)


def _unordered(a: Array, b: Array) -> Array:
    return np.isnan(a) | np.isnan(b)


_ORDERED: tuple[Function, ...] = (
    lambda a, b: np.zeros((1,) * a.ndim, bool),
    np.equal,
    np.greater,
    np.greater_equal,
    np.less,
    np.less_equal,
    lambda a, b: (a < b) | (a > b),
    lambda a, b: ~_unordered(a, b),
)


@op("arith.cmpf")
def compare(node: Node) -> Meaning:
    predicate = node.integer("predicate")
    if predicate < 8:
        return elementwise(node, _ORDERED[predicate], rule=bounds.comparison)
    # ueq, ugt, uge, ult, ule, une, uno and true each negate an ordered test.
    opposite = _ORDERED[(6, 5, 4, 3, 2, 1, 7, 0)[predicate - 8]]
    return elementwise(node, lambda a, b: ~opposite(a, b), rule=bounds.comparison)
