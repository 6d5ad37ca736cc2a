"""The threads of a batch of program instances, and all that they share.

A register is an array that broadcasts to (instances, threads). The threads of an instance are those
of its whole cluster, one block after another. A *lane* is a place in such an array, flattened.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.machine import OutOfWork
from passblame_runner.semantics.model import FaultKind, NotJudged
from passblame_runner.semantics.ptx.clocks import Clocks
from passblame_runner.semantics.ptx.syntax import Instruction

WARP = 32
Registers = list[Array]
State = TypeVar("State")


class Trap(Exception):
    """A GPU would end the launch here, or never end it."""

    def __init__(
        self, message: str, instruction: Instruction, kind: FaultKind = FaultKind.UNDEFINED_RESULT
    ) -> None:
        super().__init__(message)
        self.instruction, self.kind = instruction, kind


@dataclass(frozen=True)
class Geometry:
    grid: tuple[int, int, int]
    block: int  # threads
    cluster: tuple[int, int, int] = (1, 1, 1)

    @property
    def threads(self) -> int:
        """Of an instance."""
        return self.block * math.prod(self.cluster)


@dataclass
class Budget:
    """In the executor's units of work."""

    limit: float
    polls: float = math.inf  # in a row, with no write to global memory between them
    work: float = 0.0

    def spend(self, work: float) -> None:
        self.work += work
        if self.work > self.limit:
            raise OutOfWork


class Threads:
    def __init__(self, geometry: Geometry, ids: Array, budget: Budget, now: int = 1) -> None:
        self.geometry, self.ids, self.budget = geometry, ids, budget
        self.blocks = math.prod(geometry.cluster)  # of an instance
        self.width = geometry.threads
        self.shape = len(ids), self.width
        self.all = np.ones(self.shape, bool)
        self.on = self.all  # those that run the current instruction
        self.live = self.all
        self.polled = False  # since a loop last went round
        self.apart = False  # some warps have code, and so a barrier, of their own
        self.every_lane = np.arange(self.all.size)
        self._start = now
        self.on_exit: list[Callable[[], None]] = []
        self._states: dict[Any, Any] = {}

    def state(self, kind: Callable[["Threads"], State]) -> State:
        """What a family of instructions keeps, made when it is first needed."""
        if kind not in self._states:
            self._states[kind] = kind(self)
        found: State = self._states[kind]
        return found

    def provide(self, state: object) -> None:
        self._states[type(state)] = state

    def provided(self, kind: type[State]) -> State:
        found: State = self._states[kind]
        return found

    @cached_property
    def clocks(self) -> Clocks:
        return Clocks(len(self.ids), self.width // WARP, self._start)

    @property
    def lanes(self) -> Array:
        return self.every_lane if self.on is self.all else np.flatnonzero(self.on)

    def full(self, value: Array) -> Array:
        if value.shape == self.shape:
            return value
        whole = np.empty(self.shape, value.dtype)
        whole[...] = value
        return whole

    def of(self, value: Array, lanes: Array) -> Array:
        flat = self.full(value).reshape(-1)
        return flat if lanes is self.every_lane else flat[lanes]

    def each(self, *values: Array) -> Iterator[tuple[int, ...]]:
        """Each running lane, with its values."""
        lanes = self.lanes
        return zip(lanes.tolist(), *(self.of(one, lanes).tolist() for one in values), strict=True)

    def stacked(self, registers: Registers, slots: list[int], dtype: np.dtype[Any]) -> Array:
        """Registers along a new first axis."""
        stack = np.empty((len(slots), *self.shape), dtype)
        for at, slot in enumerate(slots):
            stack[at] = registers[slot].view(dtype)
        return stack

    def spread(self, rows: Array, lanes: Array) -> Array:
        """A register for each column of `rows`, which has a row for each of these lanes."""
        if lanes is self.every_lane:
            return rows.T.copy().reshape(-1, *self.shape)
        whole = np.zeros((rows.shape[1], self.all.size), rows.dtype)
        whole[:, lanes] = rows.T
        return whole.reshape(-1, *self.shape)

    def warps(self, mask: Array) -> Array:
        """A flag for each warp of each instance: whether any of its threads has one."""
        return np.asarray(mask.reshape(len(mask), -1, WARP).any(-1))

    def uniform(self, value: Array, what: str) -> int:
        """A value that all running threads share."""
        values = value.reshape(-1) if value.size == 1 else self.of(value, self.lanes)
        if len(values) > 1 and (values != values[0]).any():
            raise NotJudged(f"threads that run together differ in {what}")
        return int(values[0])

    def special(self, name: str) -> Array:
        geometry, thread = self.geometry, np.arange(self.width)[None]
        rank, tid = np.divmod(thread, geometry.block)
        lane = tid % WARP
        name, _, letter = name.partition(".")
        axis = "xyz".index(letter or "x")
        instance = np.unravel_index(self.ids, geometry.grid[::-1])[2 - axis][:, None]
        inside = np.unravel_index(rank, geometry.cluster[::-1])[2 - axis] if self.blocks > 1 else 0
        below = (1 << lane) - 1
        values = {
            "%tid": 0 if axis else tid,
            "%ntid": 1 if axis else geometry.block,
            "%ctaid": instance * geometry.cluster[axis] + inside,
            "%nctaid": geometry.grid[axis] * geometry.cluster[axis],
            "%clusterid": instance,
            "%nclusterid": geometry.grid[axis],
            "%cluster_ctaid": inside,
            "%cluster_nctaid": geometry.cluster[axis],
            "%cluster_ctarank": rank if self.blocks > 1 else 0,
            "%cluster_nctarank": self.blocks,
            "%laneid": lane,
            "%warpid": tid // WARP,
            "%lanemask_eq": below + 1,
            "%lanemask_lt": below,
            "%lanemask_le": 2 * below + 1,
            "%lanemask_ge": ~below,
            "%lanemask_gt": ~(2 * below + 1),
        }
        return np.atleast_2d(values[name])


_VECTORS = "tid ntid ctaid nctaid clusterid nclusterid cluster_ctaid cluster_nctaid"
SPECIALS = frozenset(
    [f"%{name}.{axis}" for name in _VECTORS.split() for axis in "xyz"]
    + ["%cluster_ctarank", "%cluster_nctarank", "%laneid", "%warpid"]
    + [f"%lanemask_{test}" for test in ("eq", "lt", "le", "ge", "gt")]
)
