"""Follows a launch's addresses without its values, to choose a sample and say what that touches.

Addresses are mostly formulas, so a whole grid of them costs less than the values of a few
instances. Every float, and every integer that only feeds floats or is only stored, is left unknown.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics import launch
from passblame_runner.semantics.execution import start
from passblame_runner.semantics.footprint import Footprint
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ir.parser import parse
from passblame_runner.semantics.ir.tree import Op
from passblame_runner.semantics.machine import Frame, Machine, Mode, OutOfWork
from passblame_runner.semantics.model import Call, NotJudged, Storage
from passblame_runner.semantics.nodes import Function, Node
from passblame_runner.semantics.ops import is_pure
from passblame_runner.semantics.program import Program, refusing_malformed_ir
from passblame_runner.semantics.regions import TERMINATORS, Meaning
from passblame_runner.semantics.spans import Spans
from passblame_runner.semantics.values import Marked, Pointer, Value

BUDGET = 3e8
WIDER = 64  # than the batches of a run with values
RUNS = 8  # of neighbouring instances in a sample, at the least
_LOADS = {"tt.load", "tt.descriptor_load", "tt.descriptor_gather"}
_STORES = {"tt.store", "tt.descriptor_store", "tt.descriptor_reduce", "tt.atomic_rmw"}


class Outline:
    """A program that computes only what may steer an address, a mask or a branch."""

    def __init__(self, text: str) -> None:
        """Raises ParseError or NotJudged, as `load` does."""
        self.steering: set[Op] = set()
        self._idle: dict[Function, set[Node]] = {}
        self._costs: dict[Node, float] = {}
        module = parse(text)
        with refusing_malformed_ir():
            self.program = Program(module, self._adapt)
        # Gluon's shared memory would take its full room for each instance of a wide batch.
        self.usable = not self.program.order_matters and not any(
            op.name.startswith(("ttg.", "ttng.")) and "barrier" not in op.name
            for op in module.walk()
        )

    def _adapt(self, node: Node, meaning: Meaning) -> Meaning:
        if node.function not in self._idle:
            self._idle[node.function] = self._idle_nodes(node.function)
        cost = self._costs[node] = node.cost
        node.cost = 0
        if node in self._idle[node.function]:
            return _skipped(node, self._whole_cost(node))
        hinted = any(name.startswith("tt.") for name in node.op.attributes) and node.outputs
        least = node.result.size if hinted else 0  # a hint is checked in every element

        def run(frame: Frame, *operands: Value) -> Value:
            assert frame.machine.footprint
            frame.machine.footprint.full_work += cost * frame.size
            result = meaning(frame, *operands)
            if cost or least:
                frame.machine.spend(max(_elements(result), least * frame.size))
            return result

        return run

    def _idle_nodes(self, function: Function) -> set[Node]:
        idle: set[Node] = set()
        for node in reversed(list(function.walk())):
            plain = node.outputs and not any(kind.pointer or kind.handle for kind in node.results)
            unneeded = plain and (
                all(kind.element.is_float for kind in node.results)
                or all(user in idle or _only_stores(user, node) for user in node.users)
            )
            if node.op.name in _LOADS and not unneeded:
                self.steering.add(node.op)
            elif unneeded and _has_no_effect(node):
                idle.add(node)
        return idle

    def _whole_cost(self, node: Node) -> float:
        if node.op.name != "tt.call":
            return self._costs.get(node, 0)
        inner = node.function.program.callee(node).bodies
        return sum(self._whole_cost(each) for body in inner for each in body.nodes)


def _only_stores(user: Node, node: Node) -> bool:
    steering = user.inputs[:1] + user.inputs[2:]
    return user.op.name in _STORES and set(node.outputs).isdisjoint(steering)


def _has_no_effect(node: Node) -> bool:
    if node.op.name != "tt.call":
        return is_pure(node.op) or node.op.name in TERMINATORS
    return all(map(_has_no_effect, node.function.program.callee(node).walk()))


def _skipped(node: Node, cost: float) -> Meaning:
    kinds = node.results

    def run(frame: Frame, *operands: Value) -> Value:
        footprint = frame.machine.footprint
        assert footprint
        footprint.full_work += cost * frame.size
        values = [footprint.unknown(frame.machine, kind) for kind in kinds]
        return values[0] if len(values) == 1 else values

    return run


def _elements(value: Value) -> int:
    """That were really made, which a formula's are not."""
    value = value.value if type(value) is Marked else value
    value = value.address if type(value) is Pointer else value
    return value.size if type(value) is np.ndarray else 0


