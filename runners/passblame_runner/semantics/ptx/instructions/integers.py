"""Integer arithmetic."""

from collections.abc import Callable

import numpy as np

from passblame_runner.semantics.formats import Array, unsigned
from passblame_runner.semantics.ops.integers import multiply_high, signed_high
from passblame_runner.semantics.ptx.decoding import Computation, Modifiers, computes
from passblame_runner.semantics.ptx.types import DTYPES, INTEGERS, bits_of, packed, parts

KINDS = [kind for kind in INTEGERS if bits_of(kind) > 8]
PAIRS = ["s16x2", "u16x2"]
Function = Callable[..., Array]


def clipped(values: Array, kind: str) -> Array:
    own, to = np.iinfo(values.dtype), np.iinfo(DTYPES[kind])
    limits = (values.dtype.type(n) for n in (max(own.min, to.min), min(own.max, to.max)))
    return np.asarray(np.clip(values, *limits), DTYPES[kind])


def _twice(kind: str) -> str:
    return f"{kind[0]}{2 * bits_of(kind)}"


def _in_pairs(function: Function, kind: str) -> Function:
    if kind not in PAIRS:
        return function
    return lambda *both: packed(function(*(parts(each, DTYPES[kind[:3]]) for each in both)))


def _with_carry(modifiers: Modifiers, plain: Computation, subtracts: bool) -> Computation:
    """`plain` gives the first term from all sources but the last, which is the second term."""
    takes, gives = modifiers.name.endswith("c"), bool(modifiers.has("cc"))

    def compute(*sources: Array) -> Array | tuple[Array, Array]:
        *given, carry = sources if takes else (*sources, np.zeros((1, 1), bool))
        a, b = unsigned(np.asarray(plain.function(*given[:-1]))), unsigned(given[-1])
        result = a - b - carry if subtracts else a + b + carry
        passed = (a < b) | (a == b) & carry if subtracts else (result < a) | (result == a) & carry
        return (result, passed) if gives else result

    kinds = [*plain.sources, *plain.results] + ["carry"] * takes
    return Computation(compute, [*plain.results] + ["carry"] * gives, kinds)


@computes("add sub addc subc", KINDS + PAIRS)
def add(modifiers: Modifiers, count: int) -> Computation:
    kind, subtracts = modifiers.one(*KINDS, *PAIRS), modifiers.name.startswith("sub")
    function: Function = np.subtract if subtracts else np.add
    if kind in KINDS and (modifiers.name.endswith("c") or "cc" in modifiers.left):
        return _with_carry(modifiers, Computation(np.asarray, [kind], [kind]), subtracts)
    if kind == "s32" and modifiers.has("sat"):
        return Computation(
            lambda a, b: clipped(function(a.astype(np.int64), b), kind), [kind], [kind] * 2
        )
    return Computation(_in_pairs(function, kind), [kind], [kind] * 2)


def _product(modifiers: Modifiers) -> Computation:
    kind, part = modifiers.one(*KINDS), modifiers.one("lo", "hi", "wide")
    bits, dtype, kinds = bits_of(kind), DTYPES[kind], [kind] * 2
    if modifiers.name.endswith("24"):
        if bits != 32 or part == "wide":
            modifiers.refuse()
        shift = 16 * (part == "hi")
        return Computation(
            lambda a, b: ((a << 8 >> 8).astype(np.int64) * (b << 8 >> 8) >> shift).astype(dtype),
            [kind],
            kinds,
        )
    if part == "lo":
        return Computation(np.multiply, [kind], kinds)
    if bits == 64:
        high = signed_high if dtype.kind == "i" else multiply_high
        return Computation(high, [kind], kinds) if part == "hi" else modifiers.refuse()
    wide = DTYPES[_twice(kind)]
    if part == "wide":
        return Computation(lambda a, b: np.multiply(a, b, dtype=wide), [_twice(kind)], kinds)
    return Computation(
        lambda a, b: (np.multiply(a, b, dtype=wide) >> bits).astype(dtype), [kind], kinds
    )


@computes("mul mul24", KINDS)
def multiply(modifiers: Modifiers, count: int) -> Computation:
    return _product(modifiers)


@computes("mad madc mad24", KINDS)
def multiply_and_add(modifiers: Modifiers, count: int) -> Computation:
    product = _product(modifiers)
    if modifiers.name == "madc" or "cc" in modifiers.left:
        return _with_carry(modifiers, product, subtracts=False)
    function, kinds = product.function, [*product.sources, *product.results]
    return Computation(lambda a, b, c: function(a, b) + c, product.results, kinds)


def _quotient(a: Array, b: Array) -> Array:
    size = (unsigned(np.abs(a)) // unsigned(np.abs(b))).view(a.dtype)
    return np.where(b == 0, ~np.zeros_like(b), np.where((a < 0) != (b < 0), -size, size))


def _remainder(a: Array, b: Array) -> Array:
    return np.where(b == 0, ~np.zeros_like(b), a - _quotient(a, b) * b)


_PLAIN: dict[str, tuple[Function, int]] = {
    "div": (_quotient, 2),
    "rem": (_remainder, 2),
    "abs": (np.abs, 1),
    "neg": (np.negative, 1),
    "sad": (lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, 3),
}


@computes(" ".join(_PLAIN), KINDS)
def plain(modifiers: Modifiers, count: int) -> Computation:
    kind, (function, sources) = modifiers.one(*KINDS), _PLAIN[modifiers.name]
    return Computation(function, [kind], [kind] * sources)


@computes("min max", KINDS + PAIRS)
def extremum(modifiers: Modifiers, count: int) -> Computation:
    kind = modifiers.one(*KINDS, *PAIRS)
    pick: Function = np.minimum if modifiers.name == "min" else np.maximum
    function = (lambda a, b: np.maximum(pick(a, b), 0)) if modifiers.has("relu") else pick
    return Computation(_in_pairs(function, kind), [kind], [kind] * 2)


@computes("dp4a dp2a", ("u32", "s32"))
def dot_product(modifiers: Modifiers, count: int) -> Computation:
    half = modifiers.one("lo", "hi") if modifiers.name == "dp2a" else None
    first, second = (modifiers.one("u32", "s32")[0] for _ in range(2))
    used = {None: slice(4), "lo": slice(2), "hi": slice(2, 4)}[half]

    def compute(a: Array, b: Array, c: Array) -> Array:
        left = parts(a, DTYPES[f"{first}{16 if half else 8}"]).astype(np.int64)
        products = left * parts(b, DTYPES[f"{second}8"])[..., used]
        return np.asarray(products.sum(-1).astype(np.uint32) + c)

    return Computation(compute, ["u32"], ["u32"] * 3)
