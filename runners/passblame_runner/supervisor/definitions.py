"""Finds the tests and the kernels that one file defines, without importing it."""

import ast
import hashlib
import re
from collections.abc import Iterator
from os.path import basename

from passblame_runner.records import Definition, Source
from passblame_runner.sites import Function, body_of

_TEST = re.compile(rb"(?:def[ \t]+\w*?|class[ \t][^:]{0,300}?)test", re.IGNORECASE)
_HEADER = re.compile(r"^([ \t]*)(?:async +)?(def|class)[ \t]+(\w+)", re.MULTILINE)
_NESTED = ("body", "handlers", "orelse", "finalbody", "cases")
_JIT = re.compile(r"jit(?!ter)|prim_func", re.IGNORECASE)
_COMPILES = ("compile", "build")


def may_define(path: str, text: bytes) -> bool:
    """A look at the text, which spares parsing most files."""
    may_inherit = _says_test(basename(path)) and b"class" in text
    return may_inherit or _may_hold_kernels(text) or bool(_TEST.search(text))


def defined_in(path: str, text: bytes) -> Source:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        # Tests that no longer parse were not deleted.
        return Source(path, tuple(dict.fromkeys(_tests_by_indent(text.decode(errors="replace")))))
    functions = list(_functions(tree))
    tests = dict.fromkeys(_tests(tree, "", set(), _says_test(basename(path))))
    kernels = _kernels(tree, functions, text) if _may_hold_kernels(text) else ()
    return Source(path, tuple(tests), tuple(dict.fromkeys(map(_definition, kernels))))


def _says_test(name: str) -> bool:
    return "test" in name.lower()


def _tests(node: ast.AST, prefix: str, holders: set[str], test_file: bool) -> Iterator[str]:
    """`holders` gathers the classes that were listed, since their subclasses inherit tests."""
    for child in (child for field in _NESTED for child in getattr(node, field, ())):
        if isinstance(child, Function):
            if _says_test(child.name):
                yield prefix + child.name
        elif isinstance(child, ast.ClassDef):
            own = list(_tests(child, f"{prefix}{child.name}::", holders, test_file))
            # In a file of tests, any base that was imported may bring some.
            bases = map(_name, child.bases)
            inherits = any(test_file or x in holders or _says_test(x) for x in bases)
            if own or inherits or _says_test(child.name):
                holders.add(child.name)
                yield from (prefix + child.name, *own)
        else:
            yield from _tests(child, prefix, holders, test_file)


def _tests_by_indent(text: str) -> Iterator[str]:
    around: list[tuple[int, str, str]] = []
    for indent, kind, name in _HEADER.findall(text):
        around = [each for each in around if each[0] < len(indent)]
        local = any(each[1] == "def" for each in around)
        around.append((len(indent), kind, name))
        if not local and (kind == "class" or _says_test(name)):
            yield "::".join(each[2] for each in around)


def _may_hold_kernels(text: bytes) -> bool:
    return any(word in text for word in (b"jit", b"JIT", b"Jit", b"prim_func", b"tvm", b"helion"))


def _functions(node: ast.AST) -> Iterator[Function]:
    for field in _NESTED:
        for child in getattr(node, field, ()):
            if isinstance(child, Function):
                yield child
            yield from _functions(child)


def _kernels(tree: ast.Module, functions: list[Function], text: bytes) -> list[Function]:
    tvm, calls = b"tvm" in text, []
    aliases: set[str | None] = {"kernel"} if b"helion" in text else set()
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
