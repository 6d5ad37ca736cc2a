"""Answers a job's orders, one lap at a time."""

import contextlib
import gc
import json
import os
import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from passblame_runner import laps
from passblame_runner.artifacts import one_line
from passblame_runner.decode import Decoder
from passblame_runner.laps import Call, Lap, Order, Ready
from passblame_runner.records import Location, Test
from passblame_runner.timer import gpu
from passblame_runner.timer.attribution import Attribution
from passblame_runner.timer.benchmarks import Benchmarks
from passblame_runner.timer.model import Function
from passblame_runner.timer.spans import Spans
from passblame_runner.timer.timeline import activities, nodes_run
from passblame_runner.timer.tuning import Tuning
from passblame_runner.worker.worker import USUAL_SEED


@dataclass(frozen=True)
class Runnable:
    test: Test
    file: Path
    run: Callable[[], Lap]  # which says how the test ended


class Timer:
    def __init__(self, top: Path, pipes: Path, hold: bool) -> None:
        """`hold` keeps other jobs from timing on the GPU."""
        self.top, self._pipes, self._hold = top, pipes, hold
        self._root, self._files = os.getcwd(), set[str]()
        self._spans = Spans(str(top), self._files, self._flush, self._wait)
        self._benchmarks, self._tuning = Benchmarks(self._spans), Tuning()
        self._calls: dict[str, set[Function]] = {}  # by test
        self._asked: dict[str, str] = {}

    def meet_triton(self) -> None:
        self._benchmarks.install()
        self._tuning.install()

    def serve(self, runnables: Sequence[Runnable]) -> None:
        """Until the job closes its end, or the GPU is lost."""
        tests = {each.test.id: each for each in runnables}
        self._files.update(os.path.realpath(each.file) for each in tests.values())
        with contextlib.ExitStack() as stack:
            orders = stack.enter_context(open(self._pipes / laps.ORDERS, "rb"))
            replies = stack.enter_context(open(self._pipes / laps.REPLIES, "wb"))

            def send(message: Ready | Lap) -> None:
                replies.write(laps.to_line(message))
                replies.flush()

            try:
                self._gpu = gpu.Gpu()
                stack.enter_context(self._gpu.held() if self._hold else contextlib.nullcontext())
            except RuntimeError as error:
                send(Ready(error=one_line(str(error))))
                return
            send(Ready(tuple(each.test for each in tests.values()), self._gpu.name))
            for line in orders:
                order = Decoder().check_for(Order)(json.loads(line))
                lap = self._lap(order, tests[order.test])
                if not self._gpu.wait():
                    sys.exit(f"a kernel faulted: {lap.failure}")
                gc.collect()
                gc.freeze()  # or each collection would walk all that has ever been imported
                self._gpu.release()
                send(lap)

    def _flush(self, pause: float) -> None:
        self._gpu.flush(pause)

    def _wait(self) -> None:
        self._gpu.wait()

    def _lap(self, order: Order, runnable: Runnable) -> Lap:
        self._tuning.lean_to(order.winners, order.wholly)
        self._benchmarks.begin(order.test)
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(USUAL_SEED)
        if not order.timed:
            return replace(runnable.run(), winners=self._tuning.winners())
        lap = replace(self._timed(order.test, runnable), winners=self._tuning.winners())
        if (seen := self._gpu.conditions()) is None:
            return lap
        return replace(
            lap,
            clock_mhz=min(seen.clocks, default=None),
            throttled=tuple(sorted(seen.throttled)),
            processes=seen.other_processes,
        )

    def _timed(self, test: str, runnable: Runnable) -> Lap:
        known = self._calls.setdefault(test, set())
        # Profilers cannot nest, and the attempt can end the process.
        refusal = RuntimeError("it starts a profiler of its own")
        no_other = mock.patch.object(
            torch.autograd.profiler.profile, "__init__", side_effect=refusal
        )
        try:
            with self._gpu.recording() as events, no_other, self._spans.following(known) as spans:
                self._spans.flush_unseen()
                lap = runnable.run()
                self._spans.flush_unseen()
        except (RuntimeError, OSError, ValueError) as error:
            return Lap(unmeasured=one_line(f"the torch profiler failed: {error}"))
        done = activities(events)
        # The first and last flush stand for all between them.
        if not {0, len(spans) - 1} <= {each.span for each in done}:
            return replace(lap, unmeasured="the torch profiler did not see all of the GPU's work")
        attribution = Attribution(spans, done, nodes_run(events))
        known |= attribution.functions()
        calls = attribution.calls()
        if len(calls) > laps.MAX_CALLS:
            return replace(lap, unmeasured=f"it makes over {laps.MAX_CALLS} distinct calls")
        if test not in self._asked:
            self._asked[test] = " ".join([self._spans.asked(), *runnable.test.values])
        lap = replace(lap, asked=self._asked[test], kernels=attribution.kernels())
        return replace(lap, calls=tuple(map(self._relative, calls)))

    def _relative(self, call: Call) -> Call:
        if (at := call.location) is None:
            return call
        return replace(call, location=Location(at.path.removeprefix(self._root + os.sep), at.line))
