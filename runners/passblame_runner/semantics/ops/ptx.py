"""`tt.elementwise_inline_asm`: straight-line PTX, from a small set of instructions."""

import re
from collections.abc import Callable

import numpy as np

from passblame_runner.semantics import bounds, hardware
from passblame_runner.semantics.affine import dense
from passblame_runner.semantics.formats import FORMATS, Array, Format
from passblame_runner.semantics.machine import Frame, worst
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.instructions import instruction
from passblame_runner.semantics.ops.table import elementwise, op, unsupported
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.values import Value, marked, spread

# Every register is held as 64 unsigned bits.
Registers = dict[str, Array]
Statement = Callable[[Registers], None]

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_OPERAND = re.compile(r"\{[^{}]*\}|[^\s,{}]+")
_REGISTER = re.compile(r"[$A-Za-z_]\w*")


def _reader(operand: str, bits: int) -> Callable[[Registers], Array]:
    if operand.startswith("{"):
        parts = [_reader(part, bits) for part in _OPERAND.findall(operand[1:-1])]
        size = bits // len(parts)
        return lambda registers: sum(
            ((part(registers) & (1 << size) - 1) << size * i for i, part in enumerate(parts)),
            np.zeros(1, np.uint64),
        )
    if _REGISTER.fullmatch(operand):
        return lambda registers: registers[operand]
    if operand.lower().startswith(("0f", "0d")):
        operand = "0x" + operand[2:]
    if re.fullmatch(r"-?\d+\.\d*", operand) and bits in (32, 64):
        number = int(FORMATS[f"f{bits}"].encode(np.array([float(operand)], f"f{bits // 8}"))[0])
    elif re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|0|[1-9]\d*)U?", operand):
        number = int(operand.removesuffix("U"), 0)
    else:
        unsupported(f"inline PTX ({operand[:30]})")
    value = np.array([number % (1 << 64)], np.uint64)
    return lambda registers: value


def _statement(text: str) -> Statement | None:
    opcode, rest = [*text.split(None, 1), ""][:2]
    if opcode == ".reg" or opcode.startswith("griddepcontrol"):
        return None
    known = instruction(opcode)
    operands = _OPERAND.findall(rest)
    if known is None or not operands or "|" in rest:
        unsupported(f"inline PTX ({opcode[:30]})")
    function, bits = known
    targets = _OPERAND.findall(operands[0].strip("{}"))
    readers = [_reader(operand, bits) for operand in operands[1:]]
    size = bits // len(targets)

    def run(registers: Registers) -> None:
        result = function(*(read(registers) for read in readers))
        for i, target in enumerate(targets):
            registers[target] = (
                result if len(targets) == 1 else result >> size * i & (1 << size) - 1
            )

    return run


def _assemble(text: str) -> list[Statement]:
    pieces = (piece.strip("{} \t\r\n") for piece in _COMMENT.sub("", text).split(";"))
    # Stripping a scope's braces also strips the one that closes a last operand, as in `{a, b}`.
    lines = [piece + "}" * (piece.count("{") - piece.count("}")) for piece in pieces if piece]
    return [statement for line in lines if (statement := _statement(line))]


def _groups(format: Format, pack: int) -> tuple[int, int]:
    """How many registers one pack of elements takes, and how many elements share each."""
    together = max(1, min(pack, 4 // format.width))
    return pack // together, together


@op("tt.elementwise_inline_asm")
def inline_asm(node: Node) -> Meaning:
    statements = _assemble(node.string("asm_string"))
    pack, shape = node.integer("packed_element"), node.result.shape
    if any(kind.pointer for kind in node.operands) or node.result.size % pack:
        unsupported("inline PTX (operands)")
    inputs = [kind.element for kind in node.operands]
    outputs = [kind.element for kind in node.results]
    first_input = sum(_groups(format, pack)[0] for format in outputs)

    def compute(*arrays: Array) -> list[Array]:
        arrays = tuple(np.broadcast_arrays(*(spread(array, shape) for array in arrays)))
        whole = arrays[0].shape if arrays else (1, *shape)
        count = int(np.prod(whole)) // pack
        registers = {f"${i}": np.zeros(1, np.uint64) for i in range(first_input)}
        for array, format in zip(arrays, inputs, strict=True):
            number, together = _groups(format, pack)
            raw = np.ascontiguousarray(format.encode(array)).reshape(count, number, together)
            for packed in raw.view(f"u{format.width * together}")[..., 0].T:
                registers[f"${len(registers)}"] = packed.astype(np.uint64)
        for statement in statements:
            statement(registers)
        results, at = [], 0
        for format in outputs:
            number, together = _groups(format, pack)
            raw = np.empty((count, number), f"u{format.width * together}")
            for i in range(number):
                raw[:, i] = registers[f"${at + i}"]
            results.append(format.decode(raw.view(format.raw)).reshape(whole))
            at += number
        return results

    cost = 3.0 * len(statements)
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
