"""Ops that mean what a plainer op does."""

from collections.abc import Sequence
from dataclasses import replace

from passblame_runner.semantics.ir.types import Type
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.table import BUILDERS, op, unsupported
from passblame_runner.semantics.regions import Meaning

_PACKED = ("arith.addf", "arith.subf", "arith.mulf", "math.fma")  # by `op_kind`


def as_op(
    node: Node, name: str, operands: Sequence[Type], result: Type, properties: dict[str, str]
) -> Meaning:
    """The meaning of that op on tensors of these types, at the node's place in the source."""
    types = [
        f"tensor<{'x'.join(map(str, (*kind.shape, kind.element.name)))}>"
        for kind in (*operands, result)
    ]
    plain = replace(node.op, name=name, properties=properties, attributes={})
    plain.operand_types, plain.result_types = types[:-1], types[-1:]
    other = replace(node, op=plain)
    meaning = BUILDERS[name](other)
    node.cost = other.cost
    return meaning


@op("ttng.packed_arith")
def packed_arithmetic(node: Node) -> Meaning:
    kind, result = node.integer("op_kind"), node.result
    if kind >= len(_PACKED) or result.element.bits < 16 or set(node.operands) != {result}:
        unsupported(f"{node.op.name} (min, max, fp8 or mixed types)")
    return as_op(node, _PACKED[kind], node.operands, result, {})
