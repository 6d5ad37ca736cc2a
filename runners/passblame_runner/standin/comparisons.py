"""Remembers the test's latest comparison of two tensors, to measure by how much it missed.

A tolerance that was tuned on a GPU may hold only there, where kernel and reference share one math
library and one order of summation.
"""

import ast
import linecache
import re
from dataclasses import dataclass
from typing import Any

import torch

from passblame_runner.standin import rounding
from passblame_runner.standin.conditions import OURS, Condition, Site, called, caller, is_users
from passblame_runner.standin.mode import Args, Function, Kwargs, call, rule

_HELPER = re.compile(r"(?!test).*(assert|close)")
_CLOSENESS = ("isclose", "allclose", "assert_close", "assert_allclose", "assertEqual")
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


@dataclass(frozen=True)
class Comparison:
    got: Any
    wanted: Any
    site: Site


_latest: list[Comparison] = []


def forget() -> None:
    _latest.clear()


def missed_by_rounding(condition: Condition, error: BaseException) -> bool:
    """Whether the check failed on the latest comparison, and rounding explains the difference."""
    # Of the items of a sequence only one is remembered, and another may be far off.
    if not _latest or "The failure occurred for item" in str(error):
        return False
    (latest,) = _latest

    def sources(node: ast.expr) -> list[ast.expr]:
        return list(filter(_compares, condition.feeding(node, _passes_on)))

    def shown(node: ast.expr, value: bool) -> bool:
        found = list(dict.fromkeys(sources(node)))
        if len(found) != 1 or not condition.spans(found[0], latest.site):
            return False
        if called(found[0]) in _CLOSENESS:
            return True
        if isinstance(node, ast.Call) and called(node).startswith("assertLess"):
            return bool(node.args and sources(node.args[0]))
        if not isinstance(node, ast.Compare):
            return False
        if not any(map(_has_tolerance, condition.feeding(node, _passes_on))):
            return False
        if not isinstance(order := node.ops[0], _ORDERS):
            return isinstance(order, ast.Eq) != value  # a count of misses, which is not zero
        # The difference must have been too large: a test may also ask that two results differ.
        left_is_larger = isinstance(order, (ast.Gt, ast.GtE)) == value
        return left_is_larger == bool(sources(node.left))

    return condition.decided_by(shown) and rounding.explains(latest.got, latest.wanted)


def _compares(node: ast.expr) -> bool:
    subtracts = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub)
    return subtracts or called(node) in ("sub", *_CLOSENESS)


def _passes_on(node: ast.expr) -> bool:
    """The user's own functions may return anything."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id in ("abs", "float", "int", "max", "sum")
    return not _compares(node)


def _has_tolerance(node: ast.expr) -> bool:
    if not (isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERS)):
        return False
    return all(getattr(side, "value", None) != 0 for side in (node.left, *node.comparators))


@rule("isclose", "allclose")
def _compare(func: Function, args: Args, kwargs: Kwargs) -> Any:
    result = call(func, args, kwargs)
    forget()
    tolerances = [*args[2:4], *(kwargs[name] for name in ("rtol", "atol") if name in kwargs)]
    if len(args) >= 2 and tolerances != [0, 0] and not _all(result):
        _latest.append(Comparison(args[0], args[1], Site.of(caller())))
    return result


def _all(result: Any) -> bool:
    try:
        return result if isinstance(result, bool) else bool(result.all())
    except RuntimeError:  # it has no values: a meta, fake or batched tensor
        return True


def note_difference(name: str, args: Args) -> None:
    """Suites also compare by subtracting, in an `assert` or in a helper named for the purpose."""
    if (
        name != "sub"
        or len(args) != 2
        or not all(isinstance(value, torch.Tensor) for value in args)
    ):
        return
    if not is_users(frame := caller(past=OURS)):
        return
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    if _HELPER.match(frame.f_code.co_name) or line.lstrip().startswith(("assert ", "self.assert")):
        _latest[:] = [Comparison(args[0], args[1], Site.of(frame))]
