"""One trace's summary, or base against head, and its JSON."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from passblame.compare import Conclusion
from passblame_runner.traces import Change, Comparison, KernelChange, Summary, Timing, compare


@dataclass(frozen=True)
class TraceReport:
    base: Summary
    head: Summary | None = None

    @cached_property
    def comparison(self) -> Comparison:
        """With no head, the summary in its own order and nothing marked. May raise `TraceError`."""
        if self.head:
            return compare(self.base, self.head)
        kernels = tuple(
            KernelChange(_alone(kernel.time), tuple(map(_alone, kernel.ranges)))
            for kernel in self.base.kernels
        )
        return Comparison(self.base.tool, self.base.clock, kernels)

    @property
    def sides(self) -> dict[str, Summary]:
        return {"base": self.base} | ({"head": self.head} if self.head else {})

    @property
    def empty_sides(self) -> list[str]:
        return [name for name, summary in self.sides.items() if not summary.kernels]

    @property
    def verdict(self) -> Conclusion:
        if self.empty_sides or (self.head and not self.comparison.has_common_kernel):
            return Conclusion.INCONCLUSIVE
        return Conclusion.REGRESSED if self.comparison.is_slower else Conclusion.CLEAN

    def to_json(self) -> dict[str, Any]:
        markers = {
            side: {kernel.name: dict(kernel.markers) for kernel in summary.kernels}
            for side, summary in self.sides.items()
        }
        kernels = []
        for kernel in self.comparison.kernels:
            facts = _change(kernel.time)
            facts["ranges"] = [_change(each) for each in kernel.ranges]
            for side in markers:
                if facts[side]:
                    facts[side]["markers"] = markers[side][kernel.name]
            kernels.append(facts)
        return {
            "verdict": self.verdict.value,
            "tool": self.comparison.tool.value,
            "clock": self.comparison.clock.value,
            "empty": self.empty_sides,
            "unfinished": sum(summary.unfinished for summary in self.sides.values()),
            "kernels": kernels,
        }


def _alone(timing: Timing) -> Change:
    return Change(timing.name, timing, None, 0, None)


def _change(change: Change) -> dict[str, Any]:
    return {
        "name": change.name,
        "mark": change.mark and change.mark.value,
        "gained_ns": change.gained,
        "base": change.base and _timing(change.base),
        "head": change.head and _timing(change.head),
    }


def _timing(timing: Timing) -> dict[str, Any]:
    return {
        "count": timing.count,
        "median_ns": timing.median,
        "p95_ns": timing.p95,
        "own_ns": timing.own,
        "total_ns": timing.total,
        "share": timing.share,
        "typical_ns": timing.typical,
        "noise_ns": timing.noise,
        "warp_imbalance": timing.warp_imbalance,
        "block_imbalance": timing.block_imbalance,
    }
