"""Holds a sample of a launch's PTX against the source's meaning, and says whose each fault is."""

import contextlib
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from passblame_runner.records import Location
from passblame_runner.semantics.differences import Difference
from passblame_runner.semantics.execution import DEFAULT_BUDGET, allowance
from passblame_runner.semantics.model import Call, Fault, FaultKind, NotJudged
from passblame_runner.semantics.program import Program
from passblame_runner.semantics.ptx import hazards, launch, sample
from passblame_runner.semantics.ptx.expectation import Expectation
from passblame_runner.semantics.ptx.hazards import Race
from passblame_runner.semantics.ptx.launch import Binary, Run
from passblame_runner.semantics.ptx.syntax import Instruction
from passblame_runner.semantics.reference import Reference
from passblame_runner.semantics.turns import Unanswered

BUDGET = 2 * DEFAULT_BUDGET
Last = Callable[[], Program | None]


@dataclass(frozen=True)
class Flaw:
    """Something that the compiled kernel does, and its source does not."""

    difference: Difference
    location: Location | None = None
    excerpt: str = ""
    race: Race | None = None


@dataclass(frozen=True)
class Outcome:
    # The kernel's own, such as races that the source has too, each with its part of the PTX.
    faults: tuple[tuple[Fault, str], ...] = ()
    flaw: Flaw | None = None
    instances: int = 0  # that were executed
    fragile: bool = False  # a launch that differs only in its floats may show more
    racy_ahead: bool = False  # it races with loads that a pass moved ahead, as it would without


def check(
    reference: Reference, binary: Binary, last: Last = lambda: None, pipelined: bool = True
) -> Outcome:
    """Raises NotJudged. `last` gives a later module that is known to agree with the source.

    Unless the binary is known not to be `pipelined`, the compiler may have moved any load ahead.
    """
    return _Check(reference, binary, last, pipelined).outcome()


def sampled_run(reference: Reference, binary: Binary, limit: float = BUDGET) -> Run:
    source, execution = reference.program, reference.execution
    call, threads = with_bits(reference.call, source), binary.geometry(reference.call.grid).threads
    for batches in sample.samples(source, execution, threads):
        with contextlib.suppress(Unanswered):
            return launch.run(binary, call, batches, limit, may_wait=source.may_wait)
    raise NotJudged("its blocks wait for one another in a way that no sample of them can follow")


class _Check:
    def __init__(self, reference: Reference, binary: Binary, last: Last, pipelined: bool) -> None:
        self.source, self.binary, self.last = reference.program, binary, last
        self.machine, self.call = reference.execution.machine, reference.call
        self.plain, self.pipelined = sampled_run(reference, binary), pipelined
        names = {op.name for op in self.source.module.walk()}
        self.partitioned = "ttg.warp_specialize" in names
        self.by_hand = any(name.endswith(("local_alloc", "tmem_alloc")) for name in names)
        # A fault of its own, which is reported, has left the source with no one meaning.
        spoilt = self.machine.unreliable or self.machine.stray_write is not None
        self.spoilt = spoilt and any(each.certain for each in reference.execution.faults)

    def outcome(self) -> Outcome:
        flaw, raced, faults = self._flaw(self.plain), None, dict[Fault, str]()

        def is_wrong(run: Run) -> bool:
            return self.spoilt or self._expected.scattered or self._flaw(run) != flaw

        early = hazards.early_signals(self.plain, self.machine.handed_over)
        for race in (*hazards.races(self.plain, is_wrong), *early):
            ways = race.faults()
            if self.by_hand and self.spoilt and not race.in_global_memory:
                continue  # most likely the fault that the source's run has found
            if self._is_own(race):
                # Each further statement in a race is another fault.
                named = {(each.location, each.callers, each.argument) for each in faults}
                new = [
                    each
                    for each in ways
                    if (each.location, each.callers, each.argument) not in named
                ]
                faults |= dict.fromkeys(new[:1], race.excerpt)
                # Other accesses ran in the source's order, so they do not explain a wrong value.
                flaw = None if race.asynchronous or self.by_hand else flaw
            elif raced is None:
                difference = Difference(f"in the compiled kernel, {ways[0].message}")
                raced = Flaw(difference, ways[0].location, race.excerpt, race)
        if flaw and (own := self._own_cause(flaw)):
            faults[own], flaw = flaw.excerpt, None
        open_ = not self.spoilt and (self.machine.unreliable or self._expected.open)
        if flaw and open_:
            if not faults and not raced:
                raise NotJudged(
                    "its PTX gives other values, but its source branches on one that may vary"
                )
            flaw = None
        instances, fragile = (
            sum(map(len, self.plain.batches)),
            open_ or self.plain.memory.history.met,
        )
        return Outcome(tuple(faults.items()), raced or flaw, instances, fragile)

    def _own_cause(self, flaw: Flaw) -> Fault | None:
        trap, hint = self.plain.trap, self.machine.broken_hint
        if trap and self.by_hand and trap.kind in (FaultKind.DEADLOCK, FaultKind.RACE):
            return Fault(trap.kind, str(trap), flaw.location)
        if hint:
            message = f"{hint.message}, and with that {flaw.difference.message}"
            return dataclasses.replace(hint, message=message, certain=True)
        return None

    def _expect(self, program: Program) -> Expectation:
        return Expectation(program, self.call, allowance(self.machine), self.plain)

    @cached_property
    def _expected(self) -> Expectation:
        return self._expect(self.source)

    @cached_property
    def _expected_at_last(self) -> Expectation | None:
        """A pass may lawfully lose precision that the source had, as a sum does in a TF32 dot."""
        last = self.last()
        return self._expect(last) if last else None

    def _flaw(self, run: Run) -> Flaw | None:
        if self.spoilt:
            return None
        if trap := run.trap:
            return self._at(Difference(f"the compiled kernel {trap}"), trap.instruction)
        found = self._expected.difference(run)
        if found and self._expected_at_last and not self._expected_at_last.difference(run):
            found = None
        for writes in (True, False):
            stray = run.memory.strays.get(writes)
            if stray and (writes or not self.machine.stray_reads):
                values = found.values if found else None
                return self._at(
                    Difference(f"the compiled kernel {stray}", values), stray.instruction
                )
        if found is None:
            return None
        stores = (each.last_store(found.address) for each in run.memory.allocations)
        return self._at(found, next(filter(None, stores), None))

    def _at(self, difference: Difference, instruction: Instruction | None) -> Flaw:
        if instruction is None:
            return Flaw(difference)
        line = next(iter(self.binary.source_lines(instruction)), None)
        return Flaw(difference, line, self.binary.excerpt(instruction))

    def _is_own(self, race: Race) -> bool:
        """Barriers around shared memory are the compiler's to place. Waits may be the author's."""
        if self.partitioned or (self.by_hand and (race.hazard.running or race.across_blocks)):
            return True
        if not race.in_global_memory:
            return False
        if race.asynchronous and self.pipelined and not self.by_hand:
            return False
        if race.lines[0] == race.lines[1] and (self.spoilt or self._expected.scattered):
            return True  # one store, with several values for one place
        return not race.is_barred_in(self.source.module)


def with_bits(call: Call, source: Program) -> Call:
    """PTX does not say which 16-bit float a parameter is, so it is passed as its bits."""
    arguments = [
        int(kind.element.encode(kind.element.round(np.array([given])))[0])
        if isinstance(given, float) and kind.element.is_narrow
        else given
        for given, kind in zip(call.arguments, source.parameters, strict=False)
    ]
    return dataclasses.replace(call, arguments=tuple(arguments))
