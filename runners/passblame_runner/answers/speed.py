"""Times a verified answer against its reference, in turns: `python -m` this, beside an order."""

import contextlib
import json
import random
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from passblame_runner import paces
from passblame_runner.answers import side, subjects
from passblame_runner.answers.order import Order
from passblame_runner.device import open_gpu

SECONDS = 20  # after which the rounds so far must do
WARM_UPS = 3


def time_of(run: subjects.Run, flush: torch.Tensor) -> float:
    """In µs, until the whole GPU is idle, so that work on another stream counts too."""
    spent = 0.0

    @contextlib.contextmanager
    def around() -> Iterator[None]:
        nonlocal spent
        flush.zero_()
        torch.cuda.synchronize()
        started = time.perf_counter()
        yield
        torch.cuda.synchronize()
        spent += time.perf_counter() - started

    run(around)
    return spent * 1e6


def main() -> None:
    order = Order.read()
    side.confine(order)
    reference, answer = (next(subjects.trials(order, each)) for each in (True, False))
    runs, times = (reference, answer, reference), [list[float]() for _ in range(3)]
    cache = torch.cuda.get_device_properties(0).L2_cache_size
    flush, turns = torch.empty(2 * cache, dtype=torch.uint8, device="cuda"), random.Random(0)
    with open_gpu():
        for run in runs * WARM_UPS:
            time_of(run, flush)
        until = time.monotonic() + SECONDS
        for rounds in paces.LOOKS:
            while len(times[0]) < rounds and (len(times[0]) < 5 or time.monotonic() < until):
                for at in turns.sample(range(3), 3):
                    times[at].append(time_of(runs[at], flush))
            found = paces.estimate(times[0], times[1], times[2], 1, paces.OF_A_CALL)
            if found.settled:
                break
    speed = {"times": 1 / found.ratio, "low": 1 / found.high, "high": 1 / found.low}
    Path(order.out).write_text(json.dumps(speed), encoding="utf-8")


if __name__ == "__main__":
    main()
