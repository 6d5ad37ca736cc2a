"""One launch, executed and checked."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from passblame_runner.semantics import launch
from passblame_runner.semantics.fills import Fills
from passblame_runner.semantics.launch import Ids
from passblame_runner.semantics.machine import Cause, Grade, Machine, Mode, OutOfWork
from passblame_runner.semantics.memory import Memory, element_format
from passblame_runner.semantics.model import Call, Fault, FaultKind, NotJudged
from passblame_runner.semantics.program import Program, refusing_malformed_ir
from passblame_runner.semantics.races import AccessLog, Race, Use

# Work is counted, not timed, so that a verdict does not depend on the machine. A unit is about a
# nanosecond on one core of a recent server.
DEFAULT_BUDGET = 20e9


class Execution:
    """The outcome of `execute`. The call's storages are unchanged until `commit`."""

    def __init__(self, machine: Machine, batches: Sequence[Ids], faults: Sequence[Fault]) -> None:
        self.machine = machine
        self.batches = batches
        self.faults = tuple(faults)
        # Doubtful values that may have been used too, unseen beneath the mark of one that was.
        self.overshadowed = tuple(
            machine.fault(cause, certain=False)
            for cause, grade in machine.marked
            if machine.used and grade is Grade.DOUBTFUL and cause not in machine.faults
        )
        self.sampled = sum(map(len, batches)) < math.prod(machine.grid)

    def commit(self) -> None:
        for buffer in self.machine.memory.buffers.values():
            if buffer.written:
                np.copyto(buffer.storage.data, buffer.data)


def start(program: Program, call: Call, mode: Mode, limit: float, exact: bool = False) -> Machine:
    return Machine(Memory(call), call.grid, program.aliases, mode, limit, exact)


def repeat(program: Program, call: Call, machine: Machine, batches: Sequence[Ids]) -> Machine:
    """Runs given batches on a new machine."""
    try:
        with refusing_malformed_ir():
            launch.run(program, call, machine, batches)
    except OutOfWork:
        raise NotJudged("it does far more work than the source module") from None
    return machine


def allowance(machine: Machine) -> float:
    """The work that another module may take, given what the source took."""
    return 10 * machine.work + 2e9


def execute(
    program: Program,
    call: Call,
    *,
    budget: float = DEFAULT_BUDGET,
    check_faults: bool = True,
    fills: Fills | None = None,
    sample: Sequence[Ids] | None = None,
) -> Execution:
    """Raises NotJudged when the launch cannot be followed. A `sample` has the grid's two ends."""
    with refusing_malformed_ir():
        mode = Mode.FAULTS if check_faults else Mode.VALUES
        machine, batches = _run(program, call, budget, mode, fills or {}, sample)
        if check_faults:
            _uncover(program, call, machine, batches)
        if machine.log:
            races = list(machine.log.races())
            if machine.log.unsure and not program.order_matters:
                races += _races_among(program, call, machine, sorted(machine.log.unsure))
            machine.handed_over = {machine.line(each) for each in machine.log.handed_over}
            machine.log = None
            _report_races(program, call, machine, batches, races)
    execution = Execution(machine, batches, list(machine.faults.values()) if check_faults else [])
    faults = [
        # What an instance finds in memory may be up to those that were left out.
        dataclasses.replace(fault, certain=False)
        if execution.sampled and (program.order_matters or fault.kind is FaultKind.UNWRITTEN_READ)
        else fault
        for fault in execution.faults
    ]
    execution.faults = tuple(dict.fromkeys(sorted(faults, key=lambda fault: not fault.certain)))
    return execution


def _run(
    program: Program,
    call: Call,
    budget: float,
    mode: Mode,
    fills: Fills,
    sample: Sequence[Ids] | None,
) -> tuple[Machine, list[Ids]]:
    total, size = math.prod(call.grid), launch.batch_size(program)
    for ends_only in (False, True):
        # A sample was chosen by an estimate of its work, and not as it runs.
        limit = budget * (1 if ends_only else 3 if sample else 1.25)
        # No test sees a sample's values, and its estimate leaves out a GPU's slower arithmetic.
        machine = start(program, call, mode, limit, exact=bool(sample))
        machine.fills, machine.needs_held = fills, bool(sample)
        machine.log = AccessLog() if machine.thorough and total > 1 else None
        batches = sample or launch.within_budget(machine, size, budget)
        try:
            ends = [range(0, total, max(total - 1, 1))]
            return machine, launch.run(program, call, machine, ends if ends_only else batches)
        except OutOfWork:
            if total <= 2:
                break
    raise NotJudged("its first and last program instances alone exceed the budget, or never end")


