"""Times binaries against each other in one process, in shuffled rounds."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
from numpy.typing import NDArray

from passblame_runner import calls
from passblame_runner.device.conditions import Conditions
from passblame_runner.device.gpu import Gpu, Hung
from passblame_runner.device.kernel import Kernel, relocated
from passblame_runner.device.runnable import Runnable
from passblame_runner.paces import LOOKS, estimate
from passblame_runner.records import Timing

Inputs = list[NDArray[np.uint8]]  # a contender's bytes, buffer by buffer

LAUNCH_SECONDS = 60
LOADS = 4  # of each binary, used in turn: where a load lands in memory shifts its time a little
BATCH = 12  # rounds queued at a time
# Flushes that keep the GPU busy while a batch is queued, so that no time includes a wait for us.
LEAD = 8


def time_pair(
    gpu: Gpu, base: Runnable, head: Runnable, *, comparisons: int = 1, seconds: float = 5.0
) -> Timing:
    """`comparisons` is the number of kernels in the job. Raises DeviceError if one cannot run."""
    started = time.monotonic()
    conditions = Conditions(gpu.bus)
    samples: list[list[float]] = [[], [], []]
    with _bench(gpu, [base, head, base]) as bench:
        while True:
            bench.run(BATCH, samples, conditions)
            late = time.monotonic() - started > seconds
            if late or len(samples[0]) in LOOKS:
                found = estimate(samples[0], samples[1], samples[2], comparisons)
                if late or found.settled or len(samples[0]) == LOOKS[-1]:
                    break
    return found.timing(
        base_us=statistics.median(samples[0] + samples[2]),
        rounds=len(samples[0]),
        seconds=time.monotonic() - started,
        clocks=conditions.clocks,
        throttled=conditions.throttled,
        other_processes=conditions.other_processes,
    )


def time_alone(gpu: Gpu, runnable: Runnable) -> float:
    """The median in µs. It is a figure to keep, and never a verdict."""
    samples: list[list[float]] = [[]]
    with _bench(gpu, [runnable]) as bench:
        bench.run(2 * BATCH, samples, None)
    return statistics.median(samples[0])


@contextmanager
def _bench(gpu: Gpu, runnables: Sequence[Runnable]) -> Iterator["_Bench"]:
    with ExitStack() as owner:
        try:
            yield _Bench(gpu, runnables, owner)
        except Hung:
            owner.pop_all()
            raise


class _Bench:
    """The contenders share their buffers, so that no one gains from where its memory lies."""

    def __init__(self, gpu: Gpu, runnables: Sequence[Runnable], owner: ExitStack) -> None:
        self._gpu, self._owner = gpu, owner
        self._random = random.Random()
        self._events: list[object] = []
        self._round = 0
        self._flush = gpu.allocate(2 * gpu.l2_bytes, owner)
        storages = [calls.storages(runnable.call) for runnable in runnables]
        slots = range(max(map(len, storages)))
        sizes = [max(own[at].data.size for own in storages if at < len(own)) for at in slots]
        self._buffers = [gpu.allocate(size, owner) for size in sizes]
        self._kernels: list[list[Kernel]] = []
        inputs: list[Inputs] = []
        for runnable, own in zip(runnables, storages, strict=True):
            addresses = dict(zip(own, self._buffers, strict=False))
            self._kernels.append([Kernel(gpu, runnable, addresses, owner) for _ in range(LOADS)])
            inputs.append([relocated(runnable.call, storage, addresses) for storage in own])
        # A third contender is the copy of the first, and changes what that one does.
        self._restores = self._keep_originals(inputs, self._changing(inputs[:2]))
        self.run(LOADS, [[] for _ in runnables], None)  # a first launch is slow

    def _changing(self, inputs: list[Inputs]) -> set[int]:
        """Fills the buffers, and finds those that a kernel changes or the sides fill apart."""
        gpu, first = self._gpu, inputs[0]
        changing = {
            at
            for own in inputs
            for at, data in enumerate(own)
            if at >= len(first) or not _equal(data, first[at])
        }
        for side, own in enumerate(inputs):
            for at, data in enumerate(own):
                if side == 0 or at in changing:
                    gpu.upload(self._buffers[at], data)
            self._kernels[side][0].launch()
            gpu.wait(LAUNCH_SECONDS)
            for at in set(range(len(own))) - changing:
                if not _equal(gpu.download(self._buffers[at], np.empty_like(own[at])), own[at]):
                    changing.add(at)
        return changing

    def _keep_originals(
        self, inputs: list[Inputs], changing: set[int]
    ) -> list[list[tuple[int, int, int]]]:
        """For each contender, the copies to make before a launch: target, source and size."""
        originals: dict[int, int] = {}

        def original(data: NDArray[np.uint8]) -> int:
            if id(data) not in originals:
                originals[id(data)] = self._gpu.allocate(data.size, self._owner)
                self._gpu.upload(originals[id(data)], data)
            return originals[id(data)]

        return [
            [(self._buffers[at], original(d), d.size) for at, d in enumerate(own) if at in changing]
            for own in inputs
        ]

    def run(self, rounds: int, samples: list[list[float]], conditions: Conditions | None) -> None:
        """Adds one time in µs for each round to each contender's samples."""
        gpu, stream = self._gpu, self._gpu.stream
        sides = range(len(self._kernels))
        while len(self._events) < 2 * rounds * len(sides):
            self._events.append(gpu.call("cuEventCreate", 0))
            self._owner.callback(gpu.api.cuEventDestroy, self._events[-1])
        events = iter(self._events)
        timed = []
        for _ in range(LEAD):
            self._flush_l2()
        for _ in range(rounds):
            self._round += 1
            for side in self._random.sample(sides, len(sides)):
                for restore in self._restores[side]:
                    gpu.call("cuMemcpyDtoDAsync", *restore, stream)
                self._flush_l2()
                start, end = next(events), next(events)
                gpu.call("cuEventRecord", start, stream)
                self._kernels[side][self._round % LOADS].launch()
                gpu.call("cuEventRecord", end, stream)
                timed.append((side, start, end))
        if conditions:
            conditions.sample()  # while the GPU is still at work
        gpu.wait(LAUNCH_SECONDS * len(timed))
        for side, start, end in timed:
            samples[side].append(1000 * gpu.call("cuEventElapsedTime", start, end))

    def _flush_l2(self) -> None:
        words = 2 * self._gpu.l2_bytes // 4
        self._gpu.call("cuMemsetD32Async", self._flush, 0, words, self._gpu.stream)


def _equal(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> bool:
    return one is other or np.array_equal(one, other)
