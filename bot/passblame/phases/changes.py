"""Which functions an edit of a Python file changes, if it changes nothing else."""

import ast
import warnings
from dataclasses import dataclass

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class _Piece:
    code: str
    lines: range
    optional: bool  # only what names it, or pytest, could notice that it is there
    caches: bool


def changed_functions(before: bytes | None, after: bytes | None) -> list[range] | None:
    """Their lines in `before`. None if importing the file may now do something else."""
    if before is None or after is None:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            trees = ast.parse(before), ast.parse(after)
        words = _names(trees[0])
        old, new = (_pieces(tree) for tree in trees)
        for tree, pieces in zip(trees, (old, new), strict=True):
            gone = {name for name in pieces if name not in old or name not in new}
            _take_out(tree, {name for name in gone if _may_come_or_go(name, pieces[name], words)})
        if ast.dump(trees[0]) != ast.dump(trees[1]):
            return None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    changed = [old[name] for name in old if name not in new or old[name].code != new[name].code]
    # What a cache holds serves tests that never ran the function.
    return None if any(each.caches for each in changed) else [each.lines for each in changed]


def _names(tree: ast.Module) -> set[object]:
    nodes = ast.walk(tree)
    return {getattr(node, field, None) for node in nodes for field in ("id", "name", "asname")}


def _may_come_or_go(name: str, piece: _Piece, old_names: set[object]) -> bool:
    own = name.rpartition(".")[2]
    if own.startswith("test"):
        return True
    is_hook = own.startswith(("pytest_", "setup", "teardown", "__"))
    return piece.optional and "." not in name and own not in old_names and not is_hook


def _pieces(owner: ast.Module | ast.ClassDef, prefix: str = "") -> dict[str, _Piece]:
    """Empties each function, so that the tree keeps only what an import runs."""
    pieces: dict[str, _Piece] = {}
    for node in owner.body:
        if isinstance(node, ast.ClassDef):
            inner = _pieces(node, f"{prefix}{node.name}.")
            if not inner.keys().isdisjoint(pieces):
                raise ValueError("a class is defined twice")
            pieces |= inner
        elif isinstance(node, _Function) and prefix + node.name not in pieces:
            decorators = " ".join(map(ast.unparse, node.decorator_list))
            is_kernel = any(
                ast.unparse(d).partition("(")[0].endswith("jit") for d in node.decorator_list
            )
            first = min(each.lineno for each in (node, *node.decorator_list))
            lines = range(first, (node.end_lineno or first) + 1)
            caches = not is_kernel and ("cache" in decorators or "memo" in decorators)
            optional = is_kernel or not decorators
            pieces[prefix + node.name] = _Piece(ast.dump(node), lines, optional, caches)
            node.body = []
            # A kernel's configs and a test's parameters concern only those who run it.
            if is_kernel or node.name.startswith("test"):
                node.decorator_list, node.args = [], ast.arguments([], [], None, [], [], None, [])
    return pieces


def _take_out(owner: ast.Module | ast.ClassDef, names: set[str], prefix: str = "") -> None:
    owner.body = [
        node
        for node in owner.body
        if not (isinstance(node, _Function) and prefix + node.name in names)
    ]
    for node in owner.body:
        if isinstance(node, ast.ClassDef):
            _take_out(node, names, f"{prefix}{node.name}.")
