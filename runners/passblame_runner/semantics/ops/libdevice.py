"""`tt.extern_elementwise`: NVIDIA's libdevice, by the names of its functions."""

import re
from collections.abc import Callable

import numpy as np

from passblame_runner.semantics import bounds, hardware
from passblame_runner.semantics.formats import Array, Format, unsigned
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops import special
from passblame_runner.semantics.ops.casts import saturated
from passblame_runner.semantics.ops.floats import fma, library_function
from passblame_runner.semantics.ops.integers import as_unsigned, multiply_high, signed_high
from passblame_runner.semantics.ops.table import elementwise, op, unsupported
from passblame_runner.semantics.ptx.instructions import bits
from passblame_runner.semantics.regions import Meaning

Function = Callable[..., Array]

_ROUNDED = re.compile(r"[fd]?(add|sub|mul|div|rcp|sqrt|rsqrt|fma)f?_r([nzud])")
_CONVERSION = re.compile(r"(u?)(?:int|ll|float|double)2(u?)(?:int|ll|float|double)_r([nzud])")
_BASIC: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": lambda x: 1 / x,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "fma": lambda a, b, c: a * b + c,
}
_TO_WHOLE: dict[str, Function] = {"n": np.rint, "z": np.trunc, "u": np.ceil, "d": np.floor}


def _directed(exact: Array, format: Format, mode: str) -> Array:
    near = exact.astype(format.dtype)
    if mode == "n":
        return near
    down = exact >= 0 if mode == "z" else np.full((1,) * exact.ndim, mode == "d")
    wrong = np.where(down, near > exact, near < exact)
    return np.where(
        wrong, np.nextafter(near, np.where(down, -np.inf, np.inf).astype(near.dtype)), near
    )


def _wide(a: Array) -> Array:
    return a.astype(np.int64)


def _ilogb(x: Array) -> Array:
    odd = np.where(np.isinf(x), 2**31 - 1, -(2**31))
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, odd)


def _named(names: str, function: Function) -> dict[str, Function]:
    return dict.fromkeys(names.split(), function)


# Their results are converted to the op's integer type.
_INTEGER: dict[str, Function] = {
    **_named("abs llabs", np.abs),
    **_named("brev brevll", bits.reversed_bits),
    **_named("clz clzll", bits.leading_zeros),
    **_named("ffs ffsll", lambda a: bits.first_set(bits.each_bit(a), -1) + 1),
    **_named("popc popcll", lambda a: bits.each_bit(a).sum(-1)),
    **_named("mulhi mul64hi", signed_high),
    **_named("umulhi umul64hi", as_unsigned(multiply_high)),
    **_named("ilogb ilogbf", _ilogb),
    **_named("isnanf isnand", np.isnan),
    **_named("isinff isinfd", np.isinf),
    **_named("finitef isfinited", np.isfinite),
    **_named("signbitf signbitd", np.signbit),
    "byte_perm": lambda a, b, selector: bits.permute_bytes(a, b, selector & 0x7777),
    "double2hiint": lambda x: x.view(np.int64) >> 32,
    "double2loint": lambda x: x.view(np.int64),
    "hadd": lambda a, b: _wide(a) + b >> 1,
    "rhadd": lambda a, b: _wide(a) + b + 1 >> 1,
    "uhadd": lambda a, b: _wide(unsigned(a)) + unsigned(b) >> 1,
    "urhadd": lambda a, b: _wide(unsigned(a)) + unsigned(b) + 1 >> 1,
    "mul24": lambda a, b: (a << 8 >> 8) * (b << 8 >> 8),
    "umul24": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
    "sad": lambda a, b, c: np.abs(_wide(a) - b) + c,
    "usad": lambda a, b, c: np.abs(_wide(unsigned(a)) - unsigned(b)) + c,
}


def _other_function(name: str, format: Format) -> Function | None:
    if name in ("fma", "fmaf"):
        return fma
    if name == "hiloint2double":
        return lambda high, low: (_wide(high) << 32 | unsigned(low)).view(np.float64)
    if "_as_" in name:
        return lambda a: a.view(format.dtype)
    if name.startswith(("llrint", "llround")):
        whole = np.rint if "rint" in name else special.round_half_away
        return lambda x: np.where(
            np.isnan(x), np.int64(-(2**63)), saturated(whole(x), format, True)
        )
    if found := _ROUNDED.fullmatch(name):
        basic, mode = _BASIC[found[1]], found[2]
        wide = np.longdouble if format.bits == 64 else np.float64
        if mode == "n" and format.bits == 64 and found[1] != "fma":
            return basic
        return lambda *xs: _directed(basic(*(x.astype(wide) for x in xs)), format, mode)
    if found := _CONVERSION.fullmatch(name):
        from_unsigned, to_unsigned, mode = found.groups()
        if not format.is_float:
            return lambda x: saturated(_TO_WHOLE[mode](x), format, not to_unsigned)
        read = unsigned if from_unsigned else np.asarray
        return lambda a: _directed(read(a).astype(np.longdouble), format, mode)
    return None


@op("tt.extern_elementwise")
def external(node: Node) -> Meaning:
    symbol, format = node.string("symbol"), node.result.element
    if not symbol.startswith("__nv_"):
        unsupported(symbol)
    name = symbol.removeprefix("__nv_").removeprefix("fast_")
    for known in (name, name.removesuffix("f")):
        if known in special.FUNCTIONS:
            return library_function(node, known, fast="fast_" in symbol)
    if name in _INTEGER:
        integer = _INTEGER[name]

        def convert(*operands: Array) -> Array:
            return integer(*operands).astype(format.dtype)

        if not node.operands[0].element.is_float:
            return elementwise(node, convert, cost=5)
        exact = hardware.Accuracy(0)  # but for subnormal operands, which are flushed
        return elementwise(node, convert, cost=5, rule=bounds.by_trial(convert), accuracy=exact)
    function = _other_function(name, format) or unsupported(symbol)
    ulps = 2 if format.is_float and "_as_" not in name else 0
    rule = bounds.by_trial(function)
    accuracy = None if "_as_" in name else hardware.DIVISION
    return elementwise(node, function, cost=3, ulps=ulps, rule=rule, accuracy=accuracy)
