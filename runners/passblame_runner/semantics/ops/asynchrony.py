"""Asynchronous copies and dots, and the waits and barriers that end them."""

from collections.abc import Callable, Sequence

import numpy as np

from passblame_runner.semantics import transfers
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.machine import Frame, Grade, worst
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops import shared
from passblame_runner.semantics.ops.control import returned
from passblame_runner.semantics.ops.descriptors import read_tile, tile_writer
from passblame_runner.semantics.ops.dots import product
from passblame_runner.semantics.ops.integers import select
from passblame_runner.semantics.ops.pointers import optional
from passblame_runner.semantics.ops.table import op, unsupported
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Handle, InFlight, Value, lift, marked, take


def _ticket(frame: Frame, queue: str) -> Callable[[], Array]:
    """Tells in which lanes the group that the queue will commit next is unfinished."""
    number, done = frame.batch.counter(queue) + 1, frame.batch.counter(f"{queue} done")
    return lambda: done < number


def _commit(frame: Frame, queue: str) -> None:
    frame.batch.counter(queue)[frame.lanes] += 1


def _wait(frame: Frame, queue: str, but_for: int) -> None:
    done, lanes = frame.batch.counter(f"{queue} done"), frame.lanes
    done[lanes] = np.maximum(done[lanes], frame.batch.counter(queue)[lanes] - but_for)


@op("ttg.async_copy_global_to_local", pure=False)
def async_copy(node: Node) -> Meaning:
    groups, kind = node.segments(), node.operands[1]
    node.cost = 2.0 * kind.size

    def run(frame: Frame, *operands: Value) -> None:
        pointer, handle, mask, other = optional(operands, groups)
        shared.write(
            frame, node, handle, transfers.load(frame, node.op, kind.element, pointer, mask, other)
        )
        shared.begin(frame, handle, _ticket(frame, "copies"))

    return run


@op("ttg.async_commit_group", pure=False)
def async_commit(node: Node) -> Meaning:
    return lambda frame, *tokens: _commit(frame, "copies")


@op("ttg.async_wait", pure=False)
def async_wait(node: Node) -> Meaning:
    but_for = node.integer("num")
    return lambda frame, *tokens: _wait(frame, "copies", but_for)


@op("ttng.warp_group_dot", pure=False)
def warp_group_dot(node: Node) -> Meaning:
    multiply, is_async = product(node, node.operands[0].shape[-1]), node.flag("isAsync")
    zero = np.zeros((1,) * (len(node.result.shape) + 1), node.result.element.dtype)

    def run(frame: Frame, a: Value, b: Value, c: Value, use_c: Value = None) -> Value:
        if isinstance(c, InFlight):  # dots run in order, so one may add to another's result
            c = c.value
        if use_c is not None:
            c = select(frame, use_c, c, zero)
        inputs = [
            shared.read(frame, node, m, copy=False) if type(m) is Handle else m for m in (a, b)
        ]
        result = multiply(frame, *inputs, c)
        batch = frame.batch

        def spoil(_: Frame, lanes: Array) -> None:
            batch.counter("dots spoiled")[lanes] = 1

        for operand in (a, b):
            if is_async and isinstance(operand, Handle):
                shared.begin(frame, operand, _ticket(frame, "dots"), spoil)
        _commit(frame, "dots")
        if not is_async or "dots wait" in batch.state:
            _wait(frame, "dots", 0)
            return result
        return InFlight(result, batch.counter("dots")[frame.lanes])

    return run


@op("ttng.warp_group_dot_wait", pure=False)
def warp_group_dot_wait(node: Node) -> Meaning:
    but_for = node.integer("pendings")

    def run(frame: Frame, *values: Value) -> Value:
        _wait(frame, "dots", but_for)
        spoiled = frame.batch.counter("dots spoiled")
        if not spoiled[frame.lanes].any() or "dots wait" in frame.batch.state:
            return returned(values)
        cause = frame.cause(node.op, "overwrites shared memory that a dot is still reading")
        results = list(values)
        for position, value in enumerate(values):
            if isinstance(value, InFlight):
                plain, mark = frame.split(value.value)
                where = lift(spoiled[frame.lanes] > 0, plain.ndim - 1)
                mark = worst(mark, frame.machine.mark(cause, Grade.UNDEFINED, where))
                results[position] = InFlight(marked(plain, mark), value.ticket)
        spoiled[frame.lanes] = 0
        return returned(results)

    return run


# An mbarrier's state, for each lane. Bytes are not counted, since how a cluster's CTAs share them
# depends on layouts: a phase ends when all have arrived and somebody next looks at it.
_COUNT, _AWAITED, _PHASE = range(3)


