"""Runs a reference or an answer on a task's inputs, as the task's benchmark does."""

import ast
import contextlib
import functools
import inspect
import random
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from passblame_runner.answers import tasks
from passblame_runner.answers.order import ANSWER_FILE, PRECISIONS, TASK_FILE, Benchmark, Order
from passblame_runner.answers.shrinking import Shapes

SEED, TRIALS = 42, 5  # KernelBench's

Around = Callable[[], AbstractContextManager[Any]]  # each call of the code under test
Run = Callable[[Around], Any]


def seed(value: int) -> None:
    torch.manual_seed(value)
    random.seed(value)
    np.random.seed(value)


def load(name: str, text: str, path: str) -> dict[str, Any]:
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(Path(path).resolve())  # Triton reads its kernels from there
    exec(compile(text, module.__file__, "exec"), vars(module))
    return vars(module)


def trials(order: Order, reference: bool, task_file: str = TASK_FILE) -> Iterator[Run]:
    """Each has its inputs, and can be run many times."""
    task = Path(task_file).read_text(encoding="utf-8")
    answer = None if reference else Path(ANSWER_FILE).read_text(encoding="utf-8")
    if order.benchmark is Benchmark.TRITON_BENCH:
        return iter([_triton_bench(task, answer)])
    return _kernel_bench(task, answer, getattr(torch, PRECISIONS[order.precision]))


def inputs_of(run: Run) -> list[torch.Tensor]:
    """Empty for TritonBench, whose test makes its own."""
    given = run.args[0] if isinstance(run, functools.partial) else ()
    return [each for each in given if isinstance(each, torch.Tensor)]


def _kernel_bench(text: str, answer: str | None, dtype: Any) -> Iterator[Run]:
    task = load("task", text, TASK_FILE)
    get_inputs, get_init_inputs = (task[name] for name in tasks.INPUTS)
    kind = task["Model"] if answer is None else load("answer", answer, ANSWER_FILE).get("ModelNew")
    if kind is None:
        raise NameError("the answer defines no `ModelNew`")

    def placed(values: Any) -> list[Any]:
        return [x.to("cuda", dtype) if isinstance(x, torch.Tensor) else x for x in values]

    def run(inputs: list[Any], around: Around) -> Any:
        with torch.no_grad(), around():
            return model(*inputs)

    seed(SEED)
    arguments = placed(get_init_inputs())
    seed(SEED)
    with torch.no_grad():
        model = kind(*arguments).to(device="cuda", dtype=dtype)
    for each in _seeds():
        seed(each)
        yield functools.partial(run, placed(get_inputs()))


@functools.cache  # fake tensors could not draw them
def _seeds() -> list[int]:
    seed(SEED)
    return [int(torch.randint(0, 2**32 - 1, (1,))) for _ in range(TRIALS)]


def _triton_bench(task: str, answer: str | None) -> Run:
    reference, test = tasks.halves(task)
    code = ("task", reference, TASK_FILE) if answer is None else ("answer", answer, ANSWER_FILE)
    seed(SEED)
    solution, name, tree = load(*code), tasks.test_of(test), ast.parse(test)
    tree.body = [each for each in tree.body if name not in _names(each) or hasattr(each, "name")]
    del tree.body[1 + max(n for n, x in enumerate(tree.body) if getattr(x, "name", "") == name) :]
    definitions = compile(tree, str(Path(TASK_FILE).resolve()), "exec")

    def run(around: Around) -> Any:
        def wrapped(function: Any) -> Any:
            @functools.wraps(function)
            def call(*args: Any, **kwargs: Any) -> Any:
                __tracebackhide__ = True
                with around():
                    return function(*args, **kwargs)

            return call

        tested = {key: solution[key] for key in _names(tree) if key in solution}
        own = {key: wrapped(each) for key, each in tested.items() if _is_callers(each, solution)}
        names = solution | own
        seed(SEED)
        exec(definitions, names)
        with contextlib.nullcontext() if own else around():
            return names[str(name)]()

    return run


def _is_callers(value: Any, solution: dict[str, Any]) -> bool:
    """A function that the solution defines, or the `apply` of one of its classes."""
    owner = value.__self__ if inspect.ismethod(value) else value
    return inspect.isroutine(value) and getattr(owner, "__module__", "") == solution["__name__"]


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def shapes_of(text: str) -> Shapes:
    """Of a KernelBench task, with no values."""
    names: dict[str, Any] = {"__name__": "task"}
    results: list[Any] = []
    with torch.device("meta"), torch.no_grad():
        exec(compile(text, TASK_FILE, "exec"), names)
        get_inputs, get_init_inputs = (names[name] for name in tasks.INPUTS)
        model, inputs = names["Model"](*get_init_inputs()), get_inputs()
        for module in model.modules():
            module.register_forward_hook(lambda module, given, result: results.append(result))
        model(*inputs)
    tensors = (*inputs, *model.parameters(), *results)
    return [tuple(each.shape) for each in tensors if isinstance(each, torch.Tensor)]
