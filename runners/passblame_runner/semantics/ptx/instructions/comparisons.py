"""Tests, and choices by their outcome."""

from collections.abc import Callable

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ptx.decoding import Computation, Modifiers, computes
from passblame_runner.semantics.ptx.instructions.floats import flush
from passblame_runner.semantics.ptx.types import (
    BITS,
    DTYPES,
    FLOATS,
    INTEGERS,
    decoded,
    packed,
    parts,
    raw,
)

Function = Callable[..., Array]
_PAIRS = ("f16x2", "bf16x2")
_KINDS = [*BITS, *INTEGERS, *FLOATS, *_PAIRS]
_ORDERED: dict[str, Function] = {
    "eq": np.equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_OF_INTEGERS: dict[str, Function] = _ORDERED | {"ne": np.not_equal}
_OF_UNSIGNED: dict[str, Function] = {
    "lo": np.less,
    "ls": np.less_equal,
    "hi": np.greater,
    "hs": np.greater_equal,
}
_OF_FLOATS: dict[str, Function] = _ORDERED | {
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_COMBINED: dict[str, Function] = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}
_CLASSES: dict[str, Function] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda x: ~np.isnan(x),
    "notanumber": np.isnan,
    "normal": lambda x: np.isfinite(x) & ((np.abs(x) >= np.finfo(x.dtype).tiny) | (x == 0)),
    "subnormal": lambda x: (np.abs(x) < np.finfo(x.dtype).tiny) & (x != 0),
}


def _test(modifiers: Modifiers, kind: str) -> Function:
    """Of a pair type, it gives both outcomes along a last axis."""
    single = kind.removesuffix("x2")
    if single not in FLOATS:
        tests = _OF_INTEGERS | (_OF_UNSIGNED if kind[0] == "u" else {})
        return tests[modifiers.one(*tests)]
    test, flushes = _OF_FLOATS[modifiers.one(*_OF_FLOATS)], modifiers.has("ftz")
    if kind in ("f32", "f64") and not flushes:
        return test

    def number(bits: Array) -> Array:
        values = decoded(bits if kind == single else parts(bits, DTYPES[single]), single)
        return flush(values, FLOATS[single]) if flushes else values

    return lambda a, b: test(number(a), number(b))


@computes("setp", _KINDS)
def set_predicates(modifiers: Modifiers, count: int) -> Computation:
    kind = modifiers.one(*_KINDS)
    test, combine = _test(modifiers, kind), _COMBINED.get(modifiers.has(*_COMBINED) or "")

    def compute(a: Array, b: Array, *other: Array) -> list[Array]:
        found = test(a, b)
        both = [found[..., 0], found[..., 1]] if kind in _PAIRS else [found, ~found]
        return [combine(each, *other) for each in both] if combine else both

    return Computation(compute, ["pred"] * 2, [kind, kind] + ["pred"] * bool(combine))


@computes("set", _KINDS)
def set_value(modifiers: Modifiers, count: int) -> Computation:
    result, kind = modifiers.one(*_KINDS), modifiers.one(*_KINDS)
    test, combine = _test(modifiers, kind), _COMBINED.get(modifiers.has(*_COMBINED) or "")
    bits = 16 if kind in _PAIRS else 8 * DTYPES[result].itemsize
    format = FLOATS.get(result.removesuffix("x2"))
    true = format.encode(np.ones(1, format.dtype)) if format else ~np.zeros(1, raw(bits))

    def compute(a: Array, b: Array, *other: Array) -> Array:
        found = test(a, b)
        if combine:
            found = combine(found, other[0][..., None] if kind in _PAIRS else other[0])
        return packed(found * true) if kind in _PAIRS else np.asarray(found * true)

    return Computation(compute, [result], [kind, kind] + ["pred"] * bool(combine))


@computes("testp", ["f32", "f64"])
def classify(modifiers: Modifiers, count: int) -> Computation:
    return Computation(_CLASSES[modifiers.one(*_CLASSES)], ["pred"], [modifiers.one("f32", "f64")])


@computes("selp", _KINDS)
def select(modifiers: Modifiers, count: int) -> Computation:
    kind = modifiers.one(*_KINDS)
    return Computation(lambda a, b, first: np.where(first, a, b), [kind], [kind, kind, "pred"])


@computes("slct", ["s32", "f32"])
def select_by_sign(modifiers: Modifiers, count: int) -> Computation:
    kind, sign = modifiers.one(*_KINDS), modifiers.one("s32", "f32")
    return Computation(lambda a, b, c: np.where(c >= 0, a, b), [kind], [kind, kind, sign])