def _barrier(frame: Frame, handle: Handle) -> tuple[Array, tuple[Array, Array]]:
    view, offsets, _ = shared.place(frame, handle)
    if view.buffer.barriers is None:
        view.buffer.barriers = np.zeros((3, *view.buffer.data.shape), np.int64)
    return view.buffer.barriers, (frame.lanes, offsets)


def _arrive(frame: Frame, handle: Handle, arrivals: int) -> None:
    state, at = _barrier(frame, handle)
    complete = state[_AWAITED][at] == 0
    state[_PHASE][at] += complete
    state[_AWAITED][at] += complete * state[_COUNT][at] - arrivals
    if (state[_AWAITED][at] < 0).any():
        raise NotJudged("more arrive at a barrier than it was set up for")


def _predicated(position: int | None, action: Callable[..., None]) -> Meaning:
    """Runs the action for the instances whose operand at `position` is true."""

    def run(frame: Frame, *operands: Value) -> None:
        if position is not None and not (on := frame.decided(operands[position])).all():
            if not on.any():
                return
            index = np.flatnonzero(on)
            frame, operands = frame.subset(index, ()), tuple(take(v, index) for v in operands)
        action(frame, *operands)

    return run


def _predicate(node: Node) -> int | None:
    return next((i for i, text in enumerate(node.op.operand_types) if text == "i1"), None)


@op("ttng.init_barrier", pure=False)
def init_barrier(node: Node) -> Meaning:
    count = node.integer("count")

    def run(frame: Frame, handle: Handle) -> None:
        state, at = _barrier(frame, handle)
        for row, value in enumerate((count, count, 0)):
            state[row][at] = value

    return run


@op("ttng.barrier_expect", "ttng.arrive_barrier", pure=False)
def arrive(node: Node) -> Meaning:
    count = node.integer("count", 1)
    return _predicated(_predicate(node), lambda frame, handle, *_: _arrive(frame, handle, count))


@op("ttng.wait_barrier", pure=False)
def wait_barrier(node: Node) -> Meaning:
    def run(frame: Frame, handle: Handle, parity: Value, *_: Value) -> None:
        state, at = _barrier(frame, handle)
        _arrive(frame, handle, 0)
        if (state[_PHASE][at] % 2 == frame.decided(parity) % 2).any():
            raise NotJudged("it waits at a barrier for an arrival that the executor has not seen")
        copies = frame.batch.state.get(handle.shared.buffer, [])
        for unfinished, slots, phases in copies:
            earlier = (slots[frame.lanes] == at[1]) & (phases[frame.lanes] < state[_PHASE][at])
            unfinished[frame.lanes] &= ~earlier
        copies[:] = [copy for copy in copies if copy[0].any()]

    return _predicated(_predicate(node), run)


@op("ttng.async_tma_copy_global_to_local", "ttng.async_tma_gather", pure=False)
def tma_load(node: Node) -> Meaning:
    kind = node.operands[-2]
    if "im2col" in node.op.operand_types[0]:
        unsupported(f"{node.op.name} (im2col)")
    node.cost = 2.0 * kind.size

    def run(frame: Frame, descriptor: Handle, *rest: Value) -> None:
        *indices, barrier, handle, _ = rest
        shared.write(frame, node, handle, read_tile(frame, node, descriptor, indices, kind))
        state, at = _barrier(frame, barrier)
        slots, phases = np.zeros((2, state.shape[1]), np.int64)
        slots[frame.lanes], phases[frame.lanes] = at[1], state[_PHASE][at]
        unfinished = np.zeros(len(slots), bool)
        unfinished[frame.lanes] = True
        frame.batch.state.setdefault(barrier.shared.buffer, []).append((unfinished, slots, phases))
        shared.begin(frame, handle, lambda: unfinished)

    return _predicated(len(node.inputs) - 1, run)


@op(
    "ttng.async_tma_copy_local_to_global",
    "ttng.async_tma_reduce",
    "ttng.async_tma_scatter",
    pure=False,
)
def tma_store(node: Node) -> Meaning:
    write = tile_writer(node, node.operands[-1])

    def spoil(frame: Frame, lanes: Array) -> None:
        cause = frame.cause(node.op, "overwrites shared memory that a TMA store is still reading")
        frame.machine.stray_write = frame.machine.stray_write or frame.machine.report(cause)

    def run(frame: Frame, descriptor: Handle, *rest: Value) -> None:
        indices: Sequence[Value] = rest[:-1]
        write(frame, descriptor, indices, shared.read(frame, node, rest[-1]))
        shared.begin(frame, rest[-1], _ticket(frame, "stores"), spoil)
        _commit(frame, "stores")

    return run


@op("ttng.async_tma_store_wait", pure=False)
def tma_store_wait(node: Node) -> Meaning:
    but_for = node.integer("pendings")
    return lambda frame: _wait(frame, "stores", but_for)
