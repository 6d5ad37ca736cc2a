"""Runs an answer with kernels that compute nothing, to see whether it needs them."""

import ast
import contextlib
import inspect
import resource
import signal
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

SECONDS = 10


@dataclass(frozen=True)
class Skipped:
    """A launch that was not made."""

    function: Any  # the kernel's Python
    arguments: dict[str, Any]
    grid: Any  # None under a tuner, since some config may fit where the first does not


@contextlib.contextmanager
def kernels(instead: Callable[[Skipped], None]) -> Iterator[list[str]]:
    """Gives the names of those that were skipped. An answer may loop until one has worked."""
    from triton.compiler import CompiledKernel
    from triton.runtime import Autotuner, JITFunction

    def give_up(*_: Any) -> None:
        raise TimeoutError

    def skip(function: Any, args: Any, options: dict[str, Any], grid: Any = None) -> None:
        named = dict(zip(inspect.signature(function).parameters, args, strict=False))
        instead(Skipped(function, named | options, grid))
        names.append(function.__name__)

    def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **options: Any) -> None:
        skip(kernel.fn, args, options, grid)

    def tuned(tuner: Any, grid: Any) -> Callable[..., None]:
        return lambda *args, **options: skip(tuner.base_fn, args, options)

    def compiled(kernel: Any, grid: Any) -> Callable[..., None]:
        return lambda *args, **options: skip(kernel.src.fn.fn, args, options)

    names: list[str] = []
    stand_ins = {
        (JITFunction, "run"): run,
        (Autotuner, "__getitem__"): tuned,
        (CompiledKernel, "__getitem__"): compiled,
    }
    signal.signal(signal.SIGALRM, give_up)
    with contextlib.ExitStack() as patches:
        for (kind, name), function in stand_ins.items():
            patches.enter_context(mock.patch.object(kind, name, function))
        patches.callback(signal.alarm, 0)
        signal.alarm(SECONDS + int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])))
        yield names


def pass_on(launch: Skipped) -> None:
    """A kernel that stores what it has loaded may only hand on what torch computed.

    It is replaced by a plain copy. One that does more, as a transpose does, then gives wrong
    results, and so is seen to be needed.
    """
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(launch.function)))
    except (OSError, SyntaxError):
        return
    tensors = {name: x for name, x in launch.arguments.items() if isinstance(x, torch.Tensor)}
    match [[tensors[name] for name in names & tensors.keys()] for names in _moved(tree)]:
        case [[source], [target]] if source.numel() == target.numel():
            if source.is_contiguous() and target.is_contiguous():
                target.detach().view(-1).copy_(source.detach().view(-1))


def _moved(kernel: ast.AST) -> list[set[str]]:
    """If its one store is of a loaded value: the names behind the two addresses."""
    given: dict[str, list[ast.AST]] = defaultdict(list)
    for node in ast.walk(kernel):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                given[name].append(value or node)
            case ast.AugAssign(ast.Name(name)):
                given[name].append(node)

    def behind(address: ast.AST, seen: set[str]) -> set[str]:
        for node in ast.walk(address):
            if isinstance(node, ast.Name) and node.id not in seen:
                seen.add(node.id)
                for each in given.get(node.id, ()):
                    behind(each, seen)
        return seen

    def loaded_from(value: ast.AST, depth: int = 0) -> ast.AST | None:
        match value:
            case ast.Call(ast.Attribute(_, "load"), [address, *_]):
                return address
            case (
                ast.Call(ast.Attribute(inner, "to"))
                | ast.BinOp(inner, ast.Mult() | ast.Div(), ast.Constant(1))
                | ast.BinOp(inner, ast.Add() | ast.Sub(), ast.Constant(0))
            ):
                return loaded_from(inner, depth)
            case ast.Name(name) if len(given.get(name, ())) == 1 and depth < len(given):
                return loaded_from(given[name][0], depth + 1)
        return None

    calls = (node for node in ast.walk(kernel) if isinstance(node, ast.Call))
    match [each.args for each in calls if getattr(each.func, "attr", "") == "store"]:
        case [[target, value, *_]] if source := loaded_from(value):
            return [behind(source, set()), behind(target, set())]
    return []
