"""What a comparison finds in the rows of benchmarks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from passblame.history import Series
from passblame_runner.records import Better, Word


@dataclass(frozen=True)
class Shift:
    """One row that got worse. Values are in the series' unit."""

    series: Series
    name: str  # with its GPU, where a run has several
    better: Better
    base: float  # for a drift, the level where it began
    head: float
    threshold: float  # the share that it was held against
    runs: int  # earlier ones that are known; for a drift, how many it took
    rounds: int = 0  # of base beside head, if the values come from those

    @property
    def loss(self) -> float:
        """How many times worse."""
        return self.head / self.base if self.better is Better.LOWER else self.base / self.head


class Unjudged(Word):
    """Why a row has no verdict."""

    NO_DIRECTION = "no-direction"  # it moved, and nothing says which way is better
    OTHER_GPU = "other-gpu"
    OTHER_METHOD = "other-method"
    OTHER_UNIT = "other-unit"
    NO_VALUE = "no-value"
    NO_VALUES = "no-values"  # on either side
    ZERO = "zero"
    VANISHED = "vanished"
    ADDED = "added"


class Loss(Word):
    """How a row was lost. It is the `fault` of a loss of coverage."""

    FAILED = "row-failed"
    SKIPPED = "row-skipped"
    NO_VALUE = "row-no-value"
    ZERO = "row-zero"  # or less
    GONE = "row-gone"
    INCOMPARABLE = "row-incomparable"  # head has it in another unit, method or GPU


class Aside(NamedTuple):
    name: str
    base: str | None = None  # what each side has, in words
    head: str | None = None


@dataclass(frozen=True)
class RowTotals:
    measured: int = 0  # on head
    compared: int = 0
    with_history: int = 0
    improved: int = 0
    cleared: int = 0  # suspects that were no worse when run again
    widening: float = 1.0
    unjudged: Mapping[Unjudged, tuple[Aside, ...]] = field(default_factory=dict)
    to_repeat: tuple[str, ...] = ()  # the rows to run again, base beside head
