"""Runs a program's instances on a machine: which of them, and in what batches."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ir.types import Type
from passblame_runner.semantics.machine import Batch, Frame, Machine
from passblame_runner.semantics.memory import Memory
from passblame_runner.semantics.model import Call, Descriptor, NotJudged, Tensor
from passblame_runner.semantics.ops.descriptors import Tile
from passblame_runner.semantics.ops.hazards import Overwritten
from passblame_runner.semantics.program import Program
from passblame_runner.semantics.races import AccessLog
from passblame_runner.semantics.turns import Abandoned, Deadlock, Entangled, Unanswered
from passblame_runner.semantics.values import Pointer, Value

BATCH_ELEMENTS = 1 << 18  # in a batch's largest tensor: a few of those fit in cache
MAX_BATCH = 1 << 15
MAX_WAITING = 2048  # instances at once; about what a GPU keeps resident


Ids = range | Array  # of the instances in one batch, rising


def as_array(batch: Ids) -> Array:
    return np.arange(batch.start, batch.stop, batch.step) if isinstance(batch, range) else batch


def in_batches(ids: Array, size: int) -> list[Array]:
    return np.split(ids, range(size, len(ids), size))


def batch_size(program: Program) -> int:
    if program.may_wait:
        return 1
    return max(1, min(MAX_BATCH, BATCH_ELEMENTS // program.largest_tensor))


def _scalar(number: float, kind: Type) -> Value:
    if kind.pointer:
        return Pointer(None, np.array([int(number) % (1 << 64)], np.uint64).view(np.int64))
    format = kind.element
    if format.is_float:
        return format.round(np.array([number], np.float64))
    return format.decode(np.array([int(number) % (1 << 8 * format.width)], format.raw))


def bind(program: Program, call: Call, memory: Memory) -> list[Value]:
    """The values of the entry function's parameters."""
    values: list[Value] = []
    parameters = program.parameters
    for position, argument in enumerate(call.arguments):
        if len(values) >= len(parameters):
            raise NotJudged("the launch has more arguments than the function has parameters")
        kind = parameters[len(values)]
        if not isinstance(argument, Tensor | Descriptor):
            values.append(_scalar(argument, kind))
            continue
        tensor = argument if isinstance(argument, Tensor) else argument.base
        address = np.array([tensor.storage.address + tensor.offset], np.int64)
        pointer = Pointer(memory.extents[position], address)
        if isinstance(argument, Tensor):
            values.append(pointer if kind.pointer else address)
            continue
        shape, strides = ([np.array([n]) for n in ns] for ns in (argument.shape, argument.strides))
        nan = np.array([argument.padding == "nan"])
        if kind.handle:
            values.append(Tile(pointer, nan, shape, strides, tf32=argument.tf32).handle())
            continue
        # With no TMA, a pass spells the descriptor out. Releases differ in the flags that follow.
        values += [pointer, *shape, *strides]
        for flag in (nan, np.array([argument.tf32])):
            if parameters[len(values)].element.bits == 1:
                values.append(flag)
    if len(values) != len(parameters):
        raise NotJudged("the launch has fewer arguments than the function has parameters")
    return values


