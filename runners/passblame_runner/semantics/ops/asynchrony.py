"""Asynchronous copies and dots, and the waits that end them."""

import numpy as np

from passblame_runner.semantics import transfers
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ir.types import cluster_bases, read_encoding
from passblame_runner.semantics.machine import Frame
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops import barriers, shared
from passblame_runner.semantics.ops.control import predicated, returned
from passblame_runner.semantics.ops.descriptors import read_tile, tile_writer
from passblame_runner.semantics.ops.dots import product
from passblame_runner.semantics.ops.integers import select
from passblame_runner.semantics.ops.ordering import Queue, Ticket, warp_group
from passblame_runner.semantics.ops.pointers import optional
from passblame_runner.semantics.ops.table import op, unsupported
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Handle, InFlight, Value, take


@op("ttg.async_copy_global_to_local", pure=False)
def async_copy(node: Node) -> Meaning:
    groups, kind = node.segments(), node.operands[1]
    node.cost = 2.0 * kind.size

    def run(frame: Frame, *operands: Value) -> None:
        pointer, handle, mask, other = optional(operands, groups)
        value = transfers.load(frame, node.op, kind.element, pointer, mask, other)
        shared.write(frame, node, handle, value, warp_group(frame).issue(Queue.COPIES, frame.lanes))

    return run


@op("ttg.async_commit_group", pure=False)
def async_commit(node: Node) -> Meaning:
    return lambda frame, *tokens: warp_group(frame).commit(Queue.COPIES, frame.lanes)


@op("ttg.async_wait", pure=False)
def async_wait(node: Node) -> Meaning:
    but_for = node.integer("num")
    return lambda frame, *tokens: warp_group(frame).wait(Queue.COPIES, frame.lanes, but_for)


def _wait_for_dots(frame: Frame, but_for: int) -> None:
    warp_group(frame).wait(Queue.DOTS, frame.lanes, but_for)
    done, lanes = frame.batch.counter("dots done"), frame.lanes
    done[lanes] = np.maximum(done[lanes], frame.batch.counter("dots")[lanes] - but_for)


@op("ttng.warp_group_dot", pure=False)
def warp_group_dot(node: Node) -> Meaning:
    multiply, is_async = product(node, node.operands[0].shape[-1]), node.flag("isAsync")
    zero = np.zeros((1,) * (len(node.result.shape) + 1), node.result.element.dtype)

    def run(frame: Frame, a: Value, b: Value, c: Value, use_c: Value = None) -> Value:
        if isinstance(c, InFlight):  # dots run in order, so one may add to another's result
            c = c.value
        if use_c is not None:
            c = select(frame, use_c, c, zero)
        group, batch = warp_group(frame), frame.batch
        ticket = group.issue(Queue.DOTS, frame.lanes)
        inputs = [
            shared.read(frame, node, m, ticket, copy=False) if type(m) is Handle else m
            for m in (a, b)
        ]
        result = multiply(frame, *inputs, c)
        group.commit(Queue.DOTS, frame.lanes)
        batch.counter("dots")[frame.lanes] += 1
        if not is_async or "dots wait" in batch.state:
            _wait_for_dots(frame, 0)
            return result
        return InFlight(result, batch.counter("dots")[frame.lanes])

    return run


@op("ttng.warp_group_dot_wait", pure=False)
def warp_group_dot_wait(node: Node) -> Meaning:
    but_for = node.integer("pendings")

    def run(frame: Frame, *values: Value) -> Value:
        _wait_for_dots(frame, but_for)
        return returned(values)

    return run


def _counted_write(node: Node, position: int) -> Meaning:
    """Writes the operand at `position`, and tells an mbarrier the bytes that one CTA gets."""
    kind = node.operands[position]
    bases = cluster_bases(node.op.operand_types[position], node.function.program.aliases)
    size = kind.size * kind.element.width >> sum(map(any, bases))
    node.cost = 2.0 * kind.size

    def run(frame: Frame, barrier: Handle, handle: Handle, value: Value) -> None:
        def write(index: Array, ticket: Ticket) -> None:
            if len(index) == frame.size:
                shared.write(frame, node, handle, value, ticket)
            else:
                some = frame.subset(index, ())
                shared.write(some, node, take(handle, index), take(value, index), ticket)

        barriers.deliver(frame, barrier, size, write)

    return run


def _is_padded_fp4(node: Node, position: int) -> bool:
    _, layout = read_encoding(node.op.operand_types[position], node.function.program.aliases)
    return layout.get("fp4Padded") == "true"


@op("ttng.async_tma_copy_global_to_local", "ttng.async_tma_gather", pure=False)
def tma_load(node: Node) -> Meaning:
    kind, write = node.operands[-2], _counted_write(node, -2)
    if "im2col" in node.op.operand_types[0]:
        unsupported(f"{node.op.name} (im2col)")
    padded = _is_padded_fp4(node, -2)
    if padded and node.op.name == "ttng.async_tma_gather":
        unsupported(f"{node.op.name} (padded fp4)")
    # Before 3.7, which also gave this op its segments, the last index counts half bytes.
    halves = padded and not node.segments()

    def run(frame: Frame, descriptor: Handle, *rest: Value) -> None:
        *indices, barrier, handle, _ = rest
        if halves:
            indices[-1] = frame.decided(indices[-1], "an address") // 2
        write(frame, barrier, handle, read_tile(frame, node, descriptor, indices, kind))

    return predicated(node, run)


@op("ttng.async_shared_store", pure=False)
def async_store(node: Node) -> Meaning:
    write = _counted_write(node, 1)
    return lambda frame, value, handle, barrier: write(frame, barrier, handle, value)


@op(
    "ttng.async_tma_copy_local_to_global",
    "ttng.async_tma_reduce",
    "ttng.async_tma_scatter",
    pure=False,
)
def tma_store(node: Node) -> Meaning:
    write = tile_writer(node, node.operands[-1])
    if _is_padded_fp4(node, -1):
        unsupported(f"{node.op.name} (padded fp4)")

    def run(frame: Frame, descriptor: Handle, *rest: Value) -> None:
        group = warp_group(frame)
        value = shared.read(frame, node, rest[-1], group.issue(Queue.STORES, frame.lanes))
        write(frame, descriptor, rest[:-1], value)
        group.commit(Queue.STORES, frame.lanes)

    return run


@op("ttng.async_tma_store_wait", pure=False)
def tma_store_wait(node: Node) -> Meaning:
    but_for = node.integer("pendings")
    return lambda frame: warp_group(frame).wait(Queue.STORES, frame.lanes, but_for)
