"""The float32 functions that a GPU makes of its approximate instructions.

Those are taken as correctly rounded. What shows in a test is the steps around them, and the
subnormals that they flush.
"""

import math
from collections.abc import Callable

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.hardware import below_normal

Function = Callable[..., Array]

_LOG2_E, _LOG2_10 = np.float32(math.log2(math.e)), np.float32(math.log2(10))
_LN_2, _LOG10_2 = np.float32(math.log(2)), np.float32(math.log10(2))
_TURNS = np.float32(1 / math.tau)


def _flush(values: Array) -> Array:
    return values * ~below_normal(values)


def _exp2(x: Array) -> Array:
    return _flush(np.exp2(x))


def _log2(x: Array) -> Array:
    return np.log2(_flush(x))


def _angle(x: Array) -> Array:
    """The instructions take turns, in float32."""
    return (x * _TURNS).astype(np.float64) * math.tau


def _divide(a: Array, b: Array) -> Array:
    """`div.full` multiplies by the reciprocal, and scales a divisor that has no normal one."""
    reciprocal = 1 / b
    scaled = below_normal(b) | below_normal(reciprocal)
    return np.where(scaled, a / b, a * reciprocal) if scaled.any() else a * reciprocal


# By the name of the op, or of the function in libdevice. Of the `math` ops, only `exp` is not that.
FUNCTIONS: dict[str, Function] = {
    "arith.divf": _divide,
    "tt.approx_divf": lambda a, b: a * _flush(1 / b),
    "math.exp": lambda x: np.exp2(x * _LOG2_E),
    "exp2": _exp2,
    "sqrt": lambda x: np.sqrt(_flush(x)),
    "rsqrt": lambda x: 1 / np.sqrt(_flush(x)),
    "fast_fdivide": lambda a, b: _flush(_flush(a) * _flush(1 / _flush(b))),
    "fast_exp": lambda x: _exp2(x * _LOG2_E),
    "fast_exp10": lambda x: _exp2(x * _LOG2_10),
    "fast_log": lambda x: _log2(x) * _LN_2,
    "fast_log2": _log2,
    "fast_log10": lambda x: _log2(x) * _LOG10_2,
    "fast_pow": lambda x, y: _exp2(y * _log2(x)),
    "fast_sin": lambda x: np.sin(_angle(x)).astype(np.float32),
    "fast_cos": lambda x: np.cos(_angle(x)).astype(np.float32),
    "fast_tan": lambda x: np.tan(_angle(x)).astype(np.float32),
}
