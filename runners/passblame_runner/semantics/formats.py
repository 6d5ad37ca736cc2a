"""Element types: their bits in memory, their values in arrays, and rounding.

Every float narrower than 64 bits is held as a float32 that is exact in its own type, since numpy
has no bfloat16 or fp8 and its float16 is slow. Integers are held signed, and `i1` as bool.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_SIGN = np.uint32(0x80000000)
_EXPONENT = np.uint32(0x7F800000)


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    bits: int
    dtype: np.dtype[Any]  # of its values
    mantissa: int = 0  # stored bits; 0 for integers
    bias: int = 0
    largest: float = 0.0
    # How the top of the range is spent: "ieee" has infinities, "fn" has NaN in the last code alone,
    # "fnuz" has NaN in place of -0, and "finite" has neither.
    specials: str = "ieee"

    @cached_property
    def width(self) -> int:
        """Bytes in memory."""
        return max(1, self.bits // 8)

    @cached_property
    def raw(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.width}")

    @cached_property
    def is_float(self) -> bool:
        return self.mantissa > 0

    @cached_property
    def is_narrow(self) -> bool:
        return self.is_float and self.bits < 32

    @property
    def epsilon(self) -> float:
        return 2.0**-self.mantissa

    @property
    def smallest(self) -> float:
        return 2.0 ** (1 - self.bias - self.mantissa)

    def decode(self, raw: Array) -> Array:
        if self.name == "bf16":
            return np.left_shift(raw, 16, dtype=np.uint32).view(np.float32)
        if self.is_narrow:
            return self._table.take(raw, mode="wrap")
        return raw != 0 if self.bits == 1 else raw.view(self.dtype)

    def encode(self, values: Array) -> Array:
        if not self.is_narrow:
            return values.view(self.raw)
        bits = values.view(np.uint32)
        if self.name == "bf16":
            return (bits >> 16).astype(np.uint16)
        # Scaling lines the exponents up, subnormals included; then the code is a run of bits.
        drop, top = 23 - self.mantissa, 1 << (self.bits - 1)
        code = (values * np.float32(2.0 ** (self.bias - 127))).view(np.uint32)
        code >>= drop
        nan = np.isnan(values)
        if nan.any():
            code = np.where(nan, bits >> drop if self.specials == "ieee" else top - 1, code)
        code &= top - 1
        code |= (bits >> 31) << (self.bits - 1)
        if self.specials == "fnuz":
            code = np.where(nan, top, np.where(values == 0, 0, code))
        return code.astype(self.raw)

    def round(self, values: Array, toward_zero: bool = False) -> Array:
        """The nearest value of this type, ties to even. fp8 saturates, as the GPU's `satfinite`."""
        if toward_zero:
            return self._truncate(values)
        if not self.is_narrow:
            return values.astype(self.dtype, copy=False)
        if self.name == "f16" and (values.size < 2048 or values.dtype != np.float32):
            return _quiet(values).astype(np.float16).astype(np.float32)
        values = values.astype(np.float32, copy=False)
        return _round_bfloat(values) if self.name == "bf16" else self._round_small(values)

    def _round_small(self, values: Array) -> Array:
        size = np.minimum(np.abs(values), np.float32(self.largest * (2 if self.bits == 16 else 1)))
        # Adding a number whose last place is this type's makes the hardware do the rounding.
        magic = np.maximum(size.view(np.uint32) & _EXPONENT, np.uint32((128 - self.bias) << 23))
        magic += np.uint32((23 - self.mantissa) << 23)
        size += magic.view(np.float32)
        size -= magic.view(np.float32)
        if self.bits == 16 and (over := size > self.largest).any():
            size[over] = np.inf
        bits = size.view(np.uint32)
        bits |= values.view(np.uint32) & _SIGN
        return size

    def _truncate(self, values: Array) -> Array:
        exponent = np.maximum(np.frexp(values)[1] - 1, 1 - self.bias)
        place = np.ldexp(1.0, exponent - self.mantissa)
        cut = np.clip(np.trunc(values / place) * place, -self.largest, self.largest)
        if self.specials == "ieee":
            cut = np.where(np.isinf(values), values, cut)
        result: Array = cut.astype(self.dtype)
        return result

    @cached_property
    def _table(self) -> Array:
        code = np.arange(1 << self.bits, dtype=np.uint32)
        top = 1 << (self.bits - 1)
        exponent, fraction = np.divmod((code & (top - 1)).astype(np.int32), 1 << self.mantissa)
        whole = np.where(exponent > 0, fraction + (1 << self.mantissa), fraction)
        size = np.ldexp(whole, np.maximum(exponent, 1) - self.bias - self.mantissa)
        bits: Array = size.astype(np.float32).view(np.uint32)
        beyond = size > self.largest
        # NaNs keep their payloads, so that a bitcast there and back changes nothing.
        bits[beyond] = _EXPONENT | (fraction[beyond].astype(np.uint32) << (23 - self.mantissa))
        bits[top:] |= _SIGN
        if self.specials == "fnuz":
            bits[top] = 0x7FC00000
        return bits.view(np.float32)


