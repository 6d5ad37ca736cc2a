"""Float arithmetic that is rounded once, in any direction. libdevice depends on the last bit."""

import numpy as np

from passblame_runner.semantics.formats import Array, Format

WHOLE = {"n": np.rint, "z": np.trunc, "m": np.floor, "p": np.ceil}  # by the modifier's letter
_TIE = np.uint64(1 << 28)  # the low bits of a float64 that lies midway between two float32s


def rounded(exact: Array, format: Format, mode: str = "n") -> Array:
    """To a narrower type. Small floats saturate."""
    if mode == "n" and not format.is_narrow:
        return exact.astype(format.dtype, copy=False)
    if mode == "n" and exact.dtype == np.float32:
        return format.round(exact)
    exact = exact if exact.itemsize > 4 else exact.astype(np.float64)
    exponent = np.maximum(np.frexp(exact)[1] - 1, 1 - format.bias) - format.mantissa
    result = np.ldexp(WHOLE[mode](np.ldexp(exact, -exponent)), exponent)
    inwards = {"n": False, "z": True, "m": exact > 0, "p": exact < 0}[mode]
    held = (inwards & np.isfinite(exact)) | (format.bits < 16)
    beyond = np.copysign(np.where(held, format.largest, np.inf), exact)
    return np.where(np.abs(result) > format.largest, beyond, result).astype(format.dtype)


def flushed(values: Array) -> Array:
    """With subnormals as zeros of their sign."""
    return np.asarray(values * (np.abs(values) >= np.finfo(values.dtype).tiny))


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what it lacks."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def fused(a: Array, b: Array, c: Array, format: Format, mode: str = "n") -> Array:
    """`a * b + c`."""
    if format.bits == 64:
        return directed(*_fused_double(a, b, c), mode)
    product = np.multiply(a, b, dtype=np.float64)
    total = product + c
    if format.bits == 32 and mode == "n":
        at_a_tie = (total.view(np.uint64) & np.uint64((1 << 29) - 1)) == _TIE
        if not np.count_nonzero(at_a_tie):
            return total.astype(np.float32)
    # An inexact sum is made odd, which a second rounding cannot mistake for a tie.
    total, lack = two_sum(product, c.astype(np.float64))
    even = (np.abs(lack) > 0) & (total.view(np.uint64) & np.uint64(1) == 0)
    return rounded(np.where(even, np.nextafter(total, lack * np.inf), total), format, mode)


def directed(nearest: Array, lack: Array, mode: str) -> Array:
    """A float64 result in a direction, from the nearest one and the sign of what that lacks."""
    if mode == "n":
        return nearest
    moves = {"m": lack < 0, "p": lack > 0, "z": np.sign(lack) * np.sign(nearest) < 0}[mode]
    return np.where(moves, np.nextafter(nearest, np.where(lack > 0, np.inf, -np.inf)), nearest)


def remainder(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` of float64s, in a type whose range loses no small result."""
    a, b, c = (each.astype(np.longdouble) for each in (a, b, c))
    product, lack = _two_product(a, b)
    return np.where(np.isfinite(product + c), product + c + lack, product + c)


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    splitter = np.longdouble(2**27 + 1) * 2 ** (np.finfo(np.longdouble).nmant - 52)
    a_high, b_high = ((big := each * splitter) - (big - each) for each in (a, b))
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, a_high * b_high - product + (a_high * b_low + a_low * b_high) + a_low * b_low


def _fused_double(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    a, b, c = (each.astype(np.longdouble) for each in (a, b, c))
    product, low = _two_product(a, b)
    rough, more = two_sum(product, c)
    total, rest = two_sum(rough, more + low)
    total = np.where(np.isfinite(rough) & (total != 0), total, rough * (total != 0))
    nearest = total.astype(np.float64)
    off = total - nearest
    other = np.nextafter(nearest, np.where(off > 0, np.inf, -np.inf))
    nearest = np.where((2 * off == other - nearest) & (rest * off > 0), other, nearest)
    return nearest, total - nearest + rest
