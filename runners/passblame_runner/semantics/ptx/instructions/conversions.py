"""`cvt`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from passblame_runner.semantics.formats import Array, power_of_two, to_tf32
from passblame_runner.semantics.ptx import rounding
from passblame_runner.semantics.ptx.decoding import Computation, Modifiers, computes
from passblame_runner.semantics.ptx.instructions.floats import MODES, encoded, limiter
from passblame_runner.semantics.ptx.instructions.integers import clipped
from passblame_runner.semantics.ptx.types import (
    DTYPES,
    FLOATS,
    INTEGERS,
    SMALL_FLOATS,
    bits_of,
    decoded,
    raw,
)

_PAIRS = ["f16x2", "bf16x2", *(f"{name}x2" for name in (*SMALL_FLOATS, "ue8m0"))]
_KINDS = [*INTEGERS, *FLOATS, *_PAIRS, "tf32"]
_TO_WHOLE = [f"{mode}i" for mode in MODES]
Function = Callable[..., Array]


@computes("cvt", [*_KINDS, "b32"])
def convert(modifiers: Modifiers, count: int) -> Computation:
    to, source = modifiers.one(*_KINDS), modifiers.one(*_KINDS)
    if modifiers.has("pack"):
        return _packed(modifiers, to) if source == "s32" else modifiers.refuse()
    if to in _PAIRS:
        return _pairs(modifiers, to, source)
    function: Function
    if source in _PAIRS or source == "tf32":
        modifiers.refuse()
    elif to == "tf32":
        mode = modifiers.one("rna", "rn", "rz") if source == "f32" else modifiers.refuse()
        function = partial(to_tf32, mode=mode)
    elif to not in INTEGERS:
        function = _to_float(modifiers, to, source)
    elif source not in INTEGERS:
        function = _to_integer(modifiers, to, source)
    elif modifiers.has("sat"):
        return Computation(lambda a: clipped(a, to), [to], [source], wider=True)
    else:
        return Computation(lambda a: a.astype(DTYPES[to]), [to], [source], wider=True)
    return Computation(function, [to], [source], wider=True)


def _reader(source: str, flushes: object) -> Function:
    if source == "ue8m0":
        return power_of_two
    if source in INTEGERS:
        exact = {64: np.longdouble, 32: np.float64}.get(bits_of(source), np.float32)
        return lambda a: a.astype(exact)
    return rounding.flushed if flushes and source == "f32" else lambda a: decoded(a, source)


def _to_integer(modifiers: Modifiers, to: str, source: str) -> Function:
    whole, read = (
        rounding.WHOLE[modifiers.one(*_TO_WHOLE)[1]],
        _reader(source, modifiers.has("ftz")),
    )
    modifiers.has("sat")  # it always does
    dtype, limits = DTYPES[to], np.iinfo(DTYPES[to])
    top_bit = np.array(1 << limits.bits - 1, raw(limits.bits)).view(dtype)
    for_nan = top_bit if source == "f64" or limits.bits == 64 else dtype.type(0)

    def compute(a: Array) -> Array:
        value = whole(read(a))
        result = np.maximum(value, float(limits.min)).astype(dtype)
        result = np.where(value >= float(limits.max + 1), dtype.type(limits.max), result)
        return np.where(np.isnan(value), for_nan, result)

    return compute


def _to_float(modifiers: Modifiers, to: str, source: str) -> Function:
    format, flushes = FLOATS.get(to) or SMALL_FLOATS[to], modifiers.has("ftz")
    whole = modifiers.has(*_TO_WHOLE) if source == to else None
    mode, limit = (modifiers.has(*MODES) or "rn")[1], limiter(modifiers)
    read, finite = _reader(source, flushes), modifiers.has("satfinite")
    if format.bits < 16 and not finite:
        modifiers.refuse()

    def compute(a: Array) -> Array:
        value = rounding.WHOLE[whole[1]](read(a)) if whole else read(a)
        value = rounding.rounded(value, format, mode)
        if finite:
            value = np.clip(value, -format.largest, format.largest)
        if flushes and to == "f32":
            value = rounding.flushed(value)
        return encoded(limit(value) if limit else value, format)

    return compute


def _to_scale(modifiers: Modifiers, source: str) -> Function:
    upwards, finite = modifiers.one("rp", "rz") == "rp", modifiers.has("satfinite")

    def compute(a: Array) -> Array:
        size = np.abs(decoded(a, source))
        codes = size.view(np.uint32) >> 23
        codes += upwards & (size > power_of_two(codes))
        return np.where(np.isnan(size), 255, np.minimum(codes, 254 if finite else 255)).astype(
            np.uint8
        )

    return compute


def _packed(modifiers: Modifiers, to: str) -> Computation:
    modifiers.one("sat")
    bits = bits_of(to) if to in ("u8", "s8", "u16", "s16") else modifiers.refuse()
    if bits == 8:
        modifiers.one("b32")

    def compute(high: Array, low: Array, *rest: Array) -> Array:
        a, b = (clipped(each, to).view(raw(bits)).astype(np.uint32) for each in (high, low))
        return np.asarray(a << bits | b | (rest[0] << 16 if rest else 0))

    return Computation(compute, ["b32"], ["s32", "s32"] + ["b32"] * (bits == 8))


def _pairs(modifiers: Modifiers, to: str, source: str) -> Computation:
    if source != "f32" and source not in _PAIRS:
        modifiers.refuse()
    single, half = source.removesuffix("x2"), bits_of(to) // 2
    one = _to_scale(modifiers, single) if to == "ue8m0x2" else _to_float(modifiers, to[:-2], single)

    def both(high: Array, low: Array) -> Array:
        return np.asarray(one(high).astype(DTYPES[to]) << half | one(low))

    if source == "f32":
        return Computation(both, [to], [source] * 2, wider=True)
    bits = bits_of(source) // 2
    part = raw(max(bits, 8))
    return Computation(
        lambda a: both((a >> bits).astype(part), (a & (1 << bits) - 1).astype(part)),
        [to],
        [source],
        wider=True,
    )
