"""Numbers that a GPU would not have given: times, peaks, the exit status of a child with no GPU.

Each carries its reason through arithmetic, and excuses a check only if the check is about it.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from passblame_runner.standin.conditions import Condition, Site, called, caller

_ARITHMETIC = """
    add sub mul truediv floordiv mod pow radd rsub rmul rtruediv rfloordiv rmod rpow neg pos abs
    round rshift lshift
"""
_COMPARISONS = "lt le gt ge eq ne bool"

# Calls whose result is made of their arguments and of nothing else, though it has no mark.
_OF_NUMBERS = """
    abs float int round min max sum sorted mean fmean median std stdev percentile quantile item
    array asarray tensor ceil floor sqrt approx isclose allclose
"""


class _MadeUp:
    reason: str


class _Int(_MadeUp, int):
    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class _Float(_MadeUp, float):
    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def number(value: Any, reason: str) -> Any:
    kind = {int: _Int, float: _Float}.get(type(value))
    if kind is None:
        return value
    marked = kind(value)
    marked.reason = reason
    return marked


def reason_of(value: Any) -> str | None:
    """Why this number, or every number in this list, is made up."""
    if type(value) in (list, tuple) and value:
        return value[0].reason if all(isinstance(item, _MadeUp) for item in value) else None
    return value.reason if isinstance(value, _MadeUp) else None


@dataclass(frozen=True)
class _Comparison:
    site: Site
    outcome: bool
    reason: str


_latest: list[_Comparison] = []


def forget() -> None:
    _latest.clear()


def _operator(kind: Any, name: str, compares: bool) -> Callable[..., Any]:
    def apply(self: Any, *others: Any) -> Any:
        # Python would hand an int with a float to the float, which knows of no mark.
        plain = float if any(isinstance(other, float) for other in others) else kind
        method = getattr(plain, name, None)
        result = method(plain(self), *others) if method else NotImplemented
        if result is NotImplemented or not compares:
            return number(result, self.reason)
        _latest[:] = [_Comparison(Site.of(caller()), result, self.reason)]
        return result

    return apply


for _marked, _plain in ((_Int, int), (_Float, float)):
    for _names in (_ARITHMETIC, _COMPARISONS):
        for _name in (f"__{name}__" for name in _names.split()):
            setattr(_marked, _name, _operator(_plain, _name, _names is _COMPARISONS))


def behind(condition: Condition) -> str | None:
    """The reason of the made-up number that decided this check, if one did."""
    if _latest and _has_last_word(condition, _latest[0]):
        return _latest[0].reason
    reasons = []

    def keeps_numbers(node: ast.expr) -> bool:
        return not isinstance(node, ast.Call) or called(node) in _OF_NUMBERS.split()

    def shown(node: ast.expr, value: bool) -> bool:
        compared = node.args[:2] if isinstance(node, ast.Call) and _asserts(node) else [node]
        parts = [part for each in compared for part in condition.feeding(each, keeps_numbers)]
        found = [reason for part in parts if (reason := _reason_in(condition, part))]
        reasons.extend(found)
        return bool(found)

    return reasons[0] if condition.decided_by(shown) else None


def _asserts(call: ast.Call) -> bool:
    return called(call).startswith("assert")


def _reason_in(condition: Condition, part: ast.expr) -> str | None:
    if isinstance(part, ast.Attribute) and part.attr in ("stdout", "stderr", "exitcode"):
        child = condition.value_of(part.value)
        fields = getattr(getattr(child, "_popen", child), "__dict__", {})
        return reason_of(fields.get("returncode"))
    return reason_of(condition.value_of(part))


def _has_last_word(condition: Condition, comparison: _Comparison) -> bool:
    """Whether the check ended on this comparison, for numbers that are in no variable."""
    test, value, statement = condition.test, condition.value, condition.statement
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, value = test.operand, not value
    # Anything else on these lines might have made the comparison, or turned its outcome round.
    parts = test.values if isinstance(test, ast.BoolOp) else [test]
    turns = (ast.BoolOp, ast.IfExp, ast.Not, ast.Is, ast.IsNot)
    if any(isinstance(node, turns) for part in parts for node in ast.walk(part)):
        return False
    message = statement.msg if isinstance(statement, ast.Assert) else None
    for node in (*ast.walk(test), *(ast.walk(message) if message else ())):
        if called(node) in ("min", "max", "sorted"):
            return False
    if message and any(isinstance(node, (ast.Compare, *turns)) for node in ast.walk(message)):
        return False
    lines = statement if isinstance(statement, ast.Assert) else test
    return comparison.outcome == value and condition.spans(lines, comparison.site)