def _quiet(values: Array) -> Array:
    quiet: Array = values * values.dtype.type(1)
    return quiet


def _round_bfloat(values: Array) -> Array:
    bits = values.view(np.uint32)
    rounded = bits >> 16
    rounded &= 1
    rounded += 0x7FFF
    rounded += bits
    rounded &= 0xFFFF0000
    if (nan := np.isnan(values)).any():
        rounded[nan] = 0x7FFF0000
    return rounded.view(np.float32)


def to_tf32(values: Array, mode: str = "rn") -> Array:
    """The bits of float32s, rounded by PTX's mode: ties to even, ties away (`rna`), or to zero."""
    bits = values.view(np.uint32)
    more = 0xFFF + (bits >> 13 & 1) if mode == "rn" else 0x1000 * (mode == "rna")
    return np.where(np.isfinite(values), bits + more, bits) & np.uint32(0xFFFFE000)


def power_of_two(codes: Array) -> Array:
    """What scales of the type `ue8m0` stand for."""
    powers = np.ldexp(np.float32(1), codes.astype(np.int32) - 127)
    return np.where(codes == 255, np.float32(np.nan), powers)


def unsigned(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def signed(values: Array) -> Array:
    """As `i1`, true is -1."""
    return -values.astype(np.int8) if values.dtype == np.bool_ else values


_F32 = np.dtype(np.float32)
FORMATS = {
    format.name: format
    for format in (
        Format("i1", 1, np.dtype(np.bool_)),
        *(Format(f"i{bits}", bits, np.dtype(f"i{bits // 8}")) for bits in (8, 16, 32, 64)),
        Format("index", 64, np.dtype(np.int64)),
        Format("f64", 64, np.dtype(np.float64), 52, 1023, float(np.finfo(np.float64).max)),
        Format("f32", 32, _F32, 23, 127, float(np.finfo(np.float32).max)),
        Format("bf16", 16, _F32, 7, 127, 255 * 2.0**120),
        Format("f16", 16, _F32, 10, 15, 65504.0),
        Format("f8E5M2", 8, _F32, 2, 15, 57344.0),
        Format("f8E4M3FN", 8, _F32, 3, 7, 448.0, "fn"),
        Format("f8E5M2FNUZ", 8, _F32, 2, 16, 57344.0, "fnuz"),
        Format("f8E4M3FNUZ", 8, _F32, 3, 8, 240.0, "fnuz"),
        Format("f8E4M3B11FNUZ", 8, _F32, 3, 11, 30.0, "fnuz"),
        Format("f4E2M1FN", 4, _F32, 1, 1, 6.0, "finite"),
    )
}
