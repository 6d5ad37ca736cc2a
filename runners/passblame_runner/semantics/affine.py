"""Integer tensors that grow evenly along their axes, kept as formulas.

Offsets, addresses and most masks are of this kind. As formulas they cost nothing per element, and
a load through one is a strided copy rather than a gather. Each function here returns None when
its result is no such formula, and the caller then works element by element.
"""

from typing import Any

import numpy as np

from passblame_runner.semantics.formats import Array


class Affine:
    """`base + steps[0] * i0 + steps[1] * i1 + ...`, wrapping in the base's type.

    Axis 0 is the batch and has no step. Where there is a step, the base has length 1 and `sizes`
    has the axis's length; elsewhere `sizes` has 1 and the base may vary freely.
    """

    __slots__ = ("_span", "base", "sizes", "steps")

    def __init__(self, base: Array, steps: tuple[int, ...], sizes: tuple[int, ...]) -> None:
        self.base = base
        self.steps = steps
        self.sizes = sizes
        self._span: tuple[int, int] | None = None

    def dense(self) -> Array:
        ramps = [self.ramp(axis) for axis, step in enumerate(self.steps) if step]
        total: Array = self.base + sum(ramps[1:], ramps[0])
        return total

    def ramp(self, axis: int) -> Array:
        shape = [1] * len(self.steps)
        shape[axis] = self.sizes[axis]
        counts = np.arange(self.sizes[axis], dtype=np.int64) * self.steps[axis]
        return counts.astype(self.base.dtype, copy=False).reshape(shape)

    def span(self) -> tuple[int, int]:
        """The least and greatest value, were there no wrapping."""
        if self._span is None:
            low, high = span(self.base)
            for step, size in zip(self.steps, self.sizes, strict=True):
                if step < 0:
                    low += step * (size - 1)
                else:
                    high += step * (size - 1)
            self._span = low, high
        return self._span

    def wraps(self) -> bool:
        low, high = self.span()
        limit = 1 << (8 * self.base.itemsize - 1)
        return low < -limit or high >= limit


Integers = Array | Affine


def dense(value: Any) -> Array:
    return value.dense() if type(value) is Affine else value


def span(value: Integers) -> tuple[int, int]:
    if isinstance(value, Affine):
        return value.span()
    if value.size == 1:
        return value.item(), value.item()
    return int(value.min()), int(value.max())


def uniform(value: Integers) -> int | None:
    """The one number that every element holds, if it is cheap to see that there is one."""
    if isinstance(value, Affine) or value.size != len(value):
        return None
    low, high = span(value)
    return low if low == high else None


def arange(start: int, size: int, axis: int, rank: int, dtype: Any) -> Integers:
    """Counts along one axis of a value with `rank` axes, the batch included."""
    steps = tuple(int(a == axis) for a in range(rank))
    sizes = tuple(size if a == axis else 1 for a in range(rank))
    return _normal(np.full((1,) * rank, start, dtype), steps, sizes)


def _normal(base: Array, steps: tuple[int, ...], sizes: tuple[int, ...]) -> Integers:
    half = 1 << (8 * base.itemsize - 1)
    value = Affine(base, tuple([(step + half) % (2 * half) - half for step in steps]), sizes)
    kept_steps, kept_sizes = list(value.steps), list(sizes)
    for axis, size in enumerate(sizes):
        if size > 1 and kept_steps[axis]:
            if base.shape[axis] == 1:
                continue
            base = base + value.ramp(axis)
        kept_steps[axis], kept_sizes[axis] = 0, 1
    return Affine(base, tuple(kept_steps), tuple(kept_sizes)) if any(kept_steps) else base


def add(a: Integers, b: Integers) -> Integers:
    if isinstance(b, Affine):
        if isinstance(a, Affine):
            steps = tuple([s + t for s, t in zip(a.steps, b.steps, strict=True)])
            return _normal(a.base + b.base, steps, tuple(map(max, a.sizes, b.sizes)))
        a, b = b, a
    b = dense(b)
    if not isinstance(a, Affine):
        return a + b
    if b.size == len(b):
        return Affine(a.base + b, a.steps, a.sizes)
    return _normal(a.base + b, a.steps, a.sizes)


def scale(a: Integers, factor: int) -> Integers:
    if factor == 1:
        return a
    if not isinstance(a, Affine):
        return a * a.dtype.type(factor)  # type: ignore[no-any-return]
    steps = tuple([step * factor for step in a.steps])
    return _normal(a.base * a.base.dtype.type(factor), steps, a.sizes)


def subtract(a: Integers, b: Integers) -> Integers:
    return add(a, scale(b, -1))


def multiply(a: Integers, b: Integers) -> Integers | None:
    if isinstance(b, Affine):
        a, b = b, a
    factor = uniform(b)
    return None if factor is None else scale(a, factor)


def remainder(a: Integers, b: Integers) -> Integers | None:
    """`offsets % n` changes nothing in most tiles."""
    divisor = uniform(b)
    if divisor is None:
        return None
    low, high = span(a)
    return a if low >= 0 and high < divisor else None


def resize(a: Integers, dtype: Any) -> Integers:
    """Sign extension or truncation."""
    if not isinstance(a, Affine):
        return a.astype(dtype, copy=False)
    if a.base.dtype == dtype:
        return a
    if np.dtype(dtype).itemsize < a.base.itemsize:
        return _normal(a.base.astype(dtype), a.steps, a.sizes)
    if a.wraps():
        return a.dense().astype(dtype)
    return Affine(a.base.astype(dtype), a.steps, a.sizes)


def decide(order: Any, a: Integers, b: Integers) -> Array | None:
    """A signed `<`, `<=`, `>` or `>=` that comes out the same for every element."""
    if any(isinstance(side, Affine) and side.wraps() for side in (a, b)):
        return None
    (a_low, a_high), (b_low, b_high) = span(a), span(b)
    answer = order(a_low, b_high)
    if answer != order(a_high, b_low):
        return None
    return np.full((1,) * (a.base if isinstance(a, Affine) else a).ndim, answer)


def rearrange(a: Affine, axes: list[int | None]) -> Affine:
    """Moves axes about. None adds one; an axis that is left out must have length 1."""
    kept = [axis for axis in axes if axis is not None]
    dropped = [axis for axis in range(a.base.ndim) if axis not in kept]
    shape = [1 if axis is None else a.base.shape[axis] for axis in axes]
    return Affine(
        a.base.transpose(kept + dropped).reshape(shape),
        tuple([0 if axis is None else a.steps[axis] for axis in axes]),
        tuple([1 if axis is None else a.sizes[axis] for axis in axes]),
    )
