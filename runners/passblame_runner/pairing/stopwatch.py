"""Times launches in forked children. A kernel that faults or hangs costs its own timing alone."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from passblame_runner import device
from passblame_runner.artifacts import one_line
from passblame_runner.processes.fork import Parent, isolated
from passblame_runner.records import Pace, Timing, Untimed
from passblame_runner.saved.read import Binary, SavedLaunch

# For one pair, which mostly needs a twentieth of the most.
LEAST_SECONDS, MOST_SECONDS = 0.25, 5.0
CHILD_CPU_SECONDS = 300


@dataclass(frozen=True)
class Contender:
    saved: SavedLaunch
    binary: Binary | None = None  # in place of the one that was saved

    def load(self) -> device.Runnable:
        binary = self.binary or self.saved.kernel().binary
        return device.Runnable(binary.cubin, binary.metadata, self.saved.call())


@dataclass(frozen=True)
class Race:
    base: Contender | None
    head: Contender


@dataclass(frozen=True)
class Result:
    timing: Timing | None = None
    alone_us: float | None = None
    untimed: Untimed | None = None
    detail: str | None = None


def run_races(races: Sequence[Race], deadline: float) -> list[Result]:
    """The intervals are corrected for the number of pairs among them."""
    results: list[Result] = []
    pairs = sum(race.base is not None for race in races)

    def work(parent: Parent) -> None:
        try:
            with device.open_gpu() as gpu:
                for at in range(len(results), len(races)):
                    if (left := deadline - time.monotonic()) <= 0:
                        return
                    parent.allow(CHILD_CPU_SECONDS)
                    seconds = min(max(left / (len(races) - at), LEAST_SECONDS), MOST_SECONDS)
                    parent.send(result=_run(gpu, races[at], pairs, seconds))
        except device.NoGpu as error:
            parent.send(no_gpu=str(error))

    while len(results) < len(races) and time.monotonic() < deadline:
        ended = isolated(work, CHILD_CPU_SECONDS, limit_memory=False)
        results += [_result(event["result"]) for event in ended.events if "result" in event]
        if why := next((event["no_gpu"] for event in ended.events if "no_gpu" in event), None):
            return results + [Result(None, None, Untimed.NO_GPU, why)] * (len(races) - len(results))
        if ended.error and len(results) < len(races):
            why = one_line(ended.error.split(": ", 1)[-1])
            results.append(Result(untimed=Untimed.FAILED, detail=why))
    return results + [Result(untimed=Untimed.OUT_OF_TIME)] * (len(races) - len(results))


def _run(gpu: device.Gpu, race: Race, pairs: int, seconds: float) -> float | Timing:
    if race.base is None:
        return device.time_alone(gpu, race.head.load())
    base, head = race.base.load(), race.head.load()
    return device.time_pair(gpu, base, head, comparisons=pairs, seconds=seconds)


def _result(sent: float | dict[str, Any]) -> Result:
    if not isinstance(sent, dict):
        return Result(alone_us=sent)
    lists = {name: tuple(value) for name, value in sent.items() if isinstance(value, list)}
    return Result(Timing(**{**sent, **lists, "pace": Pace(sent["pace"])}))
