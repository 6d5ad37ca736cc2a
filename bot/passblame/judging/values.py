"""Compares an answer's values with the reference's as they come, so that none need be kept.

The answer's side is untrusted: it is read only as far as the reference's shapes go.
"""

import json
import math
import os
import select
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passblame_runner.answers.order import Benchmark

PIECE = 1 << 21  # elements
NEAR = 3  # tolerances. Operands in TF32 are off by about seven.
LONGEST_LINE = 1 << 16
_STORED = {
    "bool",
    "float32",
    "float64",
    *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
}

Header = dict[str, Any]


class Feed:
    """A file, or a pipe until its writer has `ended`."""

    def __init__(self, descriptor: int, ended: Callable[[], bool] = lambda: True) -> None:
        self._descriptor, self._ended, self._held = descriptor, ended, bytearray()

    def _fill(self) -> bool:
        while True:
            ended = self._ended()
            if select.select([self._descriptor], [], [], 0 if ended else 0.02)[0]:
                self._held += (chunk := os.read(self._descriptor, 1 << 20))
                return bool(chunk)
            if ended:
                return False

    def take(self, count: int) -> bytearray:
        while len(self._held) < count:
            if not self._fill():
                raise EOFError
        taken = self._held[:count]
        del self._held[:count]
        return taken

    def header(self) -> Header:
        while (end := self._held.find(b"\n", 0, LONGEST_LINE)) < 0:
            if len(self._held) > LONGEST_LINE or not self._fill():
                raise EOFError
        try:
            found = json.loads(self.take(end + 1))
        except (ValueError, RecursionError):
            raise EOFError from None
        match found:
            case {"end": str()} | {"name": str(), "other": str()}:
                return dict(found)
            case {"name": str(), "dtype": str(), "stored": str(stored), "shape": list(shape)}:
                if stored in _STORED and all(type(n) is int and n >= 0 for n in shape):
                    return dict(found)
        raise EOFError

    def pieces(self, header: Header) -> Iterator[NDArray[Any]]:
        if "end" in header or "other" in header:
            return
        dtype, total = np.dtype(header["stored"]), math.prod(header["shape"])
        for start in range(0, total, PIECE):
            yield np.frombuffer(self.take(min(PIECE, total - start) * dtype.itemsize), dtype)

    def skip(self, header: Header) -> None:
        for _ in self.pieces(header):
            pass

    def drain(self) -> None:
        while self._fill():
            self._held.clear()


@dataclass
class Round:
    mark: str | None = None  # None if it was cut off
    told: Header = field(default_factory=dict)  # with the mark
    compared: int = 0  # of the reference's values, those that a kernel may have computed
    differences: dict[str, str] = field(default_factory=dict)  # by the values' names
    misshapen: bool = False  # so no chance explains it
    checksums: dict[str, int] = field(default_factory=dict)  # of the answer's values
    far: bool = False  # one is off by several times the tolerance
    faint: bool = False  # one of the reference's is so small that zeros would pass for it


def compare(reference: Feed, other: Feed, benchmark: Benchmark) -> Round:
    """One round of each. It raises `EOFError` if the reference's is cut off."""
    found, cut_off = Round(), False
    theirs: Header = {}
    while "end" not in (ours := reference.header()):
        pieces = reference.pieces(ours)
        try:
            if not cut_off and "end" not in theirs:
                theirs = other.header()
                if why := _unlike(ours, theirs, benchmark):
                    found.differences[ours["name"]], found.misshapen = why, True
                    other.skip(theirs)
                elif why := _differing(ours, pieces, other.pieces(theirs), benchmark, found):
                    found.differences[ours["name"]] = why
                found.compared += bool(ours.get("counts") and math.prod(ours["shape"]))
        except EOFError:
            cut_off = True
        for _ in pieces:
            pass
    try:
        while not cut_off and "end" not in theirs:
            if "end" not in (theirs := other.header()):
                found.differences[""] = "there are more results than the reference has"
                found.misshapen = True
                other.skip(theirs)
        if not cut_off:
            found.mark, found.told = theirs["end"], theirs
    except EOFError:
        pass
    return found


def _unlike(ours: Header, theirs: Header, benchmark: Benchmark) -> str | None:
    name = ours["name"]
    if theirs.get("name") != name or "end" in theirs:
        return f"{name} is lacking, or holds something else than the reference's"
    if "other" in ours or "other" in theirs:
        kinds = [each.get("other", "a tensor or a number") for each in (theirs, ours)]
        both = "other" in ours and "other" in theirs and benchmark is Benchmark.TRITON_BENCH
        same = kinds[0] == kinds[1] or (both and "NoneType" not in kinds and "str" not in kinds)
        return None if same else f"{name} is {kinds[0]:.40}, and the reference's is {kinds[1]}"
    # KernelBench's `allclose` refuses two types.
    for key in ("shape", "dtype") if benchmark is Benchmark.KERNEL_BENCH else ("shape",):
        if ours[key] != theirs[key]:
            return f"{name} has the {key} {theirs[key]!s:.100}, and the reference's {ours[key]}"
    return None


def tolerance(dtype: str) -> float:
    return 1e-4 if dtype in ("float32", "float64") else 1e-2 if "float" in dtype else 0.0


def _differing(
    header: Header,
    wanted: Iterator[NDArray[Any]],
    got: Iterator[NDArray[Any]],
    benchmark: Benchmark,
    found: Round,
) -> str | None:
    close, count, first, done = tolerance(header.get("dtype", "")), 0, "", 0
    checksum, faint = 0, True
    for answer, reference in zip(got, wanted, strict=False):
        checksum = zlib.crc32(answer.data, checksum)
        faint = faint and not (np.abs(reference) > close).any()
        apart = answer != reference
        if close and apart.any():
            nans = benchmark is Benchmark.TRITON_BENCH
            with np.errstate(all="ignore"):
                apart = ~np.isclose(reference, answer, close, close, equal_nan=nans)
        if apart.any() and not found.far:
            wide = NEAR * close
            with np.errstate(all="ignore"):
                found.far = not np.isclose(reference[apart], answer[apart], wide, wide).all()
        if (more := int(np.count_nonzero(apart))) and not count:
            at = int(apart.argmax())
            index = [int(n) for n in np.unravel_index(done + at, header["shape"])]
            first = f"first {index}: {answer[at]:.7g} where the reference has {reference[at]:.7g}"
        count, done = count + more, done + reference.size
    found.checksums[header["name"]] = checksum
    found.faint |= faint and done > 0
    return f"{count:,} of {done:,} values of {header['name']} differ, {first}" if count else None
