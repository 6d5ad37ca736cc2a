"""Runs threads in lockstep. Those that part take turns, the hindmost first, and merge again.

Threads that poll memory in a loop let the others go first.
"""

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.model import FaultKind, NotJudged
from passblame_runner.semantics.ptx.program import Program, Stretch, blended
from passblame_runner.semantics.ptx.threads import Registers, Threads, Trap

WORK_PER_STEP, WORK_PER_LANE = 3000, 1.5

Waiting = dict[Stretch, Array]  # the threads that stand before each


def run(program: Program, threads: Threads, given: dict[int, Array] | None = None) -> Registers:
    """`given` has the first values of some slots."""
    registers = program.layout.registers(threads)
    for slot, value in (given or {}).items():
        registers[slot] = value
    cost = WORK_PER_STEP + WORK_PER_LANE * threads.all.size
    waiting: Waiting = {program.first: threads.all}
    rested: dict[Stretch, float] = {}  # when the loop that starts there last polled in vain
    while waiting:
        if len(waiting) > 1:
            waiting = dict(sorted(waiting.items(), key=lambda w: (rested.get(w[0], 0), w[0].order)))
        stretch, on = _next(waiting, registers, threads)
        rested.pop(stretch, None)
        threads.budget.spend(cost * (len(stretch.steps) + 2))
        # Computing does the others no harm, if they get their registers back.
        before = [] if on is threads.all else [(slot, registers[slot]) for slot in stretch.kept]
        threads.on = on
        for step in stretch.steps:
            step(registers, threads)
        _send_on(stretch, on, waiting, registers, threads)
        if threads.polled:
            again = (each for each in (stretch.following, *stretch.targets) if each in waiting)
            for start in (each for each in again if each and each.order <= stretch.order):
                rested[start], threads.polled = threads.budget.work, False
        for slot, old in before:
            registers[slot] = blended(on, registers[slot], old)
    return registers


def _next(waiting: Waiting, registers: Registers, threads: Threads) -> tuple[Stretch, Array]:
    """The first threads that can go on."""
    for stretch, there in waiting.items():
        on = there
        if stretch.together and on is not threads.all:
            absent = (threads.live & ~on).reshape(-1, min(stretch.together, threads.width))
            on = on & ~absent.any(-1).repeat(absent.shape[1]).reshape(threads.shape)
        if stretch.gate and (on is there or on.any()):
            on = stretch.gate(registers, threads, on)
        count = -1 if on is there else np.count_nonzero(on)
        if count < 0 or count == np.count_nonzero(there):
            return stretch, waiting.pop(stretch)
        if count:
            waiting[stretch] = there & ~on
            return stretch, on
    raise _stuck(waiting, registers, threads)


def _stuck(waiting: Waiting, registers: Registers, threads: Threads) -> Exception:
    held = [
        stretch.waits_at
        for stretch, on in sorted(waiting.items(), key=lambda item: item[0].order)
        if stretch.gate and stretch.waits_at and (on & ~stretch.gate(registers, threads, on)).any()
    ]
    if not held:
        return NotJudged("the threads of a warp part where the PTX needs them together")
    # The other warps then wait for that one.
    first = next((each for each in held if each.opcode.startswith("mbarrier")), held[0])
    what = "an mbarrier" if first.opcode.startswith("mbarrier") else "a barrier"
    return Trap(f"never ends: it waits for {what} that never completes", first, FaultKind.DEADLOCK)


def _send_on(
    stretch: Stretch, on: Array, waiting: Waiting, registers: Registers, threads: Threads
) -> None:
    parts = [(stretch.following, on)]
    if stretch.choice is not None and (choice := registers[stretch.choice]).dtype == np.bool_:
        count = np.count_nonzero(choice)
        if count == choice.size:
            parts = [(stretch.targets[0], on)]
        elif count:
            parts = [(stretch.targets[0], on & choice), (stretch.following, on & ~choice)]
    elif stretch.choice is not None:
        places = np.unique(threads.full(choice.view(np.uint32))[on]).tolist()
        if places[-1] >= len(stretch.targets):
            raise NotJudged("the PTX jumps past the end of a table")
        parts = [(stretch.targets[at], on & (choice.view(np.uint32) == at)) for at in places]
    for target, some in parts:
        if some is not on and not np.count_nonzero(some):
            continue
        if target is None:
            threads.live = threads.live & ~some
            for notice in threads.on_exit:
                notice()
        else:
            some = some | waiting[target] if target in waiting else some
            whole = some is threads.all or np.count_nonzero(some) == some.size
            waiting[target] = threads.all if whole else some
