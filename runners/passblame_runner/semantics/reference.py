"""Holds what a later module, or a GPU, leaves in memory against what the source module does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from passblame_runner.semantics.differences import Comparison, Difference
from passblame_runner.semantics.execution import DEFAULT_BUDGET, allowance, execute, repeat, start
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.launch import Ids
from passblame_runner.semantics.machine import Machine, Mode, NeverEnds
from passblame_runner.semantics.memory import Buffer
from passblame_runner.semantics.model import Call, FaultKind, NotJudged, Storage
from passblame_runner.semantics.program import Program
from passblame_runner.semantics.spans import NOWHERE, PAGE, Spans


@dataclass(frozen=True)
class Sample:
    """The instances to execute, which may be all, where the storages hold only what they touch."""

    batches: Sequence[Ids]
    writes: Mapping[int, Spans] | None  # of the whole grid, by storage address, if they are known


class Reference:
    """The source module's meaning for one launch. Commit its execution only after comparing.

    The execution loses precision as a GPU does, and what agrees with it is right. A pass may move
    those losses, so what does not agree is judged again, with the source's exact arithmetic.
    """

    def __init__(
        self,
        program: Program,
        call: Call,
        *,
        budget: float = DEFAULT_BUDGET,
        sample: Sample | None = None,
    ) -> None:
        self._writes = sample.writes if sample else None
        batches = sample.batches if sample else None
        self.execution = execute(program, call, budget=budget, sample=batches)
        self.program, self.call, self._budget = program, call, budget
        self._source = self.execution.machine
        self._batches = self.execution.batches
        self._bounded: dict[Mode, Machine] = {}

    def compare(self, other: Program) -> Difference | None:
        """None if `other` is a legal compile of the source, as far as this launch shows."""
        if self._source.unreliable:
            return None
        machine = start(other, self.call, Mode.VALUES, allowance(self._source), self._source.exact)
        try:
            found = self._module_difference(repeat(other, self.call, machine, self._batches))
        except NotJudged as obstacle:
            # What went wrong before the run was given up still counts.
            found = self._stray(machine)
            if isinstance(obstacle, NeverEnds):
                found = Difference(f"in the compiled kernel, {obstacle}")
            if not found or self._bounds(Mode.BOUNDS).unreliable:
                raise
        if found and (self._source.approximated or machine.approximated):
            self._run_exactly(self._batches)
            return self.compare(other)
        if not found or not self.program.order_matters or all(len(b) == 1 for b in self._batches):
            return found
        # In a batch, a pass that reshapes a loop changes whose atomic comes first, and so who gets
        # which ticket. One instance after another, both modules see the same order.
        self._run_exactly([range(i, i + 1) for batch in self._batches for i in batch])
        self._bounded = {}
        return self.compare(other)

    def compare_memory(
        self, results: Mapping[Storage, Array], strays: Mapping[Storage, int] | None = None
    ) -> Difference | None:
        """None if a GPU may rightly have left these bytes in the storages.

        `strays` gives the start of a page that changed, and that no instance writes.
        """
        source, sampled = self._source, self.execution.sampled
        if source.unreliable or source.stray_write or self.execution.machine.broken_hint:
            return None
        if sampled and self.program.order_matters:
            return None
        for storage, data in results.items():
            expected = source.memory.buffers.get(storage.address) or Buffer(storage, storage.data)
            actual = Buffer(storage, np.frombuffer(data, np.uint8))
            if len(storage.data) and (found := self._differ(expected, actual, Mode.DEVICE, None)):
                if source.approximated:
                    self._run_exactly(self._batches)
                    return self.compare_memory(results, strays)
                return None if self._bounds(Mode.DEVICE).unreliable else found
        for storage, first in (strays or {}).items():
            name = source.memory.buffer(storage).whole.name
            return Difference(
                f"the GPU changed the storage of `{name}` in bytes {first:,} to "
                f"{min(first + PAGE, len(storage.data)) - 1:,}, where the source writes nothing"
            )
        return None

    def _run_exactly(self, batches: Sequence[Ids]) -> None:
        limit = max(self._budget, allowance(self._source))
        machine = start(self.program, self.call, Mode.VALUES, limit, exact=True)
        self._source, self._batches = repeat(self.program, self.call, machine, batches), batches

    def _bounds(self, mode: Mode) -> Machine:
        """The source again, with an error bound on every value."""
        if mode not in self._bounded:
            machine = start(self.program, self.call, mode, allowance(self._source))
            self._bounded[mode] = repeat(self.program, self.call, machine, self._batches)
        return self._bounded[mode]

    def _bounded_buffer(self, mode: Mode, address: int) -> Buffer | None:
        return self._bounds(mode).memory.buffers.get(address)

    def _differ(
        self, expected: Buffer, actual: Buffer, mode: Mode, machine: Machine | None
    ) -> Difference | None:
        bounded = partial(self._bounded_buffer, mode, expected.storage.address)
        only_stored = mode is Mode.DEVICE and self.execution.sampled
        causes = machine.causes if machine else {}
        address = expected.storage.address
        written = None if self._writes is None else self._writes.get(address, NOWHERE)
        with np.errstate(all="ignore"):
            return Comparison(expected, actual, bounded, causes, only_stored, written).difference()

    def _stray(self, machine: Machine) -> Difference | None:
        """A read counts too, whatever becomes of its value: on a GPU it can end the launch."""
        source = self._source
        if machine.stray_write and not source.stray_write:
            return Difference(f"the compiled kernel {machine.stray_write.message}")
        for argument, fault in machine.stray_reads.items():
            # A pass may lose track of the argument that a pointer comes from.
            known = source.stray_reads and (argument is None or None in source.stray_reads)
            if not known and argument not in source.stray_reads:
                return Difference(f"the compiled kernel {fault.message}")
        return None

    def _module_difference(self, machine: Machine) -> Difference | None:
        ours, theirs = self._source.memory.buffers, machine.memory.buffers
        found = None
        for address, buffer in (ours | theirs).items():
            untouched = Buffer(buffer.storage, buffer.storage.data)
            expected, actual = ours.get(address, untouched), theirs.get(address, untouched)
            if not found and (expected.written or actual.written):
                found = self._differ(expected, actual, Mode.BOUNDS, machine)
        if stray := self._stray(machine):
            found = Difference(stray.message, found.values if found else None)
        for fault in machine.faults.values():
            if found is None and fault.kind is FaultKind.FAILED_ASSERTION:
                found = Difference(f"the compiled kernel {fault.message}")
        # When a branch of the source hangs on a float tie, either path is right.
        return None if found and self._bounds(Mode.BOUNDS).unreliable else found
