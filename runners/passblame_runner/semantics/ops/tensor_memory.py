"""Tensor memory, and the dots and copies that tcgen05 does there in the order of their issue."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from passblame_runner.semantics.affine import dense
from passblame_runner.semantics.formats import Array, unsigned
from passblame_runner.semantics.ir.types import Type, cluster_bases, in_tensor_memory
from passblame_runner.semantics.machine import Frame
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops import barriers, shared
from passblame_runner.semantics.ops.control import predicated, returned, where
from passblame_runner.semantics.ops.integers import select
from passblame_runner.semantics.ops.ordering import Queue, warp_group
from passblame_runner.semantics.ops.shapes import moving
from passblame_runner.semantics.ops.synonyms import as_op
from passblame_runner.semantics.ops.table import op, unsupported
from passblame_runner.semantics.ops.tensor_cores import TF32
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Handle, Value, marked


@op("ttng.tmem_load")
def load(node: Node) -> Meaning:
    node.cost = 0.4 * node.result.size
    reduction = _reduction(node) if node.text("redOp") else None
    tokens = [None] * (len(node.outputs) - 1 - bool(reduction))

    def run(frame: Frame, handle: Handle, *token: Value) -> Value:
        value = shared.read(frame, node, handle)
        return returned([value, *tokens, *([reduction(frame, value)] if reduction else [])])

    return run


def _reduction(node: Node) -> Meaning:
    least, most = (np.minimum, np.maximum) if node.flag("NaN") else (np.fmin, np.fmax)
    kinds = {"#ttng.redOp<min>": least, "#ttng.redOp<max>": most}
    ufunc = kinds.get(node.text("redOp") or "") or unsupported(f"{node.op.name} (this reduction)")

    def run(frame: Frame, operand: Value) -> Value:
        value, mark = frame.split(operand)
        value = np.abs(value) if node.flag("abs") else value
        return marked(ufunc.reduce(value, -1), None if mark is None else mark.max(-1))

    return run


@op("ttng.tmem_store", pure=False)
def store(node: Node) -> Meaning:
    node.cost = 0.4 * node.operands[0].size
    return predicated(node, lambda frame, to, *rest: shared.write(frame, node, to, rest[-2]))


def _unpacking(node: Node, source: Type, shape: tuple[int, ...]) -> Meaning:
    """Before 3.6, scales lie in shared memory in chunks of 32 by 4 by 4, whatever its shape."""
    if source.shape == shape:
        return lambda frame, value: value
    rows, columns = shape
    if source.size != rows * columns or rows % 128 or columns % 4:
        unsupported(f"{node.op.name} (of these shapes)")

    def move(array: Array) -> Array:
        chunks = np.broadcast_to(array, (len(array), *source.shape))
        chunks = chunks.reshape(-1, rows // 128, columns // 4, 32, 4, 4)
        return chunks.transpose(0, 1, 4, 3, 2, 5).reshape(-1, *shape)

    return moving(move)


@op("ttng.tmem_copy", pure=False)
def copy(node: Node) -> Meaning:
    source, target = node.operands[:2]
    if source.element is not target.element:
        unsupported(f"{node.op.name} (to another type)")
    unpack, commit = _unpacking(node, source, target.shape), _committer(node)
    node.cost = source.size

    def run(frame: Frame, source: Handle, target: Handle, *barrier: Handle) -> None:
        ticket = warp_group(frame).issue(Queue.TENSOR_CORE, frame.lanes)
        value = unpack(frame, shared.read(frame, node, source, ticket))
        shared.write(frame, node, target, value, ticket)
        for each in barrier:
            commit(frame, each)

    return run


def _committer(node: Node, multicast: Sequence[str] = ()) -> Meaning:
    """A multicast also arrives from each CTA that holds the same part of any of those types."""
    program = node.function.program
    paired = any("two_ctas" in each.properties for each in program.module.walk())
    masks = [
        sum(any(basis) << bit for bit, basis in enumerate(cluster_bases(text, program.aliases)))
        for text in multicast
        if not in_tensor_memory(text)
    ]
    others = range(1 + paired, program.ctas, 1 + paired)  # of a pair, only the first commits
    count = 1 + sum(any(not cta & mask for mask in masks) for cta in others)
    return lambda frame, at, *_: barriers.arrive(frame, at, count, after=Queue.TENSOR_CORE)


@op("ttng.tc_gen5_commit", pure=False)
def commit_to_barrier(node: Node) -> Meaning:
    multicast = [text for text in node.op.operand_types[1:] if text != "i1"]
    return predicated(node, _committer(node, multicast))


def _product(node: Node) -> Meaning:
    multiply = as_op(
        node, "tt.dot", node.operands[:3], node.operands[2], {"inputPrecision": f"{TF32} : i32"}
    )
    if not node.flag("is_unsigned"):
        return multiply

    def widened(frame: Frame, operand: Value) -> Value:
        value, mark = frame.split(operand)
        return marked(unsigned(dense(value)).astype(np.int32), mark)

    return lambda frame, a, b, c: multiply(frame, widened(frame, a), widened(frame, b), c)


def _scaled_product(node: Node, scales: Sequence[Type]) -> Meaning:
    a, b, d = node.operands[:3]
    properties = {
        "a_elem_type": f"{node.integer('a_type')} : i32",
        "b_elem_type": f"{node.integer('b_type')} : i32",
        "lhs_k_pack": str(a.shape[0] == d.shape[0]).lower(),
        "rhs_k_pack": str(b.shape[1] == d.shape[1]).lower(),
        "operandSegmentSizes": "array<i32: 1, 1, 1, 1, 1>",
    }
    plain = [replace(s, shape=(n, s.size // n)) for s, n in zip(scales, d.shape, strict=True)]
    first, second = (_unpacking(node, s, to.shape) for s, to in zip(scales, plain, strict=True))
    multiply = as_op(node, "tt.dot_scaled", [a, b, d, *plain], d, properties)
    return lambda frame, a, b, c, x, y: multiply(frame, a, b, c, first(frame, x), second(frame, y))


@op("ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled", pure=False)
def mma(node: Node) -> Meaning:
    *_, use, predicate, signals, conditions = groups = node.segments()
    scales, kind = slice(groups[3].stop, use.start), node.operands[2]
    scaled = node.operands[scales]
    multiply = _scaled_product(node, scaled) if scaled else _product(node)
    types = node.op.operand_types
    commit = _committer(node, types[:2] + types[scales] if node.flag("multicast") else ())
    is_async = node.flag("is_async") or signals.stop > signals.start  # 3.4 has no such flag
    zero = np.zeros((1,) * (len(kind.shape) + 1), kind.element.dtype)

    def run(frame: Frame, *operands: Value) -> None:
        group = warp_group(frame)
        ticket = group.issue(Queue.TENSOR_CORE, frame.lanes)
        a, b, d, *factors = (
            shared.read(frame, node, handle, ticket, copy=False)
            for handle in (*operands[:3], *operands[scales])
        )
        result = multiply(frame, a, b, select(frame, operands[use.start], d, zero), *factors)
        shared.write(frame, node, operands[2], result, ticket)
        for barrier, condition in zip(operands[signals], operands[conditions], strict=True):
            where(frame, condition, commit, [barrier])
        if not is_async:
            group.finish(Queue.TENSOR_CORE, frame.lanes, group.clock)

    return lambda frame, *operands: where(frame, operands[predicate.start], run, operands)
