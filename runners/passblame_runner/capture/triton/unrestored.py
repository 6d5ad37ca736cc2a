"""Finds the arguments that timing a config changes, so that its launch then gives other results."""

from dataclasses import dataclass
from typing import Any

from passblame_runner.capture.triton.snapshots import Snapshot, Tensors
from passblame_runner.capture.triton.tuning import Tuning, Way

# A GPU's atomics round otherwise in each run. Two starts count as different only if their results
# stay this many times further apart than those of one start, in so many runs of each.
MARGIN, ROUNDS_ON_A_GPU = 4, 16


@dataclass
class Unrestored:
    tuning: Tuning
    config: Any
    tensors: Tensors
    start: Snapshot  # as the caller gave them
    run: Way  # gives values, and judges nothing
    rounds: int

    def arguments(self, results: Snapshot) -> list[int]:
        """The config has just been timed once from `start`, and its launch gave `results`."""
        tensors = self.tensors
        left = self._before_launch()
        # An output that is simply written again, or a clamp in place, does no harm.
        if not tensors.changed(left, self.start) or not tensors.changed(self._after(left), results):
            return []
        # Anew, since a run with the fault checks may have had another sample than these.
        tensors.put(self.start)
        self.tuning.timed_once(self.config, self.run)
        left = self._before_launch()
        tensors.put(self.start)
        untimed = self._before_launch()
        return [
            at
            for at in tensors.changed(left, untimed)
            if self._differ(left, [*left[:at], untimed[at], *left[at + 1 :]])
        ]

    def _before_launch(self) -> Snapshot:
        self.tuning.reset(self.config)
        self.tuning.prepare(self.config)
        return self.tensors.take(self.start)

    def _after(self, before: Snapshot) -> Snapshot:
        self.tensors.put(before)
        self.tuning.launch(self.config, self.run)
        return self.tensors.take(before)

    def _differ(self, one: Snapshot, other: Snapshot) -> bool:
        distances = self.tensors.distances
        firsts = self._after(one), self._after(other)
        gaps = distances(*firsts)
        apart = {at for at, gap in enumerate(gaps) if gap}
        for _ in range(1, self.rounds):
            for before, first in zip((one, other), firsts, strict=True):
                if apart:
                    noise = distances(first, self._after(before))
                    apart = {at for at in apart if gaps[at] > MARGIN * noise[at]}
        return bool(apart)
