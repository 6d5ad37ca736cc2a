"""Which functions an edit of a Python file changes, if it changes nothing else."""

import ast
import warnings
from dataclasses import dataclass

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_OF_A_KERNEL = ("jit", "triton.autotune", "triton.heuristics")


@dataclass(frozen=True)
class _Piece:
    code: str
    lines: range
    is_test: bool
    plain: bool  # no decorator could tell anyone that it is there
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
    is_hook = name.lower().startswith(("pytest_", "setup", "teardown", "__"))
    return piece.is_test or (
        piece.plain and "." not in name and name not in old_names and not is_hook
    )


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
            names = [ast.unparse(each).partition("(")[0] for each in node.decorator_list]
            is_kernel = any(name.endswith("jit") for name in names)
            is_test = node.name.startswith("test") and all("mark." in name for name in names)
            first = min(each.lineno for each in (node, *node.decorator_list))
            pieces[prefix + node.name] = _Piece(
                ast.dump(node),
                range(first, (node.end_lineno or first) + 1),
                is_test,
                plain=all(name.endswith(_OF_A_KERNEL) for name in names),
                caches=not is_kernel and any("cache" in n or "memo" in n for n in names),
            )
            node.body = []
            # Their parameters, and a test's marks, concern only those who run them.
            if is_kernel or is_test:
                node.args = ast.arguments([], [], None, [], [], None, [])
            if is_test:
                node.decorator_list = []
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
