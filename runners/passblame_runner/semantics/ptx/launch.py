"""A compiled kernel, and runs of some of its instances on a call's arguments."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from passblame_runner.collector import collector_paused
from passblame_runner.records import Location
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.machine import OutOfWork
from passblame_runner.semantics.memory import Memory, element_format
from passblame_runner.semantics.model import Call, Descriptor, NotJudged, ParseError, Storage
from passblame_runner.semantics.program import refusing_malformed_ir
from passblame_runner.semantics.ptx import parameters, positions, schedule, syntax, tensor_maps
from passblame_runner.semantics.ptx.names import STATIC
from passblame_runner.semantics.ptx.program import Program, build
from passblame_runner.semantics.ptx.races import Hazard
from passblame_runner.semantics.ptx.regions import History
from passblame_runner.semantics.ptx.spaces import GlobalMemory, Spaces
from passblame_runner.semantics.ptx.threads import Budget, Geometry, Threads, Trap

SCRATCH = 0x7C << 56  # the address of the memory in which instances build descriptors
MAX_POLLS = 2000
_NUMBERS = re.compile(r"-?\d{1,20}(\s*,\s*-?\d{1,20})*")


@lru_cache(maxsize=8)
@collector_paused()
def load(text: str) -> Program:
    """Raises NotJudged for any text that it cannot run."""
    try:
        with refusing_malformed_ir():
            return build(syntax.parse(text))
    except ParseError as error:
        raise NotJudged(f"the PTX could not be read: {error}") from error


@dataclass(frozen=True)
class Binary:
    text: str
    metadata: Mapping[str, Any]  # what the compiler tells its launcher

    def geometry(self, grid: tuple[int, int, int]) -> Geometry:
        x, y, z = self.metadata.get("cluster_dims") or (self.metadata.get("num_ctas", 1), 1, 1)
        return Geometry(grid, load(self.text).block, (x, y, z))

    def source_lines(self, instruction: syntax.Instruction) -> list[Location]:
        return positions.source_lines(load(self.text).module, instruction)

    def excerpt(self, *instructions: syntax.Instruction) -> str:
        return positions.excerpt(self.text, instructions)


@dataclass(frozen=True)
class Run:
    binary: Binary
    call: Call
    batches: Sequence[Array]
    memory: GlobalMemory
    hazards: Sequence[Hazard]
    trap: Trap | None
    work: float

    def again(self, swapped: Sequence[Hazard]) -> "Run":
        """With each of these hazards going the other way."""
        return run(self.binary, self.call, self.batches, 2 * self.work + 1e8, swapped)

    def commit(self) -> None:
        for allocation in (each for each in self.memory.allocations if each.stores):
            storage = allocation.storage
            np.copyto(storage.data, allocation.holding(storage.parts()))


def run(
    binary: Binary,
    call: Call,
    batches: Sequence[Array],
    limit: float,
    swapped: Sequence[Hazard] = (),
    may_wait: bool = False,
) -> Run:
    """The call's storages stay as they are until the run is committed.

    If its instances `may_wait` for one another, a wait that seems endless raises Unanswered.
    """
    program, geometry = load(binary.text), binary.geometry(call.grid)
    history, budget, trap, now = (
        History(searching=not swapped),
        Budget(limit, MAX_POLLS if may_wait else math.inf),
        None,
        1,
    )
    for hazard in swapped:
        history.swaps.setdefault(hazard.time, []).extend(filter(None, [hazard.swap]))
    shared = program.layout.dynamic_shared + (binary.metadata.get("shared") or 0)
    with refusing_malformed_ir():
        memory = _global_memory(binary, call, geometry, history)
        try:
            for ids in batches:
                threads = Threads(geometry, ids, budget, now)
                threads.provide(Spaces(threads, memory, shared, program.layout.sizes["local"]))
                try:
                    schedule.run(program, threads)
                finally:
                    history.all_met(ended=True)
                now = threads.clocks.now
        except Trap as error:
            trap = error.with_traceback(None)
        except OutOfWork:
            raise NotJudged("the PTX of the blocks that are needed exceeds the budget") from None
    return Run(binary, call, batches, memory, history.hazards, trap, budget.work)


def _global_memory(
    binary: Binary, call: Call, geometry: Geometry, history: History
) -> GlobalMemory:
    program, described = load(binary.text), iter(binary.metadata.get("tensordesc_meta") or ())

    def tensor_map(descriptor: Descriptor) -> bytes:
        return tensor_maps.encode(
            descriptor, next(described, {}), element_format(descriptor.base).width
        )

    formal, layout = program.entry.parameters, program.layout
    sizes = [each.size for each in formal]
    packed = parameters.pack(
        call.arguments, sizes, lambda t: t.storage.address + t.offset, tensor_map, SCRATCH
    )
    given, static = (
        dict(zip(formal, packed, strict=True)),
        np.zeros(layout.sizes["static"], np.uint8),
    )
    for variable, offset in layout.static.items():
        data = given.get(variable) or _initial(variable)
        static[offset : offset + len(data)] = np.frombuffer(data, np.uint8)
    blocks = math.prod(geometry.grid) * math.prod(geometry.cluster)
    scratch = np.zeros(blocks * (binary.metadata.get("global_scratch_size") or 0), np.uint8)
    own = [Storage(STATIC, static), Storage(SCRATCH, scratch)]
    return GlobalMemory(Memory(call), own, layout.static[formal[-1]] + sizes[-1], history)


def _initial(variable: syntax.Variable) -> bytes:
    if not variable.initial:
        return b""
    if not _NUMBERS.fullmatch(variable.initial):
        raise NotJudged(f"the PTX gives `{variable.name[:60]}` a first value that is not known")
    size, numbers = variable.width, map(int, variable.initial.split(","))
    return b"".join((each % (1 << 8 * size)).to_bytes(size, "little") for each in numbers)