def within_budget(machine: Machine, size: int, budget: float) -> Iterator[range]:
    """Batches over the whole grid, or spread evenly over it once that would exceed the budget."""
    total = math.prod(machine.grid)
    start, done = 0, 0
    while start < total:
        batch = range(start, min(start + size, total))
        yield batch
        start, done = batch.stop, done + len(batch)
        batches_left = -(-(total - start) // size)
        affordable = int((budget - machine.work) / max(machine.work / done * size, 1))
        if start < total and affordable < batches_left:
            if affordable < 1:
                yield range(max(start, total - max(size // 8, 1)), total)
                return
            start = max(start, min(start + (batches_left // affordable - 1) * size, total - size))


@cache
def _keep_freed_memory() -> None:
    """glibc returns large blocks to the system, and faults them in again, until one is freed."""
    np.empty(31 << 20, np.uint8)


def run(program: Program, call: Call, machine: Machine, batches: Iterable[Ids]) -> list[Ids]:
    """Returns the batches that ran."""
    _keep_freed_memory()
    left, ran = iter(batches), list[Ids]()
    work, alone = machine.work, program.may_wait

    def from_the_start() -> Iterator[Ids]:
        yield from tuple(ran)
        for batch in left:
            ran.append(batch)
            yield batch

    overwritten: dict[int, Overwritten] = {}
    while True:
        knew = bool(overwritten)
        try:
            _run_once(program, call, machine, from_the_start(), alone, overwritten)
            if knew or not overwritten:
                return ran
        except Entangled:
            alone, overwritten = True, {}
        machine.memory, machine.work = Memory(call), work
        machine.log = machine.log and AccessLog()


def _run_once(
    program: Program,
    call: Call,
    machine: Machine,
    batches: Iterator[Ids],
    alone: bool,
    overwritten: dict[int, Overwritten],
) -> None:
    """`overwritten` is by each batch's first instance. The run marks those, and adds to them."""
    arguments = bind(program, call, machine.memory)
    region = program.entry.region

    def run_batch(batch: Ids) -> None:
        ids = as_array(batch)
        known = overwritten.get(batch[0])
        own = Overwritten(known.found if known else {})
        env: list[Value] = [None] * len(program.entry.users)
        frame = Frame(machine, Batch(ids, {}, {Overwritten: own}), np.arange(len(ids)), env)
        try:
            if region:
                region.run(frame, arguments)
        except Deadlock as deadlock:
            if not machine.thorough:
                raise
            machine.report(deadlock.cause)
            machine.unreliable = True
        if own.found:
            overwritten[batch[0]] = own

    singles = (range(i, i + 1) for batch in batches for i in batch)
    if program.may_wait:
        _Turns(machine, singles, run_batch).run()
    else:
        for batch in singles if alone else batches:
            run_batch(batch)


class _Turns:
    """Runs instances one at a time. One that spins keeps its stack, in a thread, while others run.

    Exactly one thread is awake at any moment, so the order is the same on every run.
    """

    def __init__(
        self, machine: Machine, batches: Iterator[range], run_batch: Callable[[range], None]
    ) -> None:
        self.machine, self.batches, self.run_batch = machine, batches, run_batch
        self.waiting: deque[threading.Semaphore] = deque()
        self.threads: list[threading.Thread] = []
        self.exhausted = False
        self.error: BaseException | None = None
        self.fruitless = 0  # waits in a row, with no write between them
        self.changes = -1
        machine.wait = self.wait

    def run(self) -> None:
        self.work()
        for thread in self.threads:
            thread.join()
        self.machine.wait = None
        if self.error:
            raise self.error

    def work(self) -> None:
        try:
            with np.errstate(all="ignore"):
                for batch in self.batches:
                    self.run_batch(batch)
            self.exhausted = True
        except BaseException as error:
            self.error = self.error or error
        if self.waiting:
            self.waiting.popleft().release()

    def wait(self, stuck: bool) -> None:
        self.fruitless = self.fruitless + 1 if stuck and self.changes == self.machine.changes else 0
        self.changes = self.machine.changes
        more = not self.exhausted and len(self.waiting) < MAX_WAITING
        if not more and self.fruitless > 2 * len(self.waiting) + 2:
            error = Unanswered if self.exhausted else NotJudged
            raise error("a loop waits for a write that never comes")
        turn = threading.Semaphore(0)
        self.waiting.append(turn)
        if more:
            self.threads.append(threading.Thread(target=self.work, daemon=True))
            try:
                self.threads[-1].start()
            except RuntimeError as error:
                self.threads.pop()
                self.waiting.pop()
                raise NotJudged("too many program instances wait for one another") from error
        else:
            self.waiting.popleft().release()
        turn.acquire()
        if self.error:
            raise Abandoned
