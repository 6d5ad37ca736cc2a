"""Structured control flow, calls and assertions.

When the instances of a batch disagree, each group goes on as a smaller batch of its own, and their
results are merged where they meet again.
"""

from collections.abc import Callable, Sequence

import numpy as np

from passblame_runner.semantics.formats import Array, unsigned
from passblame_runner.semantics.machine import Frame, NeverEnds
from passblame_runner.semantics.model import FaultKind, NotJudged
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.table import nothing, op
from passblame_runner.semantics.regions import Ends, Meaning
from passblame_runner.semantics.turns import Deadlock, Unanswered
from passblame_runner.semantics.values import Value, take

MAX_CALL_DEPTH = 64

# With no warps to keep in step and no caches, these have nothing to do.
op(
    "gpu.barrier",
    "proton.record",
    "tt.grid_dependency_launch_dependents",
    "tt.grid_dependency_wait",
    "tt.print",
    "ttg.barrier",
    "ttg.local_barrier",
    "ttg.local_dealloc",
    "ttng.cluster_arrive",
    "ttng.cluster_barrier",
    "ttng.cluster_wait",
    "ttng.fence_async_shared",
    "ttng.fence_mbarrier_init_release_cluster",
    "ttng.inval_barrier",
    "ttng.tensormap_fenceproxy_acquire",
    "ttng.tmem_wait",
)(lambda node: nothing)


def returned(values: Sequence[Value]) -> Value:
    return values[0] if len(values) == 1 else values


def where(
    frame: Frame, condition: Value, action: Callable[..., None], operands: Sequence[Value]
) -> None:
    """Runs the action for the instances in which the condition holds."""
    if (on := frame.decided(condition)).all():
        action(frame, *operands)
    elif on.any():
        index = np.flatnonzero(on)
        action(frame.subset(index, ()), *(take(operand, index) for operand in operands))


def predicated(node: Node, action: Callable[..., None]) -> Meaning:
    """For an op whose one `i1` operand, if it has any, says whether it is done."""
    if "i1" not in node.op.operand_types:
        return action
    position = node.op.operand_types.index("i1")
    return lambda frame, *operands: where(frame, operands[position], action, operands)


@op("tt.call", pure=False)
def call(node: Node) -> Meaning:
    callee = node.function.program.callee(node)

    def run(frame: Frame, *arguments: Value) -> Value:
        if len(frame.callers) >= MAX_CALL_DEPTH or callee.region is None:
            raise NotJudged(f"its calls nest more than {MAX_CALL_DEPTH} deep")
        env: list[Value] = [None] * len(callee.users)
        inner = Frame(frame.machine, frame.batch, frame.lanes, env, (node.op, *frame.callers))
        return returned(callee.region.run(inner, arguments))

    return run


@op("scf.if", pure=False)
def branch(node: Node) -> Meaning:
    then, otherwise = node.regions

    def run(frame: Frame, condition: Value) -> Value:
        condition = frame.decided(condition)
        if condition.all():
            return returned(then.run(frame, ()))
        if not condition.any():
            return returned(otherwise.run(frame, ()))
        ends = Ends(frame.size)
        for region, taken in ((then, condition), (otherwise, ~condition)):
            index = np.flatnonzero(taken)
            ends.add(index, region.run(frame.subset(index, region.captured), ()))
        return returned(ends.merged())

    return run


class Loop:
    """The instances that are still in a loop."""

    def __init__(self, frame: Frame, captured: set[int]) -> None:
        self.frame = frame
        self.captured = captured
        self.index: Array = np.arange(frame.size)
        self.ends = Ends(frame.size)

    def part(self, going_on: Array, values: Sequence[Value]) -> Array:
        """Lets the other instances leave with their values. Returns who stays."""
        leave, stay = np.flatnonzero(~going_on), np.flatnonzero(going_on)
        self.ends.add(self.index[leave], [take(value, leave) for value in values])
        self.frame, self.index = self.frame.subset(stay, self.captured), self.index[stay]
        return stay

    def finish(self, values: Sequence[Value]) -> Value:
        self.ends.add(self.index, values)
        return returned(self.ends.merged())


