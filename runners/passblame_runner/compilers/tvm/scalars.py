"""What TIR's operations make of scalars."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np


class Unknown(Exception):
    """Something that is not known here, or that TIR leaves undefined."""


def _truncated(a: Any, b: Any) -> Any:
    return (abs(a) // abs(b)) * (1 if (a < 0) == (b < 0) else -1) if isinstance(a, int) else a / b


def _ordered(choose: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def ordered(a: Any, b: Any) -> Any:
        if a != a or b != b:
            raise Unknown("an order among NaNs")
        return choose(a, b)

    return ordered


def _shift(move: Callable[[int, int], int]) -> Callable[[int, int], int]:
    def shift(a: int, b: int) -> int:
        if not 0 <= b < 32:
            raise Unknown("a long shift")
        return move(a, b)

    return shift


# By a node's class, or by the name of the op that it calls.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name.lower()) for name in ("Add", "Sub", "Mul", "FloorDiv")},
    **{name: getattr(operator, name.lower()) for name in ("EQ", "NE", "LT", "LE", "GT", "GE")},
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "tanh", "sin", "cos", "fabs")},
    **dict.fromkeys(("shift_left", "LShift"), _shift(operator.lshift)),
    **dict.fromkeys(("shift_right", "RShift"), _shift(operator.rshift)),
    **dict.fromkeys(("bitwise_and", "BitwiseAnd"), operator.and_),
    **dict.fromkeys(("bitwise_or", "BitwiseOr"), operator.or_),
    **dict.fromkeys(("bitwise_xor", "BitwiseXor"), operator.xor),
    "FloorMod": operator.mod,
    "Div": _truncated,
    "Mod": lambda a, b: a - b * _truncated(a, b) if isinstance(a, int) else np.fmod(a, b),
    "Min": _ordered(min),
    "Max": _ordered(max),
    "Not": operator.not_,
    "likely": bool,
}


def conversion(node: Any, wraps: bool = False) -> Callable[[Any], Any]:
    """To the node's type."""
    name = str(node.ty.dtype if hasattr(node, "ty") else node.dtype)
    if name == "bool":
        return bool
    if name in ("float16", "float32", "float64"):
        return np.dtype(name).type
    if name.removeprefix("u") not in ("int8", "int16", "int32", "int64"):
        raise Unknown(name)
    low, high = int(np.iinfo(name).min), int(np.iinfo(name).max)

    def to_integer(value: Any) -> int:
        if low <= value <= high:
            return int(value)
        if isinstance(value, int) and (wraps or not low):
            return (value - low) % (high - low + 1) + low
        raise Unknown("an overflow")

    return to_integer
