"""Holds a sample of a launch's PTX against the source's meaning, and follows up its hazards."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from passblame_runner.records import Location
from passblame_runner.semantics.differences import Difference
from passblame_runner.semantics.execution import DEFAULT_BUDGET, allowance
from passblame_runner.semantics.ir.barriers import barrier_between
from passblame_runner.semantics.model import Call, Fault, FaultKind, NotJudged
from passblame_runner.semantics.program import Program
from passblame_runner.semantics.ptx import launch, positions, sample
from passblame_runner.semantics.ptx.expectation import Expectation
from passblame_runner.semantics.ptx.launch import Binary, Run
from passblame_runner.semantics.ptx.races import Hazard, Party
from passblame_runner.semantics.ptx.spaces import SHARED, TENSOR
from passblame_runner.semantics.ptx.syntax import Instruction
from passblame_runner.semantics.reference import Reference

BUDGET = 2 * DEFAULT_BUDGET
MAX_RACES = 32  # pairs of lines that are each followed alone


@dataclass(frozen=True)
class Flaw:
    """Something that the compiled kernel does, and its source does not."""

    difference: Difference
    location: Location | None = None
    excerpt: str = ""
    race: Hazard | None = None
    lines: tuple[Location, ...] = ()  # of a race's two accesses, the earlier first


@dataclass(frozen=True)
class Outcome:
    # The races and deadlocks that the source has too, each with its part of the PTX.
    races: tuple[tuple[Fault, str], ...] = ()
    flaw: Flaw | None = None
    instances: int = 0  # that were executed


def check(
    reference: Reference, binary: Binary, last: Callable[[], Program | None] = lambda: None
) -> Outcome:
    """Raises NotJudged. `last` gives a later module that is known to agree with the source."""
    if reference.execution.machine.broken_hint:
        raise NotJudged("its source breaks a hint, on which the lowering relies")
    return _Check(reference, binary, last).outcome()


class _Check:
    def __init__(
        self, reference: Reference, binary: Binary, last: Callable[[], Program | None]
    ) -> None:
        self.source, self.binary, self.last = reference.program, binary, last
        self.machine, self.call = reference.execution.machine, reference.call
        geometry = binary.geometry(self.call.grid)
        self.batches = sample.batches(self.source, reference.execution, geometry.threads)
        self.plain = launch.run(binary, with_bits(self.call, self.source), self.batches, BUDGET)
        self.open = self.machine.unreliable or self.machine.stray_write is not None

    def outcome(self) -> Outcome:
        flaw, faults = self._flaw(self.plain), dict[Fault, str]()
        raced, trap = None, self.plain.trap
        if (
            flaw
            and trap
            and trap.instruction.opcode.startswith("mbarrier")
            and _waits_by_hand(self.source)
        ):
            faults[Fault(FaultKind.DEADLOCK, str(trap), flaw.location)] = flaw.excerpt
        for hazard in self._harmful():
            lines = tuple(self._lines(each.instruction) for each in (hazard.earlier, hazard.later))
            found = self._raced(hazard, lines)
            if self._is_own(hazard, lines):
                faults[self._fault(hazard, lines)] = found.excerpt
            else:
                raced = raced or found
        # The order that the warps happened to take may be what is wrong with the values.
        flaw = raced or (None if faults else flaw)
        return Outcome(tuple(faults.items()), flaw, sum(map(len, self.batches)))

    def _expect(self, program: Program) -> Expectation:
        return Expectation(program, self.call, self.batches, allowance(self.machine), self.plain)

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
        if run.trap:
            # With a branch on a float tie, or on an undefined value, the source may do so too.
            sure = not self._expected.open and not self._fails_assertion
            return (
                self._at(Difference(f"the compiled kernel {run.trap}"), run.trap.instruction)
                if sure
                else None
            )
        found = self._expected.difference(run)
        if found and self._expected_at_last and not self._expected_at_last.difference(run):
            found = None
        for writes in (True, False):
            stray = run.memory.strays.get(writes)
            if stray and (writes or not self.machine.stray_reads) and not self._expected.open:
                message = f"the compiled kernel {'writes' if writes else 'reads'} {stray.where}"
                return self._at(
                    Difference(message, found.values if found else None), stray.instruction
                )
        if found is None:
            return None
        stores = (each.last_store(found.address) for each in run.memory.allocations)
        return self._at(found, next(filter(None, stores), None))

    @property
    def _fails_assertion(self) -> bool:
        return any(each.kind is FaultKind.FAILED_ASSERTION for each in self.machine.faults)

    def _at(self, difference: Difference, instruction: Instruction | None) -> Flaw:
        if instruction is None:
            return Flaw(difference)
        line = next(iter(self._lines(instruction)), None)
        return Flaw(difference, line, positions.excerpt(self.binary.text, [instruction]))

    def _lines(self, instruction: Instruction) -> list[Location]:
        return positions.source_lines(launch.load(self.binary.text).module, instruction)

    def _harmful(self) -> Iterator[Hazard]:
        """One hazard for each pair of lines whose other order gives other results."""
        by_instructions: dict[tuple[str, Instruction, Instruction], list[Hazard]] = {}
        for each in self.plain.hazards:
            key = each.region, each.earlier.instruction, each.later.instruction
            by_instructions.setdefault(key, []).append(each)
        groups: dict[object, list[Hazard]] = {}
        for (region, *both), hazards in by_instructions.items():
            pair = frozenset(tuple(self._lines(each)) for each in both)
            groups.setdefault((region, pair), []).extend(hazards)
        if not groups or not self._matter(self.plain.hazards):
            return
        found = inside = False
        for at, hazards in enumerate(groups.values()):
            own_memory = hazards[0].region in (SHARED, TENSOR)
            if at >= MAX_RACES and found:
                return
            if not (inside and own_memory) and (len(groups) == 1 or self._matter(hazards)):
                found, inside = True, inside or own_memory
                yield hazards[0]
        if not found:  # it takes several at once
            yield self.plain.hazards[0]

    def _matter(self, hazards: Sequence[Hazard]) -> bool:
        call, limit = with_bits(self.call, self.source), 2 * self.plain.work + 1e8
        try:
            other = launch.run(self.binary, call, self.batches, limit, hazards)
        except NotJudged:
            return True
        if (
            bool(other.trap) != bool(self.plain.trap)
            or other.memory.strays.keys() - self.plain.memory.strays.keys()
        ):
            return True
        if other.memory.leaves_the_same(self.plain.memory):
            return False
        return self.open or self._expected.open or bool(self._flaw(other) or self._flaw(self.plain))

    def _is_own(self, hazard: Hazard, lines: tuple[list[Location], ...]) -> bool:
        """Barriers around shared memory are the compiler's to place. Waits may be the author's."""
        if hazard.region in (SHARED, TENSOR):
            return hazard.earlier.asynchronous and _waits_by_hand(self.source)
        return not (all(lines) and barrier_between(self.source.module, lines[0][0], lines[1][0]))

    def _fault(self, hazard: Hazard, lines: tuple[list[Location], ...]) -> Fault:
        """It lies at the read, if there is one."""
        parties = list(zip((hazard.earlier, hazard.later), lines, strict=True))
        (own, at), (other, beside) = (
            parties if parties[1][0].writes and not parties[0][0].writes else parties[::-1]
        )
        message = _describe(hazard, own, other, at, beside)
        argument = None if hazard.region in (SHARED, TENSOR) else hazard.region.strip("`")
        return Fault(
            FaultKind.RACE, message, next(iter(at), None), True, argument, False, tuple(at[:0:-1])
        )

    def _raced(self, hazard: Hazard, lines: tuple[list[Location], ...]) -> Flaw:
        message = _describe(hazard, hazard.later, hazard.earlier, lines[1], lines[0])
        shown = positions.excerpt(
            self.binary.text, [hazard.earlier.instruction, hazard.later.instruction]
        )
        both = tuple(each[0] for each in lines if each)
        return Flaw(
            Difference(f"in the compiled kernel, {message}"),
            next(iter(lines[1]), None),
            shown,
            hazard,
            both,
        )


def _describe(
    hazard: Hazard, own: Party, other: Party, at: list[Location], beside: list[Location]
) -> str:
    def doing(party: Party) -> str:
        who = "asynchronous work" if party.asynchronous else f"warp {party.warp}"
        return f"{who} {'writes' if party.writes else 'reads'}"

    line = f" (line {beside[0].line})" if beside and beside[:1] != at[:1] else ""
    lacking = "wait" if hazard.earlier.asynchronous else "barrier"
    both = f"{doing(own)} {hazard.region} while {doing(other)} it{line}"
    return f"{both}, with no {lacking} between them"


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