@op("scf.for", pure=False)
def counted_loop(node: Node) -> Meaning:
    (body,) = node.regions
    read = unsigned if node.flag("unsignedCmp") else np.asarray

    def run(frame: Frame, *operands: Value) -> Value:
        at, end, step = (frame.decided(value, "a loop's bounds") for value in operands[:3])
        values = list(operands[3:])
        length = read(end).astype(np.int64) - read(at).astype(np.int64)
        if ((length > 0) & (read(step) <= 0)).any():
            raise NeverEnds("a loop never ends: its step is not positive")
        trips = np.maximum(-(-length // np.maximum(read(step).astype(np.int64), 1)), 0)
        loop, done = Loop(frame, body.captured), 0
        frame.machine.foresee(body.work(float(trips.max()), float(trips.mean()) * frame.size))
        for stop in np.unique(trips).tolist():
            for _ in range(stop - done):
                values = body.run(loop.frame, (at, *values))
                at = at + step
            done = stop
            if len(trips) > 1 and (trips > stop).any():
                stay = loop.part(trips > stop, values)
                at, step, trips, *values = (take(v, stay) for v in (at, step, trips, *values))
        return loop.finish(values)

    return run


def _unchanged(before: Sequence[Value], after: Sequence[Value]) -> bool:
    return all(
        a is b or (type(a) is type(b) is np.ndarray and a.size < 4096 and np.array_equal(a, b))
        for a, b in zip(before, after, strict=True)
    )


@op("scf.while", pure=False)
def open_loop(node: Node) -> Meaning:
    test, body = node.regions

    def run(frame: Frame, *operands: Value) -> Value:
        machine = frame.machine
        values = list(operands)
        loop, idle = Loop(frame, test.captured | body.captured), 0
        while True:
            before, changes, size = values, machine.changes, loop.frame.size
            condition, *values = test.run(loop.frame, values)
            condition = loop.frame.decided(condition)
            if not condition.any():
                return loop.finish(values)
            if not condition.all():
                stay = loop.part(condition, values)
                values = [take(value, stay) for value in values]
            values = body.run(loop.frame, values)
            idle = idle + 1 if machine.changes == changes and loop.frame.size == size else 0
            stuck = idle > 1 and _unchanged(before, values)
            if stuck and machine.wait is None:
                raise _endless(frame, node, "never ends")
            if machine.wait and (stuck or idle % 64 == 63) and node.function.program.waits(node):
                try:
                    machine.wait(stuck)
                except Unanswered:
                    # Memory that this launch has not changed may be another stream's to write.
                    if not (polled := machine.polled) or (polled.data == polled.storage.data).all():
                        raise
                    raise _endless(frame, node, "waits for a write that never comes") from None

    return run


def _endless(frame: Frame, node: Node, how: str) -> Deadlock:
    return Deadlock(frame.cause(node.op, how, FaultKind.DEADLOCK), "a loop")


def _failing(frame: Frame, condition: Value) -> Array:
    holds, mark = frame.split(condition)
    failing: Array = ~holds if mark is None else ~holds & (mark < frame.machine.least_open_mark)
    return failing


@op("tt.assert", "cf.assert", pure=False)
def assertion(node: Node) -> Meaning:
    message = node.string("message") or node.string("msg")

    def run(frame: Frame, condition: Value) -> None:
        if _failing(frame, condition).any():
            text = " ".join(f"fails a device assertion: {message}".split()).removesuffix(":")
            frame.machine.report(frame.cause(node.op, text, FaultKind.FAILED_ASSERTION))
            frame.machine.unreliable = True

    return run


@op("llvm.intr.assume", pure=False)
def assumption(node: Node) -> Meaning:
    def run(frame: Frame, condition: Value) -> None:
        if _failing(frame, condition).any():
            cause = frame.cause(node.op, "assumes something that is false")
            frame.machine.broken_hint = frame.machine.report(cause, certain=False)
            frame.machine.unreliable = True

    return run
