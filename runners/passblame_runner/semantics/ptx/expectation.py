"""What a module of IR lets some instances leave in memory, to hold a run of their PTX against."""

import dataclasses

import numpy as np

from passblame_runner.semantics import spans
from passblame_runner.semantics.differences import Comparison, Difference
from passblame_runner.semantics.execution import repeat, start
from passblame_runner.semantics.machine import Machine, Mode
from passblame_runner.semantics.memory import Buffer
from passblame_runner.semantics.model import Call, NotJudged, Storage
from passblame_runner.semantics.program import Program
from passblame_runner.semantics.ptx.launch import Run
from passblame_runner.semantics.ptx.spaces import SMALL


class Expectation:
    def __init__(self, program: Program, call: Call, limit: float, like: Run) -> None:
        """Of a large storage it copies only the pages that `like` touched, if those will do."""
        touched = {
            each.storage.address: spans.of_pages(each.pages, len(each.bytes))
            for each in like.memory.allocations
            if each.stores and len(each.bytes) > SMALL
        }

        def executed(parts: dict[int, spans.Spans]) -> Machine:
            machine = start(program, call, Mode.DEVICE, limit)
            for address, buffer in machine.memory.buffers.items():
                buffer.storage = dataclasses.replace(
                    buffer.storage, held=parts.get(address, buffer.storage.held)
                )
            machine.needs_held, machine.in_turn = (
                bool(parts),
                all(len(b) == 1 for b in like.batches),
            )
            return repeat(program, call, machine, like.batches)

        try:
            self._machine = executed(touched)
        except NotJudged:
            if not touched:
                raise
            self._machine = executed({})
        # It branched on a float tie or the like, so another result may be as right.
        self.open = self._machine.unreliable
        self.scattered = any(each.unbounded for each in self._machine.memory.buffers.values())

    def difference(self, run: Run) -> Difference | None:
        memory = self._machine.memory
        ran = {each.storage.address: each for each in run.memory.allocations if each.stores}
        for allocation in ran.values():
            memory.buffer(allocation.storage)
        for address, expected in memory.buffers.items():
            storage: Storage = expected.storage
            if expected.written or address in ran:
                data = ran[address].holding(storage.parts()) if address in ran else storage.data
                with np.errstate(all="ignore"):
                    comparison = Comparison(expected, Buffer(storage, data), lambda: expected, {})  # noqa: B023
                    if found := comparison.difference():
                        return found
        return None
