"""Pointer arithmetic, loads and stores."""

from collections.abc import Sequence

import numpy as np

from passblame_runner.semantics import bounds, transfers
from passblame_runner.semantics.formats import signed
from passblame_runner.semantics.machine import Frame, worst
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.descriptors import Tile, block_access
from passblame_runner.semantics.ops.table import op
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Pointer, Value, marked


@op("tt.addptr")
def add_pointer(node: Node) -> Meaning:
    width, is_flag = node.result.element.width, node.operands[1].element.bits == 1
    node.cost = 0.1 * node.result.size

    def run(frame: Frame, pointer: Value, offset: Value) -> Value:
        (pointer, mark), (offset, offset_mark) = frame.split(pointer), frame.split(offset)
        mark = worst(mark, offset_mark)
        if mark is not None and frame.machine.bounding:
            mark = bounds.anything(mark > 0)
        return marked(pointer.advanced(signed(offset) if is_flag else offset, width), mark)

    return run


@op("tt.ptr_to_int", "tt.int_to_ptr")
def cast(node: Node) -> Meaning:
    def run(frame: Frame, operand: Value) -> Value:
        value, mark = frame.split(operand)
        return marked(Pointer(None, value) if node.result.pointer else value.address, mark)

    return run


def optional(operands: Sequence[Value], groups: Sequence[slice]) -> list[Value]:
    """One operand from each group, or None where the group is empty."""
    return [operands[group.start] if group.stop > group.start else None for group in groups]


@op("tt.load", "tt.atomic_load", pure=False)
def load(node: Node) -> Meaning:
    format = node.result.element
    node.cost = (1.5 if format.is_narrow else 0.7) * node.result.size
    volatile = node.flag("isVolatile") or node.op.name == "tt.atomic_load"
    if node.operands[0].handle:
        padding = np.array([node.integer("padding", 1) == 2])

        def of_block(frame: Frame, block: Value) -> Value:
            pointer, mask = block_access(frame, node, block)
            other = Tile.filler(padding, node.result) if node.text("padding") else None
            return transfers.load(frame, node.op, format, pointer, mask, other, volatile)

        return of_block

    def run(frame: Frame, pointer: Value, mask: Value = None, other: Value = None) -> Value:
        return transfers.load(frame, node.op, format, pointer, mask, other, volatile)

    return run


@op("tt.store", "tt.atomic_store", pure=False)
def store(node: Node) -> Meaning:
    kind, atomic = node.operands[1], node.op.name == "tt.atomic_store"
    node.cost = (2.0 if kind.element.is_narrow else 1.0) * kind.size

    def run(frame: Frame, pointer: Value, value: Value, mask: Value = None) -> None:
        if node.operands[0].handle:
            pointer, mask = block_access(frame, node, pointer)
        transfers.store(frame, node.op, kind.element, pointer, value, mask, kind.shape, atomic)

    return run