@dataclass(frozen=True)
class Survey:
    footprint: Footprint
    grid: tuple[int, int, int]
    seen: Array  # the instances that were followed
    batch_size: int
    # By storage address, all that the whole grid may write. None where that is not known.
    writes: dict[int, Spans] | None
    # No instance leaves its tensors, or fails an assertion or a hint that was followed.
    sound: bool
    apart: bool  # nor does any touch what another writes

    def sample(self, budget: float, most: float) -> list[Array]:
        """Batches of instances. Those that stand out may take it beyond `budget`, up to `most`."""
        seen, each = self.seen, max(self.footprint.full_work / len(self.seen), 1)
        count, ids = int(budget / each), seen
        if count < len(seen):
            length = max(1, min(count // RUNS, self.batch_size))
            firsts = np.linspace(0, len(seen) - length, max(count // length, 2)).astype(np.int64)
            ids = np.unique(seen[firsts[:, None] + np.arange(length)])
            notable = np.array([*_corners(self.grid), *self.footprint.notable()])
            notable = notable[seen[np.searchsorted(seen, notable)] == notable]
            if len(more := np.union1d(ids, notable)) * each <= most:
                ids = more
        return launch.in_batches(ids, self.batch_size)


def _corners(grid: tuple[int, int, int]) -> Iterator[int]:
    for x, y, z in itertools.product(*((0, size - 1) for size in grid)):
        yield x + grid[0] * (y + grid[1] * z)


def survey(outline: Outline, call: Call, fetch: Callable[[Storage], bool]) -> Survey | None:
    """None if the addresses hang on more than the launch's scalars and its tables of integers.

    `fetch` makes a storage hold its bytes, or says that it will not.
    """
    changing: set[Storage] = set()  # whose first values say nothing of what a load finds

    def readable(storage: Storage) -> bool:
        return storage not in changing and fetch(storage)

    while outline.usable:
        followed = _follow(outline, call, readable)
        if followed is None or followed[0].unreliable:
            break
        machine, batches = followed
        assert machine.footprint
        if not (stale := machine.footprint.read & machine.footprint.written):
            return _conclude(outline.program, machine, machine.footprint, batches)
        changing |= stale
    return None


def _follow(
    outline: Outline, call: Call, readable: Callable[[Storage], bool]
) -> tuple[Machine, list[launch.Ids]] | None:
    program = outline.program
    size = launch.batch_size(program)
    for width in (WIDER * size, size):
        machine = start(program, call, Mode.FAULTS, 1.25 * BUDGET)
        machine.footprint = Footprint(outline.steering, readable, program.entry.op)
        try:
            with contextlib.suppress(OutOfWork), refusing_malformed_ir():
                return machine, launch.run(program, call, machine, _batches(machine, width, size))
        except NotJudged:
            break
    return None


def _batches(machine: Machine, width: int, size: int) -> Iterator[range]:
    """One ragged instance makes its whole batch's masks dense, so the last batch is narrow."""
    for batch in launch.within_budget(machine, width, BUDGET):
        last = batch.stop == math.prod(machine.grid)
        yield from filter(None, (batch[:-size], batch[-size:]) if last else (batch,))


def _conclude(
    program: Program, machine: Machine, footprint: Footprint, batches: list[launch.Ids]
) -> Survey:
    seen = np.concatenate([launch.as_array(batch) for batch in batches])
    whole = len(seen) == math.prod(machine.grid)
    writes = None
    if whole and not machine.stray_write and not machine.broken_hint:
        writes = {storage.address: footprint.writes(storage) for storage in footprint.written}
    sound = whole and not machine.faults
    shared = [footprint.may_be_shared(storage) for storage in footprint.written]
    apart = sound and not footprint.atomic and not any(shared)
    return Survey(footprint, machine.grid, seen, launch.batch_size(program), writes, sound, apart)
