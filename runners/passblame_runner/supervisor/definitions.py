"""Finds the tests and the kernels that one file defines, without importing it."""

import ast
import hashlib
import re
from collections.abc import Iterator

from passblame_runner.records import Definition, Source
from passblame_runner.sites import Function, body_of

_TEST = re.compile(rb"def[ \t]+(test\w*|\w+_test)\b")
_JIT = re.compile(r"jit(?!ter)|prim_func", re.IGNORECASE)
_COMPILES = ("compile", "build")


def may_define(text: bytes) -> bool:
    """A look at the text, which spares parsing most files."""
    return _may_hold_kernels(text) or bool(_TEST.search(text))


def defined_in(path: str, text: bytes) -> Source:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        # Tests that no longer parse were not deleted.
        return Source(path, tuple(dict.fromkeys(map(bytes.decode, _TEST.findall(text)))))
    functions = list(_functions(tree))
    names = (each.name for each in functions)
    tests = dict.fromkeys(x for x in names if x.startswith("test") or x.endswith("_test"))
    kernels = _kernels(tree, functions, b"tvm" in text) if _may_hold_kernels(text) else ()
    return Source(path, tuple(tests), tuple(dict.fromkeys(map(_definition, kernels))))


def _may_hold_kernels(text: bytes) -> bool:
    return any(word in text for word in (b"jit", b"JIT", b"Jit", b"prim_func", b"tvm"))


def _functions(node: ast.AST) -> Iterator[Function]:
    for field in ("body", "handlers", "orelse", "finalbody", "cases"):
        for child in getattr(node, field, ()):
            if isinstance(child, Function):
                yield child
            yield from _functions(child)


def _kernels(tree: ast.Module, functions: list[Function], tvm: bool) -> list[Function]:
    calls, aliases = [], set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            calls.append(node)
        elif isinstance(node, ast.alias) and _JIT.search(node.name):
            aliases.add(node.asname)

    def is_jit(callee: ast.expr) -> bool:
        return (name := _name(callee)) in aliases or bool(_JIT.search(name))

    passed, compiling = set[str](), set[Function]()
    for call in calls:
        if is_jit(call.func):
            given = (*call.args, *(keyword.value for keyword in call.keywords))
            passed.update(_name(each) for each in given if not isinstance(each, ast.Call))
        elif tvm and _name(call.func) in _COMPILES and ast.unparse(call.func) != "re.compile":
            around = [x for x in functions if x.lineno <= call.lineno <= (x.end_lineno or 0)]
            compiling.update(around[-1:])
    return [
        each
        for each in functions
        if each.name in passed or each in compiling or any(map(is_jit, each.decorator_list))
    ]


def _name(callee: ast.expr) -> str:
    """`jit`, of `triton.jit` or of `jit(debug=True)`."""
    if isinstance(callee, ast.Call):
        return _name(callee.func)
    return callee.attr if isinstance(callee, ast.Attribute) else getattr(callee, "id", "")


def _definition(function: Function) -> Definition:
    names = " ".join(node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg))
    parameters = hashlib.sha256(names.encode()).hexdigest()[:12]
    return Definition(function.name, body_of(function), parameters)
