"""What a GPU may do beyond what passes may: the wider float policy for its results."""

from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics.formats import Array, Format

TF32_TRUNCATION = 2.0**-9  # both operands lose their low 13 bits
# Hopper's fp8 tensor cores truncate their sum at every 32 terms: by 2**-10 of it, on an H200.
FP8_ACCUMULATION = 2.0**-9 / 32  # for each term
TENSOR_CORE_FACTOR = 4  # they align terms to the largest, and truncate


@dataclass(frozen=True)
class Accuracy:
    """How far an instruction or a libdevice function may be from the true result."""

    ulps: float = 8
    absolute: float = 0.0
    ulps_per_unit: float = 0.0  # grows with the operand, as when `exp` first scales it by log2(e)
    absolute_per_unit: float = 0.0

    def error(self, operand: Array, result: Array, format: Format) -> Array:
        info = np.finfo(format.dtype)
        size = np.nan_to_num(np.abs(operand), posinf=0)
        ulps = self.ulps + self.ulps_per_unit * size
        absolute = (self.absolute + self.absolute_per_unit * size) * (info.eps * 2.0**23)
        error = np.nan_to_num(np.abs(result), posinf=0) * (ulps * info.eps) + absolute
        return (error + flushed(result)).astype(format.dtype)  # type: ignore[no-any-return]


def below_normal(values: Array) -> Array:
    return np.asarray(np.abs(values) < (2.0**-126 if values.dtype == np.float32 else 0))


def flushed(values: Array) -> Array:
    """What is lost if subnormal float32 values become zero."""
    return np.where(below_normal(values), np.abs(values), 0)


def remainder_error(a: Array, b: Array, exact: Array) -> Array:
    """A GPU computes `a - trunc(a / b) * b`, whose quotient may be off by one or overflow."""
    slack = 4 * np.finfo(exact.dtype).eps * np.abs(a)
    near_a_multiple = np.minimum(np.abs(exact), np.abs(b) - np.abs(exact)) <= slack
    error = slack + np.where(near_a_multiple, np.abs(b), 0)
    ordinary = np.isfinite(a / b) & np.isfinite(b) & (flushed(a) == 0) & (flushed(b) == 0)
    return np.where(ordinary, error + flushed(exact), np.inf).astype(exact.dtype)


# With subnormals flushed, these give NaN or the smallest normal number near zero.
LOST_ON_SUBNORMALS = frozenset({"cbrt", "rcbrt", "nextafter"})
_FAST = Accuracy(absolute=2.0**-20, absolute_per_unit=2.0**-21)
_OSCILLATING = Accuracy(16, absolute=4e-6)
DIVISION = Accuracy(2)
INLINE_PTX = Accuracy(2.0**13, absolute=2.0**-20, absolute_per_unit=2.0**-21)  # as `tanh.approx`
_BY_NAME = {
    **dict.fromkeys(("exp", "fast_exp"), Accuracy(4, ulps_per_unit=1.5)),
    "fdivide": DIVISION,
    "fast_exp10": Accuracy(4, ulps_per_unit=4),
    **dict.fromkeys(("fast_sin", "fast_cos"), _FAST),
    **dict.fromkeys(("fast_log", "fast_log2", "fast_log10", "log2"), Accuracy(absolute=2.0**-20)),
    **dict.fromkeys(("fast_pow", "fast_tan"), Accuracy(2.0**13, absolute=2.0**-16)),
    **dict.fromkeys(("j0", "j1", "jn", "lgamma"), _OSCILLATING),
    # Their tails are exp(-x * x), which magnifies the rounding of the square.
    **dict.fromkeys(("erfc", "erfcx", "normcdf"), Accuracy(16, ulps_per_unit=40)),
    "tgamma": Accuracy(16, ulps_per_unit=2),
    "cyl_bessel_i1": Accuracy(64),
    "powi": Accuracy(256),
}


def accuracy(name: str) -> Accuracy:
    return _BY_NAME.get(name) or _BY_NAME.get(name.removeprefix("fast_")) or Accuracy()
