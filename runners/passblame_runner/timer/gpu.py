"""All that a timer asks of the GPU."""

import contextlib
import json
import os
import random
import tempfile
from collections.abc import Iterator
from typing import Any

import torch

from passblame_runner.device import open_gpu
from passblame_runner.device.conditions import Conditions
from passblame_runner.timer.timeline import Event

CYCLES_PER_SECOND = 2e9  # about the highest clock of any GPU


class Gpu:
    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise RuntimeError("torch finds no GPU")
        # Left to itself, the profiler shuts CUPTI down after each lap.
        os.environ.setdefault("TEARDOWN_CUPTI", "0")
        about = torch.cuda.get_device_properties(torch.cuda.current_device())
        self.name: str = about.name
        self._l2_bytes: int = about.L2_cache_size
        self._random, self._filler = random.Random(), _bytes(0)
        self._conditions: Conditions | None = None
        with self.recording():  # the first time is slow
            self.flush()
        self.release()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """No other job times meanwhile."""
        with open_gpu() as gpu:
            self._conditions = Conditions(gpu.bus)
            yield

    def conditions(self) -> Conditions | None:
        """Only the timer that holds the GPU tells them."""
        if self._conditions:
            self._conditions.forget()
            self._conditions.sample()
        return self._conditions

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Event]]:
        """One lap. The list is filled at its end."""
        # Where its tensors lie shifts a kernel's time, so each lap has them somewhere else.
        gaps = [_bytes(self._random.randrange(1, 64) * step) for step in (8 << 10, 2 << 20)]
        self._filler = _bytes(2 * self._l2_bytes)
        gaps.append(_bytes(self._random.randrange(1, 32) * (2 << 20)))
        events: list[Event] = []
        kinds = torch.profiler.ProfilerActivity
        with torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA]) as profiler:
            yield events
        with tempfile.TemporaryDirectory() as folder:
            profiler.export_chrome_trace(path := os.path.join(folder, "trace.json"))
            with open(path, encoding="utf-8", errors="replace") as file:
                events += json.load(file, strict=False)["traceEvents"]

    def flush(self, pause: float = 0) -> None:
        """Whatever the test did before, a call starts with none of it running or in L2.

        The GPU then spins for `pause` seconds, while the call queues its work.
        """
        if self.wait():
            with contextlib.suppress(RuntimeError):  # inside `vmap` and its like
                self._filler.zero_()
            self.wait()
            if pause:
                torch.cuda._sleep(int(pause * CYCLES_PER_SECOND))

    def wait(self) -> bool:
        """False while a CUDA graph is being captured, or once a kernel has faulted."""
        try:
            if torch.cuda.is_current_stream_capturing():
                return False
            torch.cuda.synchronize()
        except RuntimeError:
            return False
        return True

    def release(self) -> None:
        """The next timer needs the memory."""
        self._filler = _bytes(0)
        torch.cuda.empty_cache()


def _bytes(count: int) -> Any:
    return torch.empty(count, dtype=torch.uint8, device="cuda")
