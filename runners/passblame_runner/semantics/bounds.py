"""The float policy: how far a legal compile may move each value.

A bound covers the distance between this run and any other that rounds, fuses or orders its
arithmetic differently. It is zero for what is exact, and infinite for what could be anything.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from passblame_runner.semantics.formats import Array, Format

Errors = Sequence[Array | None]
# From the operands, their bounds and the result, to the bound that the result inherits.
Rule = Callable[[Sequence[Array], Errors, Array], Array | None]

INFINITE = np.float32(np.inf)


def anything(where: Array) -> Array:
    return np.where(where, INFINITE, np.float32(0))


def total(*errors: Array | None) -> Array | None:
    known = [error for error in errors if error is not None]
    return sum(known[1:], known[0]) if known else None


def settled(error: Array) -> Array:
    """A bound that came out as NaN bounds nothing."""
    nan = np.isnan(error)
    return np.where(nan, INFINITE, error) if nan.any() else error


def distance(a: Array, b: Array) -> Array:
    """Zero between two NaNs or equal infinities, and infinite from those to anything else."""
    if a.dtype.kind != "f":
        apart = np.abs(a.astype(np.float64) - b).astype(np.float32)
        return np.where(a == b, np.float32(0), np.maximum(apart, 1))
    gap: Array = np.abs(a - b)
    nan = np.isnan(gap)
    if nan.any():
        gap = np.where(nan, anything((a != b) & ~(np.isnan(a) & np.isnan(b))), gap)
    return gap


def rounding(result: Array, format: Format, ulps: float, inherited: Array | None) -> Array:
    """Adds an op's own rounding. Two runs round by half a last place each."""
    if not format.is_narrow:
        ulps *= 2  # slack, which costs no sensitivity worth having at 24 bits
    size = np.abs(result)
    own = np.maximum(size * (ulps * format.epsilon), format.smallest)
    # Zeros, infinities and NaNs that come of exact operands are exact.
    rounded = size > 0 if inherited is None else (size > 0) | (inherited > 0)
    own = np.where(rounded & (size < np.inf), own, 0)
    if inherited is None:
        return own
    own = own + inherited
    if format.name == "f16":
        own = np.where((size + own > format.largest) & (own > 0), INFINITE, own)
    return own


def of_sum(magnitude: Array, terms: int, format: Format) -> Array:
    """For adding terms in any likely order, given the sum of their absolute values."""
    depth = math.log2(max(terms, 2))
    ulps = 1 + depth / 2 if format.is_narrow else 8 + depth
    return settled(magnitude * (ulps * format.epsilon))


def by_trial(function: Callable[..., Array]) -> Rule:
    """Tries each operand at both ends of its interval, which suits what is locally monotonic."""

    def rule(values: Sequence[Array], errors: Errors, result: Array) -> Array | None:
        moves = []
        for position, (value, error) in enumerate(zip(values, errors, strict=True)):
            if error is None:
                continue
            trials = [
                distance(function(*values[:position], end, *values[position + 1 :]), result)
                for end in _ends(value, error)
            ]
            move = np.maximum(trials[0], trials[-1])
            limit = np.iinfo(value.dtype).max // 2 if value.dtype.kind == "i" else np.inf
            if value.dtype != np.bool_ and (unbounded := error >= limit).any():
                move = np.where(unbounded, INFINITE, move)
            moves.append(move)
        return total(*moves)

    return rule


def _ends(value: Array, error: Array) -> list[Array]:
    if value.dtype == np.bool_:
        return [value ^ (error > 0)]
    if value.dtype.kind == "f":
        # At least one last place, or the sum would round back to the value.
        least = np.nan_to_num(np.abs(value), posinf=0) * np.finfo(value.dtype).eps
        error = np.where(error > 0, np.maximum(error, least), 0)
    else:
        error = np.minimum(np.ceil(error), np.iinfo(value.dtype).max // 2)
    error = error.astype(value.dtype, copy=False)
    return [value - error, value + error]


def additive(values: Sequence[Array], errors: Errors, result: Array) -> Array | None:
    return total(*errors)


def greatest(values: Sequence[Array], errors: Errors, result: Array) -> Array | None:
    """For ops that move no further than their operands do: min, max, abs, clamp."""
    known = [error for error in errors if error is not None]
    while len(known) > 1:
        known.append(np.maximum(known.pop(), known.pop()))
    return known[0] if known else None


def _times(error: Array | None, size: Array | None) -> Array | None:
    if error is None or size is None:
        return None
    scaled: Array = error * size
    if (nan := np.isnan(scaled)).any():
        scaled = np.where(nan, anything(error > 0), scaled)
    return scaled


def product(values: Sequence[Array], errors: Errors, result: Array) -> Array | None:
    """For `a * b` and `a * b + c`."""
    of_a = None if errors[0] is None else _times(errors[0], total(np.abs(values[1]), errors[1]))
    of_b = None if errors[1] is None else _times(errors[1], np.abs(values[0]))
    return total(of_a, of_b, *errors[2:])


def comparison(values: Sequence[Array], errors: Errors, result: Array) -> Array | None:
    """A comparison may go either way when the intervals touch."""
    slack = total(*errors)
    if slack is None:
        return None
    return anything((slack > 0) & (distance(values[0], values[1]) <= slack))
