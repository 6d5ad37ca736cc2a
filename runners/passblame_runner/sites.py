"""Tells statements and functions apart by what they say, so that they are found again after a
rename, a move or a shift of lines. Digests are stored in people's configs: do not change them.
"""

import ast
import hashlib
import linecache
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from passblame_runner.records import Location, Site

Function = ast.FunctionDef | ast.AsyncFunctionDef
STATEMENT_CHARACTERS = 300
MAX_FRAMES = 12  # in one site
# Python 3.12 gives these no frame, and a site must be the same on every Python.
INLINED = ("<listcomp>", "<setcomp>", "<dictcomp>")
_NESTED = ("body", "orelse", "finalbody", "handlers", "cases")
# What differs between Pythons, or says nothing of what the code does.
_UNSAID = ("ctx", "kind", "type_comment", "type_params", "decorator_list", "returns", "annotation")


def site_at(location: Location) -> Site:
    """An empty site if the line cannot be read. Kernels' arguments are the caller's to add."""
    if location.path.endswith((".ttir", ".ttgir", ".glir")):
        return _op_at(location)
    scope = _scope_at(location)
    statements = list(_statements(scope)) if scope else []
    around = [each for each in statements if _holds(each, location.line)]
    if not around:
        return Site()
    statement = around[-1]
    earlier = statements[: statements.index(statement)]
    text, own, shape = _text(statement), _digest([statement]), _shape(statement, statements)
    alike = [each for each in earlier if type(each) is type(statement) and _digest([each]) == own]
    return Site(
        function=getattr(scope, "name", ""),
        statement=text,
        repeat=sum(_text(each) == text for each in alike),
        shape=f"{shape}.{sum(_shape(each, statements) == shape for each in alike)}",
    )


def _op_at(location: Location) -> Site:
    """In a file of IR, whose values an edit may number anew."""
    lines = [line.strip() for line in linecache.getlines(location.path)[: location.line]]
    shapes = [re.sub(r"%[\w$.-]+", "%", line) for line in lines]
    if not 0 < location.line <= len(lines):
        return Site()
    return Site(
        statement=lines[-1][:STATEMENT_CHARACTERS],
        repeat=lines[:-1].count(lines[-1]),
        shape=f"{_hashed(shapes[-1:])}.{shapes[:-1].count(shapes[-1])}",
    )


def joined(calls: Sequence[Location], find: Callable[[Location], Site] = site_at) -> Site:
    """Of a chain of calls, the outermost first. Two calls of one helper are two sites."""
    found = [find(each) for each in (*calls[:-1][: MAX_FRAMES - 1], calls[-1])]
    return replace(
        found[0],
        statement=" > ".join(each.statement for each in found),
        shape=" > ".join(each.shape for each in found),
    )


def body_at(location: Location, keep_globals: bool = False) -> str | None:
    """Of the innermost function that holds the line."""
    scope = _scope_at(location)
    return body_of(scope, keep_globals) if isinstance(scope, Function) else None


def body_of(function: Function, keep_globals: bool = False) -> str:
    """A digest that ignores its name, decorators, docstring and the names of its variables.

    Tests differ by little more than the functions that they call, so those `keep_globals`.
    """
    statements = [each for each in _statements(function) if not _is_docstring(each)]
    kept: set[str] = set()
    if keep_globals:
        kept = _names(function, ast.Load) - _names(function, ast.Store)
        kept -= {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    return _digest(statements, kept)


def _scope_at(location: Location) -> Function | ast.Module | None:
    tree = _parsed("".join(linecache.getlines(location.path)))
    if tree is None:
        return None
    around = [each for each in tree[1] if _holds(each, location.line)]
    return max(around, key=lambda each: each.lineno, default=tree[0])


@lru_cache(maxsize=32)
def _parsed(text: str) -> tuple[ast.Module, list[Function]] | None:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None
    return tree, [node for node in ast.walk(tree) if isinstance(node, Function)]


def _holds(statement: ast.stmt, line: int) -> bool:
    decorators = getattr(statement, "decorator_list", ())
    first = min(each.lineno for each in (statement, *decorators))
    return bool(first <= line <= (statement.end_lineno or 0))


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    """In the order of the text, with those that they hold."""
    for child in (child for field in _NESTED for child in getattr(node, field, ())):
        if isinstance(child, ast.stmt):
            yield child
        yield from _statements(child)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _own(statement: ast.stmt) -> Iterator[ast.AST]:
    """Its parts, less the statements that it holds."""
    for field, value in ast.iter_fields(statement):
        parts = value if isinstance(value, list) else [value]
        yield from (each for each in parts if isinstance(each, ast.AST) and field not in _NESTED)


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, use)}


def _text(statement: ast.stmt) -> str:
    text = ast.unparse(statement).partition("\n")[0]
    if len(text) <= STATEMENT_CHARACTERS:
        return text
    return f"{text[:STATEMENT_CHARACTERS]}... {_hashed([text])}"


def _shape(statement: ast.stmt, statements: list[ast.stmt]) -> str:
    """Of the statement, and of the earlier ones that its variables come from."""
    chain, wanted = [], set[str]()
    for each in reversed(statements[: statements.index(statement) + 1]):
        assigned = (name for part in _own(each) for name in _names(part, ast.Store))
        if each is statement or not wanted.isdisjoint(assigned):
            chain.append(each)
            wanted.update(name for part in _own(each) for name in _names(part, ast.Load))
    return _digest(chain)


def _digest(statements: Iterable[ast.stmt], kept: Collection[str] = ()) -> str:
    numbers: dict[str, int] = {}

    def words(node: object, nested: bool = True) -> Iterator[str]:
        if isinstance(node, ast.Name | ast.arg):
            name = node.id if isinstance(node, ast.Name) else node.arg
            yield name if name in kept else f"#{numbers.setdefault(name, len(numbers))}"
        elif isinstance(node, ast.AST):
            yield type(node).__name__
            for field, value in ast.iter_fields(node):
                if field not in _UNSAID and (nested or field not in _NESTED):
                    yield from words(value)
        elif isinstance(node, list):
            yield from (word for each in node for word in words(each))
        elif node is not None:
            yield repr(node)

    return _hashed(word for each in statements for word in words(each, nested=False))


def _hashed(words: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(words).encode(errors="replace")).hexdigest()[:12]
