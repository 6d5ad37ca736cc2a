"""PTX's types, as the arrays that hold them. Floats that numpy lacks are held as their bits."""

from typing import Any

import numpy as np

from passblame_runner.semantics.formats import FORMATS, Array

BITS = [f"b{bits}" for bits in (8, 16, 32, 64)]
INTEGERS = [f"{sign}{bits}" for sign in "us" for bits in (8, 16, 32, 64)]
FLOATS = {name: FORMATS[name] for name in ("f16", "bf16", "f32", "f64")}
SMALL_FLOATS = {"e4m3": FORMATS["f8E4M3FN"], "e5m2": FORMATS["f8E5M2"], "e2m1": FORMATS["f4E2M1FN"]}
FLOAT_PAIRS = ["f16x2", "bf16x2", "f32x2"]

DTYPES: dict[str, np.dtype[Any]] = {
    "pred": np.dtype(bool),
    "carry": np.dtype(bool),  # the flag of `add.cc`, which no operand names
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "b128": np.dtype("V16"),
    **{n: np.dtype(f"{'i' if n[0] == 's' else 'u'}{int(n[1:]) // 8}") for n in BITS + INTEGERS},
    **dict.fromkeys(("e2m1x2",), np.dtype(np.uint8)),
    **dict.fromkeys(("f16", "bf16", "e4m3x2", "e5m2x2", "ue8m0x2"), np.dtype(np.uint16)),
    **dict.fromkeys(("f16x2", "bf16x2", "s16x2", "u16x2", "tf32"), np.dtype(np.uint32)),
    "f32x2": np.dtype(np.uint64),
}


def bits_of(kind: str) -> int:
    return 1 if DTYPES[kind].kind == "b" else 8 * DTYPES[kind].itemsize


def raw(bits: int) -> np.dtype[Any]:
    return DTYPES["pred" if bits == 1 else f"b{bits}"]


def parts(packed: Array, dtype: np.dtype[Any]) -> Array:
    """The narrower values in each element, along a new last axis, the lowest first."""
    return np.ascontiguousarray(packed)[..., None].view(dtype)


def packed(values: Array) -> Array:
    """Undoes `parts`."""
    whole = raw(8 * values.itemsize * values.shape[-1])
    return np.ascontiguousarray(values).view(whole)[..., 0]


def decoded(bits: Array, kind: str) -> Array:
    """The numbers that elements of a float type stand for."""
    if kind == "f16":
        return bits.view(np.float16).astype(np.float32)
    if kind == "tf32":  # tensor cores ignore the low bits
        return (bits.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)
    format = FLOATS.get(kind) or SMALL_FLOATS[kind]
    return format.decode(bits.view(format.raw))
