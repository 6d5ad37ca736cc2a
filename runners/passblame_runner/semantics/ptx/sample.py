"""Chooses the instances whose PTX is executed, among those that the source ran."""

from collections.abc import Iterator

import numpy as np

from passblame_runner.semantics import launch
from passblame_runner.semantics.execution import Execution
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.program import Program

THREADS = 4096  # up to about so many, an instruction costs little more than for one
WORK = 6e7  # of the source, for the whole sample
FEWEST, MOST = 4, 32
IN_TURN = 4  # that run one after another, where their order matters
RESIDENT = 1 << 18  # threads; about what a GPU holds at once
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fall evenly, and in step with no axis of the grid


def _ran(execution: Execution) -> Array:
    return np.concatenate([launch.as_array(each) for each in execution.batches])


def samples(source: Program, execution: Execution, threads: int) -> Iterator[list[Array]]:
    """Each in batches. The next is for when some of its instances wait for ever."""
    yield _spread(source, execution, threads)
    ran = _ran(execution)
    yield launch.in_batches(ran[:IN_TURN], 1)  # an instance may wait for all that come before it
    if len(ran) * threads <= RESIDENT:  # or for all others
        yield [ran]


def _spread(source: Program, execution: Execution, threads: int) -> list[Array]:
    """The two ends, one that makes each load and store, and others between."""
    chosen, machine = _ran(execution), execution.machine
    affordable = min(THREADS // threads, int(WORK * len(chosen) / max(machine.work, 1)))
    count = IN_TURN if source.order_matters else min(max(affordable, FEWEST), MOST)
    if len(chosen) > count:
        needed = dict.fromkeys([int(chosen[0]), int(chosen[-1]), *machine.makers.values()])
        between = chosen[(np.arange(1, 2 * count) * _GOLDEN % 1 * len(chosen)).astype(int)]
        size = min(max(count, len(needed)), MOST)
        chosen = np.sort(list(needed | dict.fromkeys(between.tolist()))[:size])
    return launch.in_batches(chosen, 1 if source.order_matters else len(chosen))
