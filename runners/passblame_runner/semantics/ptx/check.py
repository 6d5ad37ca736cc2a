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
from passblame_runner.semantics.ir.barriers import barrier_between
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


def check(reference: Reference, binary: Binary, last: Last = lambda: None) -> Outcome:
    """Raises NotJudged. `last` gives a later module that is known to agree with the source."""
    if reference.execution.machine.broken_hint:
        raise NotJudged("its source breaks a hint, on which the lowering relies")
    return _Check(reference, binary, last).outcome()


def sampled_run(reference: Reference, binary: Binary, limit: float = BUDGET) -> Run:
    source, execution = reference.program, reference.execution
    call, threads = with_bits(reference.call, source), binary.geometry(reference.call.grid).threads
    for batches in sample.samples(source, execution, threads):
        with contextlib.suppress(Unanswered):
            return launch.run(binary, call, batches, limit)
    raise NotJudged("its blocks wait for one another in a way that no sample of them can follow")


class _Check:
    def __init__(self, reference: Reference, binary: Binary, last: Last) -> None:
        self.source, self.binary, self.last = reference.program, binary, last
        self.machine, self.call = reference.execution.machine, reference.call
        self.plain = sampled_run(reference, binary)
        self.open = self.machine.unreliable or self.machine.stray_write is not None

    def outcome(self) -> Outcome:
        flaw, raced, faults = self._flaw(self.plain), None, dict[Fault, str]()
        trap = self.plain.trap
        by_hand = (FaultKind.DEADLOCK, FaultKind.RACE)
        if flaw and trap and trap.kind in by_hand and _waits_by_hand(self.source):
            faults[Fault(trap.kind, str(trap), flaw.location)] = flaw.excerpt

        def is_wrong(run: Run) -> bool:
            return self.open or self._expected.open or bool(flaw or self._flaw(run))

        for race in hazards.races(self.plain, is_wrong):
            fault = race.fault()
            if self._is_own(race):
                faults[fault] = race.excerpt
            elif raced is None:
                difference = Difference(f"in the compiled kernel, {fault.message}")
                raced = Flaw(difference, fault.location, race.excerpt, race)
        # The order that the warps happened to take may be what is wrong with the values.
        flaw = raced or (None if faults else flaw)
        return Outcome(tuple(faults.items()), flaw, sum(map(len, self.plain.batches)))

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
        if self.open:
            return None
        if trap := run.trap:
            # After a branch on a float tie, the source may do so too.
            asserted = any(each.kind is FaultKind.FAILED_ASSERTION for each in self.machine.faults)
            if self._expected.open or asserted:
                return None
            return self._at(Difference(f"the compiled kernel {trap}"), trap.instruction)
        found = self._expected.difference(run)
        if found and self._expected_at_last and not self._expected_at_last.difference(run):
            found = None
        for writes in (True, False):
            stray = run.memory.strays.get(writes)
            if stray and (writes or not self.machine.stray_reads) and not self._expected.open:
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
        if not race.in_global_memory:
            return race.hazard.earlier.asynchronous and _waits_by_hand(self.source)
        first, second = race.lines
        return not (first and second and barrier_between(self.source.module, first[0], second[0]))


def _waits_by_hand(source: Program) -> bool:
    return any(op.name.endswith(("local_alloc", "tmem_alloc")) for op in source.module.walk())


def with_bits(call: Call, source: Program) -> Call:
    """PTX does not say which 16-bit float a parameter is, so it is passed as its bits."""
    arguments = [
        int(kind.element.encode(kind.element.round(np.array([given])))[0])
        if isinstance(given, float) and kind.element.is_narrow
        else given
        for given, kind in zip(call.arguments, source.parameters, strict=False)
    ]
    return dataclasses.replace(call, arguments=tuple(arguments))
