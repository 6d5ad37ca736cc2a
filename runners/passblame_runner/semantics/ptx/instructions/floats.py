"""Float arithmetic. An approximate instruction gives the nearest value, within its stated error."""

from collections.abc import Callable

import numpy as np

from passblame_runner.semantics.formats import Array, Format
from passblame_runner.semantics.ptx import rounding
from passblame_runner.semantics.ptx.decoding import Computation, Modifiers, computes
from passblame_runner.semantics.ptx.types import DTYPES, FLOAT_PAIRS, FLOATS, decoded, packed, parts

KINDS = [*FLOATS, *FLOAT_PAIRS]
MODES = ("rn", "rz", "rm", "rp")
_MIXED = ("add", "sub", "fma")  # on sm_100, all sources but the last may be narrower
Function = Callable[..., Array]
_ONE, _ZERO = np.ones((1, 1), np.float32), np.full((1, 1), -0.0, np.float32)


def encoded(values: Array, format: Format) -> Array:
    """Of values that the type holds. A GPU has one NaN for each narrow type."""
    if not format.is_narrow:
        return values
    bits = (
        values.astype(np.float16).view(np.uint16) if format.name == "f16" else format.encode(values)
    )
    nan = np.isnan(values)
    return np.where(nan, bits.dtype.type(2 ** (format.bits - 1) - 1), bits) if nan.any() else bits


def flush(values: Array, format: Format) -> Array:
    if format.name == "f16":
        return np.asarray(values * (np.abs(values) >= 2.0**-14))
    return rounding.flushed(values)


def limiter(modifiers: Modifiers) -> Function | None:
    if modifiers.has("sat"):
        return lambda values: np.fmin(np.fmax(values, 0), 1) + 0
    return (lambda values: np.maximum(values, 0) + 0) if modifiers.has("relu") else None


def _float(modifiers: Modifiers, count: int, make: Callable[[Format], Function]) -> Computation:
    """`make` gives a function of numbers, whose result the type holds."""
    kind = modifiers.one(*KINDS)
    single = kind.removesuffix("x2")
    format = FLOATS[single]
    function, flushes, limit = make(format), modifiers.has("ftz"), limiter(modifiers)
    if kind == "f32" and modifiers.name in _MIXED and (narrow := modifiers.has("f16", "bf16")):

        def mixed(*sources: Array) -> Array:
            result = function(*(decoded(each, narrow) for each in sources[:-1]), sources[-1])
            return limit(result) if limit else result

        return Computation(mixed, [kind], [narrow] * (count - 1) + [kind])
    if kind in ("f32", "f64") and not flushes and not limit:
        return Computation(function, [kind], [kind] * count)

    def compute(*sources: Array) -> Array:
        given = sources if kind == single else [parts(each, DTYPES[single]) for each in sources]
        values = [decoded(each, single) for each in given]
        if flushes:
            result = flush(function(*(flush(each, format) for each in values)), format)
        else:
            result = function(*values)
        bits = encoded(limit(result) if limit else result, format)
        return bits if kind == single else packed(bits)

    return Computation(compute, [kind], [kind] * count)


def _rounding(function: Function, format: Format) -> Function:
    """Rounding twice does no harm to a sum or a product, since float32 has over twice the bits."""
    return (lambda *values: format.round(function(*values))) if format.is_narrow else function


@computes("add sub mul", KINDS)
def arithmetic(modifiers: Modifiers, count: int) -> Computation:
    name, mode = modifiers.name, (modifiers.has(*MODES) or "rn")[1]

    def make(format: Format) -> Function:
        if mode == "n":
            return _rounding({"add": np.add, "sub": np.subtract, "mul": np.multiply}[name], format)
        if name == "mul":
            return lambda a, b: rounding.fused(a, b, _ZERO, format, mode)
        return lambda a, b: rounding.fused(b, _ONE if name == "add" else -_ONE, a, format, mode)

    return _float(modifiers, 2, make)


