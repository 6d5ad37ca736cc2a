"""Runs tests with further seeds, and shares the time among them."""

import time
from collections.abc import Iterator, Sequence

from passblame_runner.recording.selection import Seeds
from passblame_runner.worker.worker import USUAL_SEED, Worker


def further_runs(worker: Worker, seeds: Seeds, tests: Sequence[str]) -> Iterator[int]:
    """Sets the worker's seed for each run, and gives the place of the test that is to have it.

    A test has all of its runs before the next, so none runs after one that it usually precedes.
    """
    for at in range(len(tests)):
        now = time.monotonic()
        later = tests[at + 1 :] if seeds.at_least else ()
        owed = seeds.at_least * sum(seeds.costs.get(each, 0) for each in later)
        until = min(now + (seeds.until - now) / (len(tests) - at), seeds.limit - owed)
        for number in range(seeds.count):
            if number >= seeds.at_least and time.monotonic() >= until:
                break
            worker.seed = USUAL_SEED + seeds.first + number
            yield at
