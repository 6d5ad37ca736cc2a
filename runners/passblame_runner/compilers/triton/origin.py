"""What the user gave the compiler, in words that no Triton release, path or line number changes."""

import ast
import hashlib
import textwrap
from collections.abc import Iterator
from functools import lru_cache
from types import ModuleType
from typing import Any

PLAIN = (bool, int, float, str, type(None))
LONGEST_VALUE = 40


def code_identity(source: Any) -> str:
    """Its function, all that this reaches outside Triton, and its types. Of a file, its text."""
    if not hasattr(source, "fn"):
        return hashlib.sha256(source.src.encode(errors="replace")).hexdigest()[:16]
    seen: set[int] = set()
    parts = list(_reached(source.fn, seen))
    for constant in source.constants.values():
        parts += _reached(constant, seen) if _is_jit(constant) else ()
    hints = sorted((path, str(attrs)) for path, attrs in (source.attrs or {}).items() if attrs)
    parts += [str(list(source.signature.values())), str(hints)]
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


def settings(source: Any, options: Any) -> str:
    """Like `BLOCK=64, num_warps=4, num_stages=3`."""
    values = {}
    for path, value in sorted(getattr(source, "constants", {}).items()):
        values[source.fn.arg_names[path[0]] + "".join(f"[{at}]" for at in path[1:])] = value
    values |= {"num_warps": options.num_warps, "num_stages": options.num_stages}
    if options.num_ctas != 1:
        values["num_ctas"] = options.num_ctas
    if options.maxnreg:
        values["maxnreg"] = options.maxnreg
    if options.debug:
        values["debug"] = True
    return ", ".join(f"{name}={_spelled(value)[:LONGEST_VALUE]}" for name, value in values.items())


def _is_jit(value: Any) -> bool:
    return not isinstance(value, ModuleType) and hasattr(type(value), "cache_key")


def _spelled(value: Any) -> str:
    if type(value).__name__ == "constexpr":
        value = value.value
    if isinstance(value, tuple):
        return f"({' '.join(map(_spelled, value))})"
    if isinstance(value, PLAIN) or type(value).__name__ == "dtype":
        return str(value)
    return str(getattr(value, "__name__", type(value).__name__))  # a repr may hold an address


def _reached(value: Any, seen: set[int]) -> Iterator[str]:
    if not _is_jit(value):
        if isinstance(value, PLAIN) or type(value).__name__ in ("constexpr", "dtype"):
            yield _spelled(value)
        return
    function = getattr(value, "fn", None)
    if id(value) in seen or getattr(function, "__module__", "triton.").startswith("triton."):
        return
    seen.add(id(value))
    tree, names = _parsed(value.src)
    yield tree
    scope = value.get_capture_scope() if hasattr(value, "get_capture_scope") else value.__globals__
    for first, *rest in names:
        found = scope.get(first, ...)
        for name in rest:
            ours = isinstance(found, ModuleType) and found.__name__.split(".")[0] != "triton"
            found = vars(found).get(name, ...) if ours else ...
        yield from _reached(found, seen)


@lru_cache(maxsize=1024)
def _parsed(text: str) -> tuple[str, tuple[tuple[str, ...], ...]]:
    """The function without its comments and layout, and the dotted names in it."""
    tree = ast.parse(textwrap.dedent(text))
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute))
    return ast.unparse(tree), tuple(dict.fromkeys(filter(None, map(_dotted, nodes))))


def _dotted(node: ast.expr) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return (*owner, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()