@computes("fma mad", KINDS)
def multiply_and_add(modifiers: Modifiers, count: int) -> Computation:
    mode = modifiers.one(*MODES)[1]
    return _float(modifiers, 3, lambda form: lambda a, b, c: rounding.fused(a, b, c, form, mode))


def _divide(a: Array, b: Array, format: Format, mode: str) -> Array:
    if mode == "n":
        return np.asarray(a / b)
    if format.bits == 32:
        return rounding.rounded(a.astype(np.float64) / b, format, mode)
    return rounding.directed(a / b, rounding.remainder(-(a / b), b, a) * np.sign(b), mode)


def _root(a: Array, format: Format, mode: str) -> Array:
    if mode == "n":
        return np.sqrt(a)
    if format.bits == 32:
        return rounding.rounded(np.sqrt(a, dtype=np.float64), format, mode)
    return rounding.directed(np.sqrt(a), rounding.remainder(-np.sqrt(a), np.sqrt(a), a), mode)


@computes("div", ["f32", "f64"])
def divide(modifiers: Modifiers, count: int) -> Computation:
    mode = modifiers.one("approx", "full", *MODES)

    def by_reciprocal(a: Array, b: Array) -> Array:
        huge, tiny = np.abs(b) > 2.0**126, np.abs(b) < 2.0**-126
        if mode == "approx":
            return np.where(tiny, a / b, a * ((1 / b) * ~huge))
        return np.where(huge | tiny, a / b, a * (1 / b))

    if mode not in MODES:
        return _float(modifiers, 2, lambda _: by_reciprocal)
    return _float(modifiers, 2, lambda format: lambda a, b: _divide(a, b, format, mode[1]))


_APPROXIMATE: dict[str, Function] = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}


@computes(" ".join(_APPROXIMATE), KINDS)
def function_of_one(modifiers: Modifiers, count: int) -> Computation:
    name, function = modifiers.name, _APPROXIMATE[modifiers.name]
    mode = modifiers.one("approx", *(MODES if name in ("rcp", "sqrt") else ()))
    coarse = "ftz" in modifiers.left  # for float64, only the upper word is then computed

    def upper(x: Array) -> Array:
        return (x.view(np.uint64) & np.uint64(0xFFFFFFFF << 32)).view(np.float64)

    def make(format: Format) -> Function:
        if mode != "approx":
            if name == "sqrt":
                return lambda x: _root(x, format, mode[1])
            return lambda x: _divide(np.ones_like(x), x, format, mode[1])
        if format.bits == 64 and coarse:
            return lambda x: upper(function(upper(x)))
        return lambda x: rounding.rounded(function(x.astype(np.float64)), format)

    return _float(modifiers, 1, make)


@computes("abs neg copysign", KINDS)
def sign(modifiers: Modifiers, count: int) -> Computation:
    if modifiers.name == "copysign":
        return _float(modifiers, 2, lambda _: lambda a, b: np.copysign(b, a))
    return _float(modifiers, 1, lambda _: np.abs if modifiers.name == "abs" else np.negative)


@computes("min max", KINDS)
def extremum(modifiers: Modifiers, count: int) -> Computation:
    keeps_nan, least = modifiers.has("NaN"), modifiers.name == "min"
    signed, sizes = modifiers.has("xorsign"), modifiers.has("abs")

    def pick(a: Array, b: Array) -> Array:
        # numpy's own order neither the two zeros nor every NaN.
        first = (a < b if least else a > b) | (a == b) & (np.signbit(a) == least)
        return np.where(first | np.isnan(a if keeps_nan else b), a, b)

    def compute(*values: Array) -> Array:
        first, *rest = map(np.abs, values) if sizes else values
        for each in rest:
            first = pick(first, each)
        if signed:
            return np.where(np.signbit(values[0]) != np.signbit(values[1]), -first, first)
        return first

    return _float(modifiers, 3 if count == 3 and not signed else 2, lambda _: compute)
