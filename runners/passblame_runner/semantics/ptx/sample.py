"""Chooses the instances whose PTX is executed."""

import numpy as np

from passblame_runner.semantics import launch
from passblame_runner.semantics.execution import Execution
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.program import Program

# Up to about so many threads, an instruction costs no more than for one.
THREADS = 2048
WORK = 3e7  # of the source, for the whole sample
FEWEST, MOST = 3, 16
IN_TURN = 4  # that run one after another, where their order matters
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fall evenly, and in step with no axis of the grid


def batches(source: Program, execution: Execution, threads: int) -> list[Array]:
    """Of those that the source ran: the two ends, one that makes each store, and others between."""
    ran, machine = (
        np.concatenate([launch.as_array(each) for each in execution.batches]),
        execution.machine,
    )
    affordable = min(THREADS // threads, int(WORK * len(ran) / max(machine.work, 1)))
    count = IN_TURN if source.order_matters else min(max(affordable, FEWEST), MOST)
    if len(ran) <= count or source.may_wait:  # an instance may wait for all that come before it
        chosen = ran[:count]
    else:
        needed = dict.fromkeys([int(ran[0]), int(ran[-1]), *machine.writers.values()])
        between = ran[(np.arange(1, 2 * count) * _GOLDEN % 1 * len(ran)).astype(int)].tolist()
        size = min(max(count, len(needed)), MOST)
        chosen = np.array(list(needed | dict.fromkeys(between))[:size])
    return launch.in_batches(np.sort(chosen), 1 if source.order_matters else len(chosen))
