"""`tt.elementwise_inline_asm`: PTX that only computes."""

import re

import numpy as np

from passblame_runner.semantics import bounds, hardware
from passblame_runner.semantics.affine import dense
from passblame_runner.semantics.formats import Array, Format
from passblame_runner.semantics.machine import Frame, worst
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.table import elementwise, op, unsupported
from passblame_runner.semantics.ptx.inline import Inline
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Value, marked, spread

MAX_WORK = 1e10  # for one batch, which a loop without an end comes to


def _groups(format: Format, pack: int) -> tuple[int, int]:
    """How many registers one pack of elements takes, and how many elements share each."""
    together = max(1, min(pack, 4 // format.width))
    return pack // together, together


@op("tt.elementwise_inline_asm")
def inline_asm(node: Node) -> Meaning:
    code = Inline(node.string("asm_string"), node.string("constraints"))
    pack, shape = node.integer("packed_element"), node.result.shape
    if any(kind.pointer for kind in node.operands) or node.result.size % pack:
        unsupported("inline PTX (operands)")
    inputs = [kind.element for kind in node.operands]
    outputs = [kind.element for kind in node.results]

    def compute(*arrays: Array) -> list[Array]:
        arrays = tuple(np.broadcast_arrays(*(spread(array, shape) for array in arrays)))
        whole = arrays[0].shape if arrays else (1, *shape)
        count = int(np.prod(whole)) // pack
        registers: list[Array] = []
        for array, format in zip(arrays, inputs, strict=True):
            number, together = _groups(format, pack)
            raw = np.ascontiguousarray(format.encode(array)).reshape(count, number, together)
            registers += list(raw.view(f"u{format.width * together}")[..., 0].T)
        registers = code.run(registers, count, MAX_WORK)
        results, at = [], 0
        for format in outputs:
            number, together = _groups(format, pack)
            raw = np.empty((count, number), f"u{format.width * together}")
            for i in range(number):
                raw[:, i] = registers[at + i]
            results.append(format.decode(raw.view(format.raw)).reshape(whole))
            at += number
        return results

    cost = 3.0 * code.length
    approximate = bool(re.search(r"\.(approx|full|ftz)", node.string("asm_string")))
    if len(outputs) == 1 and pack == 1 and inputs:

        def single(*arrays: Array) -> Array:
            return compute(*arrays)[0]

        accuracy = hardware.INLINE_PTX if approximate else None
        return elementwise(node, single, cost=cost, rule=bounds.by_trial(single), accuracy=accuracy)
    node.cost = cost * node.result.size

    def run(frame: Frame, *operands: Value) -> Value:
        pairs = [frame.split(operand) for operand in operands]
        mark = worst(*(mark for _, mark in pairs))
        if mark is not None and frame.machine.bounding:
            mark = bounds.anything(mark > 0)
        if approximate and frame.machine.on_device:
            mark = bounds.anything(np.ones((1,) * (len(shape) + 1), bool))
        results = [marked(result, mark) for result in compute(*(dense(v) for v, _ in pairs))]
        return results[0] if len(results) == 1 else results

    return run
