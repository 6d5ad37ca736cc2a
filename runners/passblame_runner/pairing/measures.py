"""What the search asks of a splice: does it have head's loss?"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from passblame_runner.losses import Rule, losses
from passblame_runner.pairing.splicing import Splice
from passblame_runner.records import Resources, Timing
from passblame_runner.saved.read import Binary

# Of head's loss. A splice between these has a part of it, and convicts no one.
MOST, LITTLE = 0.6, 0.4


class Reading(Enum):
    LOST = auto()
    KEPT = auto()
    PART = auto()
    UNKNOWN = auto()


class Measure(Protocol):
    @property
    def follows(self) -> str | None:
        """The field of `Resources` that shows the loss, if one does."""

    def read(self, splice: Splice) -> Reading: ...


@dataclass(frozen=True)
class StaticMeasure:
    rule: Rule
    base: Resources
    head: Resources

    @property
    def follows(self) -> str:
        return self.rule.field

    def read(self, splice: Splice) -> Reading:
        found = splice.resources
        before, after, here = (self.rule.value(each) for each in (self.base, self.head, found))
        share = (here - before) / (after - before) if after != before else 0.0
        lost = losses(self.base, found)
        if share >= MOST or (self.rule in lost and not self.head.blocks):
            return Reading.LOST
        if share > LITTLE or self.rule in lost:
            return Reading.PART
        # Passes of two releases that do not understand each other leave their work undone, and
        # without pipelining or barriers any kernel looks small.
        others = set(lost) - set(losses(self.base, self.head))
        undone = any(rule.steady for rule in others) or (self.base.barriers and not found.barriers)
        return Reading.UNKNOWN if undone else Reading.KEPT


@dataclass
class TimeMeasure:
    """Binaries that are base's or head's own need no clock."""

    base: Resources
    head: Resources
    ratio: float  # head's time over base's
    same_launch: bool  # whether head's binary was timed on base's arguments too
    against_base: Callable[[Binary], Timing | None]
    follows: str | None = None
    _known: dict[str, Reading] = field(default_factory=dict)

    def read(self, splice: Splice) -> Reading:
        binary = splice.resources.binary
        if binary == self.base.binary:
            return Reading.KEPT
        if binary == self.head.binary and self.same_launch:
            return Reading.LOST
        if binary not in self._known and splice.safe and splice.resources.blocks:
            self._known[binary] = self._judge(self.against_base(splice.binary))
        return self._known.get(binary, Reading.UNKNOWN)

    def _judge(self, timing: Timing | None) -> Reading:
        if timing is None:
            return Reading.UNKNOWN
        low, share, high = (
            (each - 1) / (self.ratio - 1) for each in (timing.low, timing.ratio, timing.high)
        )
        if share >= MOST and low > LITTLE:
            return Reading.LOST
        if share <= LITTLE and high < MOST:
            return Reading.KEPT
        return Reading.PART if low > 0 and high < 1 else Reading.UNKNOWN
