"""Reads the check that a test failed on, so that an excuse can show its own part in it."""

import ast
import linecache
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

OURS = ("passblame_runner",)
_LIBRARIES = (*OURS, "torch", "numpy", "unittest", "_pytest")
_COMPREHENSIONS = ("<genexpr>", "<listcomp>")


def is_users(frame: FrameType, others: tuple[str, ...] = _LIBRARIES) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in others


def caller(past: tuple[str, ...] = _LIBRARIES) -> FrameType:
    frame = sys._getframe()
    while frame.f_back and (not is_users(frame, past) or frame.f_code.co_name in _COMPREHENSIONS):
        frame = frame.f_back
    return frame


@dataclass(frozen=True)
class Site:
    """A line in one call of a function. The frame itself would keep its tensors alive."""

    frame: int
    code: CodeType
    line: int

    @staticmethod
    def of(frame: FrameType) -> "Site":
        return Site(id(frame), frame.f_code, frame.f_lineno)


def called(node: ast.AST) -> str:
    """The name of the function or method, if this is a call."""
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", getattr(function, "id", "")))


def inputs_of(call: ast.Call) -> list[ast.expr]:
    return [call.func.value, *call.args] if isinstance(call.func, ast.Attribute) else call.args


@dataclass(frozen=True)
class Condition:
    """An expression whose having this truth value made the test fail."""

    test: ast.expr
    value: bool
    statement: ast.stmt
    scope: ast.AST
    frame: FrameType

    def decided_by(self, shown: Callable[[ast.expr, bool], bool]) -> bool:
        """Whether `shown` holds for a part that must have helped to give the whole its value."""

        def visit(node: ast.expr, value: bool) -> bool:
            if isinstance(node, ast.BoolOp):
                parts = (visit(part, value) for part in node.values)
                # A false `or` has only false parts. A false `and` does not say which one was.
                return any(parts) if isinstance(node.op, ast.And) == value else all(parts)
            if isinstance(node, ast.Name) and shown(node, value):
                return True
            if inner := self._unwrap(node, value):
                return visit(*inner)
            return shown(node, value)

        return visit(self.test, self.value)

    def _unwrap(self, node: ast.expr, value: bool) -> tuple[ast.expr, bool] | None:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return operand, not value
            case ast.Compare(left, [ast.Is() | ast.Eq()], [ast.Constant(bool(wanted))]):
                return left, value == wanted
            case ast.GeneratorExp(element) | ast.ListComp(element):
                return element, value
            case ast.Name() if assigned := self.assigned(node):
                return assigned, value
            case ast.Call(args=[first, *_]) if called(node) in ("assertTrue", "assertFalse"):
                return first, called(node) == "assertFalse"
            case ast.Call() if called(node) in ("all", "any", "bool", "item") and inputs_of(node):
                return inputs_of(node)[-1], value
        return None

    def assigned(self, name: ast.Name) -> ast.expr | None:
        """The expression that this variable holds, if the function gives it no other value."""
        nodes = list(ast.walk(self.scope))
        stores = [
            node
            for node in nodes
            if isinstance(node, ast.Name) and node.id == name.id and isinstance(node.ctx, ast.Store)
        ]
        for node in nodes:
            if isinstance(node, ast.Assign) and node.targets == stores:
                return node.value if (node.end_lineno or 0) < name.lineno else None
        return None

    def feeding(self, node: ast.expr, through: Callable[[ast.expr], bool]) -> Iterator[ast.expr]:
        """The expression and what it is computed from, by the operators and calls allowed."""
        yield node
        parts: list[ast.expr] = []
        if isinstance(node, ast.Name):
            parts = list(filter(None, [self.assigned(node)]))
        elif isinstance(node, ast.Call) and through(node):
            parts = inputs_of(node)
        elif isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Compare)) and through(node):
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        for part in parts:
            yield from self.feeding(part, through)

    def value_of(self, node: ast.expr) -> Any:
        """What a variable, or its field or item, holds now. No code of the test runs for it."""
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return self.frame.f_locals.get(node.id, self.frame.f_globals.get(node.id))
        if isinstance(node, ast.Attribute):
            return getattr(self.value_of(node.value), "__dict__", {}).get(node.attr)
        if isinstance(node, ast.Subscript):
            whole, key = self.value_of(node.value), self.value_of(node.slice)
            if type(whole) in (list, tuple):
                whole = dict(enumerate(whole))
            return whole.get(key) if type(whole) is dict and type(key) in (int, str) else None
        return None

    def spans(self, node: ast.expr | ast.stmt, site: Site) -> bool:
        same_call = site.frame == id(self.frame) and site.code is self.frame.f_code
        return same_call and node.lineno <= site.line <= (node.end_lineno or 0)


def failed(error: BaseException) -> Condition | None:
    """The `assert`, the library's assertion, or the `if` around a `raise`, that gave this error."""
    stack = list(traceback.walk_tb(error.__traceback__))
    places = [place for place in stack if is_users(place[0])]
    if not places:
        return None
    frame, line = places[-1]
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except (SyntaxError, ValueError):
        return None
    around = [
        node
        for node in ast.walk(tree)  # outermost first
        if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
    ]
    functions = [n for n in around if isinstance(n, (ast.FunctionDef, ast.AsyncFunctionDef))]
    scope = functions[-1] if functions else tree
    parent, statement = (None, None, *around)[-2:]
    asserted, own = isinstance(error, AssertionError), frame is stack[-1][0]
    match statement:
        case ast.Assert(ast.Constant()) | ast.Raise() if own:
            pass
        case ast.Expr(call) if called(call) == "fail":
            pass
        case ast.Assert(test) if asserted and own:
            return Condition(test, False, statement, scope, frame)
        case ast.Expr(call) if asserted and called(call).startswith("assert"):
            return Condition(call, False, statement, scope, frame)
        case _:
            return None
    if isinstance(parent, ast.If):
        return Condition(parent.test, statement in parent.body, parent, scope, frame)
    return None
