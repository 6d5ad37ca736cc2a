"""The numbers that operands spell. Each function raises ValueError for any other text."""

import ast
import operator
import re
from collections.abc import Callable

import numpy as np

from passblame_runner.semantics.ptx.types import DTYPES, bits_of, raw

_INTEGER = re.compile(r"([-+]?)\s*(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0|[1-9]\d{0,19})U?")
_FLOAT_BITS = re.compile(r"(-?)0(?:[fF]([0-9a-fA-F]{8})|[dD]([0-9a-fA-F]{16}))")
_DECIMAL = re.compile(r"[-+]?(?:\d{1,40}\.\d{0,40}|\.\d{1,40})(?:[eE][-+]?\d{1,4})?")
_EXPRESSION = re.compile(r"[-+~(\d][-+~()\s\dxXa-fA-F&|^*<]{0,120}")
# These mean in Python what they do in C, whose order of binding they also share.
_OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: lambda a, by: a << min(by, 64),
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
}


def _evaluated(node: ast.expr) -> int:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.BinOp | ast.UnaryOp) and type(node.op) in _OPERATORS:
        given = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
        return _OPERATORS[type(node.op)](*map(_evaluated, given))
    raise ValueError


def integer(text: str) -> int:
    if found := _INTEGER.fullmatch(text):
        return int(found[1] + found[2], 0)
    if not _EXPRESSION.fullmatch(text):
        raise ValueError
    try:
        return _evaluated(ast.parse(text, mode="eval").body)
    except SyntaxError:
        raise ValueError from None


def bits(text: str, kind: str) -> int:
    """Of the value, as an operand of this type."""
    width, is_float = bits_of(kind), kind in ("f32", "f64")
    if found := _FLOAT_BITS.fullmatch(text):
        size = 32 if found[2] else 64
        pattern = int(found[2] or found[3], 16) ^ bool(found[1]) << size - 1
        if size == width:
            return pattern
        value = np.array(pattern, raw(size)).view(DTYPES[f"f{size}"])
    elif _DECIMAL.fullmatch(text):
        value = np.array(float(text))
    else:
        number = integer(text)
        if (number and is_float) or width > 64:
            raise ValueError
        return bool(number) if width == 1 else number % (1 << width)
    if not is_float:
        raise ValueError
    return int(value.astype(DTYPES[kind]).view(raw(width)))
