"""Base against head, from their summaries alone."""

from collections.abc import Iterable
from dataclasses import dataclass

from passblame_runner.records import Word
from passblame_runner.traces.model import Clock, Tool, TraceError
from passblame_runner.traces.summary import KernelSummary, Summary, Timing


class Mark(Word):
    SLOWER = "slower"
    FASTER = "faster"
    NEW = "new"
    VANISHED = "vanished"


@dataclass(frozen=True)
class Change:
    name: str
    base: Timing | None
    head: Timing | None
    gained: float  # in `Timing.typical`; negative when time was lost
    mark: Mark | None  # None within the clock's step or the launches' spread


@dataclass(frozen=True)
class KernelChange:
    time: Change
    ranges: tuple[Change, ...]  # marked ones first, then by own time gained or lost

    @property
    def name(self) -> str:
        return self.time.name

    @property
    def marked(self) -> tuple[Change, ...]:
        return tuple(change for change in (self.time, *self.ranges) if change.mark)


@dataclass(frozen=True)
class Comparison:
    tool: Tool
    clock: Clock
    kernels: tuple[KernelChange, ...]  # changed, then new or vanished, then the rest

    @property
    def is_slower(self) -> bool:
        return any(c.mark is Mark.SLOWER for kernel in self.kernels for c in kernel.marked)

    @property
    def has_common_kernel(self) -> bool:
        return any(kernel.time.base and kernel.time.head for kernel in self.kernels)


def compare(base: Summary, head: Summary) -> Comparison:
    """Raises `TraceError` if the two were not measured alike."""
    if base.kernels and head.kernels:
        if base.tool != head.tool:
            raise TraceError(f"base was traced with {base.tool} and head with {head.tool}")
        if base.clock != head.clock:
            raise TraceError(f"base was measured in {base.clock} and head in {head.clock}")
    before, after = ({kernel.name: kernel for kernel in side.kernels} for side in (base, head))
    kernels = [_kernel(name, before.get(name), after.get(name)) for name in before | after]
    known = base if base.kernels else head
    return Comparison(known.tool, known.clock, tuple(sorted(kernels, key=_kernel_rank)))


def _kernel(name: str, base: KernelSummary | None, head: KernelSummary | None) -> KernelChange:
    before, after = (_named(side.ranges if side else ()) for side in (base, head))
    ranges = [_change(key, before.get(key), after.get(key)) for key in before | after]
    ranges.sort(key=lambda c: (not c.mark, -abs(c.gained), -c.gained, c.name))
    time = _change(name, base.time if base else None, head.time if head else None)
    return KernelChange(time, tuple(ranges))


def _named(timings: Iterable[Timing]) -> dict[str, Timing]:
    return {timing.name: timing for timing in timings}


def _change(name: str, base: Timing | None, head: Timing | None) -> Change:
    gained = round((head.typical if head else 0) - (base.typical if base else 0), 3)
    mark = None
    if base is None or head is None:
        mark = Mark.VANISHED if base else Mark.NEW
    elif abs(gained) > max(base.noise, head.noise):
        mark = Mark.SLOWER if gained > 0 else Mark.FASTER
    return Change(name, base, head, gained, mark)


def _kernel_rank(kernel: KernelChange) -> tuple[int, float, str]:
    """By the time gained or lost over all launches."""
    sides = [side for side in (kernel.time.base, kernel.time.head) if side]
    group = 1 if len(sides) == 1 else 0 if kernel.marked else 2
    most = max(abs(change.gained) for change in kernel.marked or (kernel.time,))
    return group, -most * min(side.count for side in sides), kernel.name