def _uncover(program: Program, call: Call, machine: Machine, batches: list[Ids]) -> None:
    """An element carries one mark. Runs again without those that were reported, for the rest."""
    last, unmarked, work = machine, set[Cause](), allowance(machine)
    while True:
        undefined = {cause for cause, grade in last.marked if grade is Grade.UNDEFINED}
        certain = {cause for cause, fault in machine.faults.items() if fault.certain}
        used = undefined & last.used
        if not used or len(undefined) < 2 or undefined <= certain:
            return
        unmarked |= used & certain or used
        last = start(program, call, Mode.VALUES, work, machine.exact)
        last.racy_reads, last.unmarked = machine.racy_reads, unmarked
        with contextlib.suppress(NotJudged):
            repeat(program, call, last, batches)
        work -= last.work
        machine.faults |= {
            cause: last.faults[cause] for cause in last.faults if cause in last.used - certain
        }


def _races_among(program: Program, call: Call, machine: Machine, ids: list[int]) -> list[Race]:
    """Runs a few instances again by themselves, so that what they store can be kept."""
    again = start(program, call, Mode.FAULTS, allowance(machine), machine.exact)
    again.log = log = AccessLog()
    repeat(program, call, again, launch.in_batches(np.array(ids), launch.batch_size(program)))
    return [race for race in log.races() if race.entry.use is not Use.READ]


def _report_races(
    program: Program, call: Call, machine: Machine, batches: list[Ids], races: list[Race]
) -> None:
    reads = [race for race in races if race.entry.use is Use.READ]
    probe = start(program, call, Mode.VALUES, allowance(machine), machine.exact)
    if reads:
        # A read that races does no harm if its value is thrown away, so follow it.
        for race in reads:
            probe.racy_reads.setdefault(race.entry.op, {})[race.buffer.storage.address] = (
                race.writers
            )
        repeat(program, call, probe, batches)
        _uncover(program, call, probe, batches)
    harmful = [race for race in reads if race.entry.cause() in probe.faults]
    harmful += [race for race in races if race.entry.use is not Use.READ]
    # The read and the write of one update are one race. Any further statement is another.
    named: set[Cause] = set()
    for race in harmful:
        if race.entry.cause() in named:
            race = dataclasses.replace(
                race, entry=race.other, other=race.entry, instances=race.instances[::-1]
            )
        if race.entry.cause() not in named:
            machine.report(race.entry.cause(_describe(race, machine)))
            machine.unreliable = True
        named |= {race.entry.cause(), race.other.cause()}


def _describe(race: Race, machine: Machine) -> str:
    def program(instance: int) -> str:
        ids = np.unravel_index(instance, machine.grid[::-1])[::-1]
        used = ids[: max((axis for axis, n in enumerate(machine.grid) if n > 1), default=0) + 1]
        return f"program {used[0]}" if len(used) == 1 else f"program ({', '.join(map(str, used))})"

    extent = race.entry.access.extent
    offset = race.position
    if extent.tensor:
        offset *= race.entry.access.width
        offset = (offset - extent.tensor.offset) // element_format(extent.tensor).width
    own, other = machine.line(race.entry.cause()), machine.line(race.other.cause())
    first = {Use.READ: "reads", Use.WRITE: "writes", Use.ATOMIC: "updates"}[race.entry.use]
    second = {
        Use.READ: "reads it",
        Use.WRITE: "writes another value there",
        Use.ATOMIC: "updates it atomically",
    }[race.other.use]
    line = f" (line {other.line})" if other and other != own else ""
    return (
        f"{program(race.instances[0])} {first} `{extent.name}` at offset {offset:,} while "
        f"{program(race.instances[1])} {second}{line}, with nothing to order them"
    )
