"""Logic, shifts, and fields of bits."""

from collections.abc import Callable

import numpy as np

from passblame_runner.semantics.formats import Array, unsigned
from passblame_runner.semantics.ptx.decoding import Computation, Modifiers, computes
from passblame_runner.semantics.ptx.types import BITS, DTYPES, INTEGERS, bits_of, packed, parts

WORDS = BITS[1:]
_WHOLE = [kind for kind in BITS + INTEGERS if bits_of(kind) >= 32]
_LOGIC: dict[str, tuple[Callable[..., Array], int]] = {
    "and": (np.bitwise_and, 2),
    "or": (np.bitwise_or, 2),
    "xor": (np.bitwise_xor, 2),
    "not": (np.invert, 1),
    "cnot": (lambda a: (a == 0).astype(a.dtype), 1),
}
# The selectors that a mode of `prmt` stands for, by the two low bits of its last operand.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}
_NIBBLES = np.arange(0, 16, 4, dtype=np.uint32)


@computes(" ".join(_LOGIC), [*WORDS, "pred"])
def logic(modifiers: Modifiers, count: int) -> Computation:
    kind, (function, sources) = modifiers.one(*WORDS, "pred"), _LOGIC[modifiers.name]
    return Computation(function, [kind], [kind] * sources)


@computes("lop3", ["b32"])
def look_up(modifiers: Modifiers, count: int) -> Computation:
    def compute(a: Array, b: Array, c: Array, table: Array) -> Array:
        result = np.zeros((1, 1), np.uint32)
        for row in range(8):
            if int(table[0, 0]) >> row & 1:
                result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (
                    c if row & 1 else ~c
                )
        return result

    return Computation(compute, [modifiers.one("b32")], ["b32"] * 4)


@computes("shl shr", WORDS + INTEGERS)
def shift(modifiers: Modifiers, count: int) -> Computation:
    """numpy too shifts everything out when asked for the width or more."""
    kind = modifiers.one(*WORDS, *INTEGERS)
    function = np.left_shift if modifiers.name == "shl" else np.right_shift
    if (dtype := DTYPES[kind]) == np.uint32:
        return Computation(function, [kind], [kind, "u32"])
    return Computation(
        lambda a, by: function(a, np.minimum(by, 64).astype(dtype)), [kind], [kind, "u32"]
    )


def _joined(low: Array, high: Array) -> Array:
    return np.asarray(high.astype(np.uint64) << np.uint64(32) | low)


@computes("shf", ["b32"])
def funnel_shift(modifiers: Modifiers, count: int) -> Computation:
    left, wraps = modifiers.one("l", "r") == "l", modifiers.one("wrap", "clamp") == "wrap"

    def compute(low: Array, high: Array, by: Array) -> Array:
        by = by & 31 if wraps else np.minimum(by, 32)
        return (_joined(low, high) >> (32 - by if left else by)).astype(np.uint32)

    return Computation(compute, [modifiers.one("b32")], ["b32"] * 3)


def permute_bytes(a: Array, b: Array, selector: Array) -> Array:
    """Four nibbles each pick one of eight bytes, or with their top bit its sign."""
    nibbles = unsigned(selector)[..., None] >> _NIBBLES
    both = _joined(unsigned(a), unsigned(b))[..., None]
    picked = (both >> (nibbles & 7) * 8).astype(np.int8)
    return packed(picked >> (nibbles & 8).astype(np.int8))


@computes("prmt", ["b32"])
def permute(modifiers: Modifiers, count: int) -> Computation:
    kind, mode = modifiers.one("b32"), modifiers.has(*_PERMUTATIONS)
    if mode is None:
        return Computation(permute_bytes, [kind], [kind] * 3)
    selectors = np.array(_PERMUTATIONS[mode], np.uint32)
    return Computation(lambda a, b, c: permute_bytes(a, b, selectors[c & 3]), [kind], [kind] * 3)


def each_bit(a: Array) -> Array:
    """Along a new last axis, the lowest first."""
    return np.unpackbits(parts(a, np.dtype(np.uint8)), axis=-1, bitorder="little")


def first_set(bits: Array, otherwise: int) -> Array:
    return np.where(bits.any(-1), bits.argmax(-1), otherwise)


def leading_zeros(a: Array) -> Array:
    return first_set(each_bit(a)[..., ::-1], 8 * a.itemsize).astype(np.uint32)


def reversed_bits(a: Array) -> Array:
    return packed(np.packbits(each_bit(a), axis=-1, bitorder="big")[..., ::-1]).view(a.dtype)


@computes("popc clz brev", ["b32", "b64"])
def count_bits(modifiers: Modifiers, count: int) -> Computation:
    kind = modifiers.one("b32", "b64")
    if modifiers.name == "brev":
        return Computation(reversed_bits, [kind], [kind])
    if modifiers.name == "clz":
        return Computation(leading_zeros, ["u32"], [kind])
    return Computation(lambda a: each_bit(a).sum(-1, dtype=np.uint32), ["u32"], [kind])


@computes("bfind", _WHOLE)
def find_bit(modifiers: Modifiers, count: int) -> Computation:
    as_shift, kind = modifiers.has("shiftamt"), modifiers.one(*_WHOLE)
    top = np.uint32(bits_of(kind) - 1)

    def compute(a: Array) -> Array:
        zeros = leading_zeros(np.where(a < 0, ~a, a))
        return np.where(zeros > top, np.uint32(0xFFFFFFFF), zeros if as_shift else top - zeros)

    return Computation(compute, ["u32"], [kind])


def _ones(length: Array, like: Array) -> Array:
    ones: Array = ~np.zeros((1, 1), unsigned(like).dtype)
    return np.asarray(~(ones << length))


@computes("bfe", _WHOLE)
def extract_field(modifiers: Modifiers, count: int) -> Computation:
    kind = modifiers.one(*_WHOLE)

    def compute(a: Array, start: Array, length: Array) -> Array:
        field, ones = a >> (start & 255).astype(a.dtype), _ones(length & 255, a).view(a.dtype)
        sign = field & (ones ^ (unsigned(ones) >> 1).view(a.dtype))
        return np.asarray(field & ones | ~ones * ((sign != 0) & (kind[0] == "s")))

    return Computation(compute, [kind], [kind, "u32", "u32"])


@computes("bfi", ["b32", "b64"])
def insert_field(modifiers: Modifiers, count: int) -> Computation:
    def compute(a: Array, b: Array, start: Array, length: Array) -> Array:
        ones = _ones(length & 255, a) << (start & 255)
        return np.asarray(b & ~ones | a << (start & 255) & ones)

    kind = modifiers.one("b32", "b64")
    return Computation(compute, [kind], [kind, kind, "u32", "u32"])


@computes("bmsk szext", ["b32", "u32", "s32"])
def mask_bits(modifiers: Modifiers, count: int) -> Computation:
    kind, wraps = modifiers.one("b32", "u32", "s32"), modifiers.one("wrap", "clamp") == "wrap"

    def limited(number: Array) -> Array:
        return number & 31 if wraps else np.minimum(number, 32)

    def extend(a: Array, length: Array) -> Array:
        spare = (32 - limited(length)).astype(a.dtype)
        return np.asarray(a << spare >> spare)

    def mask(start: Array, length: Array) -> Array:
        return np.asarray(_ones(limited(length), start) << limited(start))

    return Computation(mask if modifiers.name == "bmsk" else extend, [kind], [kind, "u32"])
