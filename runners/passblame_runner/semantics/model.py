"""What goes into the executor and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from passblame_runner.records import Location, Word

# Fills device memory that nobody has written yet, as aligned little-endian 32-bit words. It is a
# small finite number in every float type, so a kernel that gets by on a GPU gets by here.
UNWRITTEN_WORD = 0x0BAD0BAD


class ParseError(ValueError):
    """The text is not a generic-form MLIR module."""


class NotJudged(Exception):
    """The executor cannot say what this launch does."""

    def __init__(self, reason: str, ops: tuple[str, ...] = ()) -> None:
        super().__init__(reason)
        self.ops = ops  # the unknown ops, when they are the reason


@dataclass(frozen=True, eq=False)
class Storage:
    """One allocation, whole. Views and aliased arguments share it."""

    address: int
    data: NDArray[np.uint8]
    fresh: bool = False  # allocated without a value, so `UNWRITTEN_WORD` in it means unwritten
    # The ranges of bytes that were copied from a device, if not all were. The rest are zeros.
    held: NDArray[np.int64] | None = None

    def parts(self) -> list[slice]:
        held = [(0, len(self.data))] if self.held is None else self.held.tolist()
        return [slice(start, stop) for start, stop in held]

    def copy_data(self) -> NDArray[np.uint8]:
        """What is not held takes no memory."""
        if self.held is None:
            return self.data.copy()
        copy = np.zeros(len(self.data), np.uint8)
        for part in self.parts():
            copy[part] = self.data[part]
        return copy


@dataclass(frozen=True)
class Tensor:
    """A pointer argument, with the view that the caller passed."""

    name: str
    storage: Storage
    offset: int  # in bytes from the start of the storage
    dtype: str  # as MLIR spells it: `f32`, `bf16`, `f8E4M3FN`, `i64`; booleans are `i1`
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements


@dataclass(frozen=True)
class Descriptor:
    """A tensor descriptor built on the host. Its shape and strides also follow it as scalars."""

    base: Tensor
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    padding: str = "zero"  # or "nan"
    tf32: bool = False  # loads round float32 to TF32


Argument = Tensor | Descriptor | int | float


@dataclass(frozen=True)
class Call:
    """One launch of a module's public function. There is one argument per parameter."""

    grid: tuple[int, int, int]
    arguments: tuple[Argument, ...]
    # Finds the allocation behind an address that no argument covers, as in a table of pointers.
    find_storage: Callable[[int], Storage | None] | None = None


class FaultKind(Word):
    OUT_OF_BOUNDS_READ = "out-of-bounds-read"
    OUT_OF_BOUNDS_WRITE = "out-of-bounds-write"
    RACE = "race"
    UNWRITTEN_READ = "unwritten-read"
    UNDEFINED_RESULT = "undefined-result"
    FAILED_ASSERTION = "failed-assertion"
    DEADLOCK = "deadlock"


@dataclass(frozen=True)
class Fault:
    """Something that the kernel itself does wrong."""

    kind: FaultKind
    message: str
    location: Location | None
    # False for what is undefined on paper and usually harmless on a GPU. Such a fault is reported
    # only if it is shown to fail a test.
    certain: bool = True
    argument: str | None = None  # that it touches
    fillable: bool = False  # `execute` can give its lanes other values, or leave its writes out
    callers: tuple[Location, ...] = ()  # of the helper that holds it, the outermost first
