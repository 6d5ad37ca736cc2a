"""Reads a task's text: which benchmark's it is, its sizes, and the part that an answer may see."""

import ast
import copy
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from passblame_runner.answers.order import Benchmark

INPUTS = ("get_inputs", "get_init_inputs")
_RULE = re.compile(r"^#{100,}[ \t]*$", re.MULTILINE)  # TritonBench's, above a task's test
RANGE_END = re.compile(r"arange\(\s*0\s*,\s*(\w+)\s*\)")  # names a block
_ARITHMETIC: dict[type, Callable[[int, int], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: a // b if b else None,
    ast.Pow: lambda a, b: a**b if 0 <= b <= 64 and abs(a) < 1 << 32 else None,
    ast.LShift: lambda a, b: a << b if 0 <= b <= 64 else None,
}


@dataclass(frozen=True)
class Size:
    name: str
    value: int
    node: ast.expr


def benchmark_of(text: str) -> Benchmark | None:
    defined = {getattr(node, "name", None) for node in ast.parse(text).body}
    if defined >= {"Model", *INPUTS}:
        return Benchmark.KERNEL_BENCH
    return Benchmark.TRITON_BENCH if test_of(halves(text)[1]) else None


def halves(text: str) -> tuple[str, str]:
    """A TritonBench task's reference and its test. Both keep their line numbers."""
    *_, cut = 0, *(rule.start() for rule in _RULE.finditer(text))
    return text[:cut], "\n" * text.count("\n", 0, cut) + text[cut:] if cut else ""


def test_of(text: str) -> str | None:
    functions = (node.name for node in ast.parse(text).body if isinstance(node, ast.FunctionDef))
    return next((name for name in reversed([*functions]) if name.startswith("test_")), None)


def without_reference(text: str, benchmark: Benchmark) -> str:
    if benchmark is Benchmark.TRITON_BENCH:
        return f"{'#' * 100}\n".join(("\n", halves(text)[1].removeprefix("\n\n")))
    tree = ast.parse(text)
    tree.body = [node for node in tree.body if not isinstance(node, ast.ClassDef)]
    return ast.unparse(tree)


def number_of(node: ast.AST) -> int | None:
    """Of an integer, or of arithmetic on nothing else."""
    if isinstance(node, ast.Constant):
        return node.value if type(node.value) is int else None
    if not isinstance(node, ast.BinOp) or type(node.op) not in _ARITHMETIC:
        return None
    left, right = number_of(node.left), number_of(node.right)
    return None if left is None or right is None else _ARITHMETIC[type(node.op)](left, right)


def sizes_of(tree: ast.Module) -> list[Size]:
    """The numbers at a KernelBench task's top, and in the functions that make its inputs."""
    found: list[Size] = []
    for node in tree.body:
        is_inputs = isinstance(node, ast.FunctionDef) and node.name in INPUTS
        if is_inputs or isinstance(node, ast.Assign | ast.AnnAssign):
            found += _sizes(node, getattr(node, "name", ""))
    return found


def _sizes(node: ast.AST, name: str) -> Iterator[Size]:
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names, values = (getattr(each, "elts", ()) for each in (targets[0], node.value))
        if names and len(names) == len(values):
            for own, value in zip(names, values, strict=True):
                yield from _sizes(value, ast.unparse(own))
        else:
            yield from _sizes(node.value, " = ".join(map(ast.unparse, targets)))
    elif isinstance(node, ast.expr) and (number := number_of(node)) is not None:
        yield Size(name, number, node)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _sizes(child, name)


def with_sizes(tree: ast.Module, values: Sequence[int]) -> str:
    tree = copy.deepcopy(tree)
    new = {size.node: value for size, value in zip(sizes_of(tree), values, strict=True)}

    class Resize(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            resized = isinstance(node, ast.expr) and node in new
            return ast.Constant(new[node]) if resized else self.generic_visit(node)  # type: ignore[index]

    return ast.unparse(Resize().visit(tree))
