"""PTX instructions that only compute, as functions of 64-bit registers."""

import operator
from collections.abc import Callable

import numpy as np

from passblame_runner.semantics.formats import FORMATS, Array, Format
from passblame_runner.semantics.ops.floats import fma
from passblame_runner.semantics.ops.libdevice import permute_bytes

Function = Callable[..., Array]

_FLOATS = {name: FORMATS[name] for name in ("f16", "bf16", "f32", "f64")}
_FLOATS |= {"e4m3": FORMATS["f8E4M3FN"], "e5m2": FORMATS["f8E5M2"]}
_INTEGERS = {f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)} | {"pred": 8}
_TESTS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_FLOAT_FUNCTIONS: dict[str, Function] = {
    "abs": np.abs,
    "add": np.add,
    "cos": np.cos,
    "div": np.divide,
    "ex2": np.exp2,
    "fma": fma,
    "lg2": np.log2,
    "max": np.fmax,
    "min": np.fmin,
    "mul": np.multiply,
    "neg": np.negative,
    "rcp": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "sqrt": np.sqrt,
    "sub": np.subtract,
    "tanh": np.tanh,
}
_INTEGER_FUNCTIONS: dict[str, Function] = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "mad.lo": lambda a, b, c: a * b + c,
    "max": np.maximum,
    "min": np.minimum,
    "mul.lo": np.multiply,
    "neg": np.negative,
    "or": np.bitwise_or,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
}


def _lookup(a: Array, b: Array, c: Array, table: Array) -> Array:
    result = np.zeros(1, np.uint64)
    for row in range(8):
        if int(table[0]) >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (
                c if row & 1 else ~c
            )
    return result


def _select(a: Array, b: Array, chosen: Array) -> Array:
    return np.where(chosen & 1, a, b)


def _funnel(low: Array, high: Array, by: Array) -> Array:
    return (high << 32 | low & 0xFFFFFFFF) << (by & 31) >> 32


_WHOLE: dict[str, Function] = {
    # To TF32's 10 bits, ties away from zero.
    "cvt.rna.tf32.f32": lambda a: (
        np.where(a & 0x7F800000 == 0x7F800000, a, a + 0x1000) & 0xFFFFE000
    ),
    "lop3.b32": _lookup,
    "not.b32": np.invert,
    "prmt.b32": lambda *rs: permute_bytes(*(r.astype(np.uint32) for r in rs)).astype(np.uint64),
    "shf.l.wrap.b32": _funnel,
}


def _read(register: Array, kind: str) -> Array:
    if kind in _FLOATS:
        return _FLOATS[kind].decode(register.astype(_FLOATS[kind].raw))
    return register.astype(f"{'i' if kind[0] == 's' else 'u'}{_INTEGERS[kind] // 8}")


def _write(value: Array, format: Format) -> Array:
    return format.encode(format.round(value)).astype(np.uint64)


def _convert(modifiers: list[str], to: str, source: str) -> Function | None:
    if to in _INTEGERS and source in _INTEGERS and not modifiers:
        return lambda a: _read(a, source).astype(np.uint64)
    format, single = _FLOATS.get(to.removesuffix("x2")), source.removesuffix("x2")
    if format is None or not set(modifiers) <= {"rn", "satfinite" if format.bits == 8 else "rn"}:
        return None
    if single not in _FLOATS and single not in _INTEGERS:
        return None

    def one(register: Array) -> Array:
        return _write(_read(register, single).astype(np.float64), format)

    if not to.endswith("x2"):
        return one
    if source == single:
        return lambda high, low: one(high) << format.bits | one(low)
    return lambda both: one(both >> _FLOATS[single].bits) << format.bits | one(both)


def _float_function(name: str, modifiers: list[str], kind: str) -> Function | None:
    format, function = _FLOATS[kind.removesuffix("x2")], _FLOAT_FUNCTIONS.get(name)
    if function is None or not set(modifiers) <= {"approx", "ftz", "full", "rn"}:
        return None

    def one(*registers: Array) -> Array:
        return _write(function(*(format.decode(r.astype(format.raw)) for r in registers)), format)

    if not kind.endswith("x2"):
        return one
    return lambda *rs: one(*(r >> format.bits for r in rs)) << format.bits | one(*rs)


def instruction(opcode: str) -> tuple[Function, int] | None:
    """What an opcode such as `add.u32` computes, and the width of its type."""
    if opcode in _WHOLE:
        return _WHOLE[opcode], 32
    if "." not in opcode:
        return None
    name, *modifiers, kind = opcode.split(".")
    single = kind.removesuffix("x2")
    if kind not in _INTEGERS and single not in _FLOATS:
        return None
    bits = _INTEGERS.get(kind) or _FLOATS[single].bits * (1 + (single != kind))
    function: Function | None
    if name == "mov":
        function = np.asarray
    elif name == "selp":
        function = _select
    elif name == "setp" and single == kind and len(modifiers) == 1 and modifiers[0] in _TESTS:
        test = _TESTS[modifiers[0]]
        function = lambda a, b: test(_read(a, kind), _read(b, kind)).astype(np.uint64)  # noqa: E731
    elif name == "cvt" and modifiers:
        function = _convert(modifiers[:-1], modifiers[-1], kind)
    elif kind not in _INTEGERS:
        function = _float_function(name, modifiers, kind)
    elif integer := _INTEGER_FUNCTIONS.get(".".join([name, *modifiers])):
        function = lambda *rs: integer(*(_read(r, kind) for r in rs)).astype(np.uint64)  # noqa: E731
    else:
        function = None
    return None if function is None else (function, bits)
