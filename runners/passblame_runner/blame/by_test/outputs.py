"""Holds the tensors that compiled code left in one trial against those of another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from passblame_runner.records import Mismatch, WrongValues

SHOWN = 10
# Floats that agree in this share of their digits differ by rounding, which is nobody's fault.
AGREEING_DIGITS = 0.6


@dataclass(frozen=True)
class Output:
    name: str  # such as `result` or `argument 2`
    file: str  # named by its content
    epsilon: float  # of its type as the code saw it; 0 for integers

    def load(self) -> Any:
        return np.load(self.file, allow_pickle=False)


def difference(
    right: Sequence[Output], again: Sequence[Output], wrong: Sequence[Output]
) -> WrongValues | None:
    """Where `wrong` departs from what two runs, `right` and `again`, agree on.

    What they disagree on is random or never written, and proves nothing.
    """
    return next(_differences(right, again, wrong), None)


def unwritten(runs: Sequence[Sequence[Output]], fills: Sequence[int]) -> str | None:
    """The name of a result that holds, in each run, the byte that fresh memory was filled with."""
    for outputs in zip(*runs, strict=False):
        if len({output.file for output in outputs}) == 1:
            continue
        if not outputs[0].name.startswith("result"):
            return None  # the test itself passed such memory in
        masks = [_filled(output.load(), fill) for output, fill in zip(outputs, fills, strict=True)]
        if len({mask.shape for mask in masks}) == 1 and np.logical_and.reduce(masks).any():
            return str(outputs[0].name)
    return None


def _filled(array: Any, fill: int) -> Any:
    as_bytes = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return (as_bytes.reshape(-1, array.itemsize) == fill).all(axis=1)


def _differences(
    right: Sequence[Output], again: Sequence[Output], wrong: Sequence[Output]
) -> Iterator[WrongValues]:
    for first, second, other in zip(right, again, wrong, strict=False):
        if other.file in (first.file, second.file):
            continue
        expected, repeated, actual = first.load(), second.load(), other.load()
        if _form(expected) != _form(repeated):
            continue
        if _form(expected) != _form(actual):
            total = max(expected.size, 1)
            mismatch = Mismatch((), _form(expected), _form(actual))
            yield WrongValues(first.name, total, total, (mismatch,))
            continue
        steady = ~_apart(expected, repeated, 0)
        if values := wrong_values(first.name, expected, actual, first.epsilon, steady):
            yield values


def wrong_values(
    name: str, expected: Any, actual: Any, epsilon: float, among: Any = True
) -> WrongValues | None:
    apart = _apart(expected, actual, epsilon, among)
    if expected.dtype.kind == "f" and np.array_equal(expected, actual, equal_nan=True):
        # With nothing rounded otherwise, the sign of a zero is no accident of rounding.
        apart = (expected == 0) & (np.signbit(expected) != np.signbit(actual))
    places = np.argwhere(among & apart)
    shown = (tuple(map(int, place)) for place in places[:SHOWN])
    mismatches = tuple(Mismatch(at, str(expected[at]), str(actual[at])) for at in shown)
    return WrongValues(name, len(places), expected.size, mismatches) if mismatches else None


def _form(array: Any) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _apart(expected: Any, actual: Any, epsilon: float, among: Any = True) -> Any:
    with np.errstate(all="ignore"):
        apart = (expected != actual) & ((expected == expected) | (actual == actual))
        if not epsilon:
            return np.asarray(apart)
        wide = np.result_type(expected.dtype, np.float64)
        size = np.abs(expected.astype(wide))
        # A sum that cancels is as uncertain as its terms, which are about as large as its fellows.
        usual = size[np.isfinite(size) & among]
        scale = np.maximum(size, np.median(usual) if usual.size else 0)
        gap = np.abs(expected.astype(wide) - actual.astype(wide))
        return np.asarray(apart & ~(np.isfinite(gap) & (gap <= scale * epsilon**AGREEING_DIGITS)))
