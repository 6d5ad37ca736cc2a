"""The script that the runner runs as one test: a task's reference, or an answer.

It judges nothing. Its values go to the judge, in another process.
"""

import ast
import contextlib
import dataclasses
import functools
import json
import resource
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import torch

from passblame_runner.answers import subjects, tasks, values
from passblame_runner.answers.order import PLAN_FILE, TASK_FILE, Benchmark, Mark, Order
from passblame_runner.answers.shrinking import MOST, Shrinking, cost

IDLE_SECONDS = 10
MAX_FILE_BYTES = 1 << 30


def main() -> None:
    order = Order.read()
    first = not _stream.cache_info().currsize  # the runner runs it again with other configs
    if not first and (order.reference or not order.shrink):
        return
    stream = _stream(order.out)
    if not order.reference:
        confine(order)
    elif order.shrink and order.benchmark is Benchmark.KERNEL_BENCH:
        _shrink(order)
    draws = _Draws()
    _round(stream, order, draws, Mark.VALUES)
    if order.reference and draws.drawn:
        _round(stream, order, _Draws(seed=1), Mark.REDRAWN)
    if first and not order.reference:
        with contextlib.suppress(Exception), _idle_kernels() as skipped:
            result = next(subjects.trials(order, reference=False))(draws.around)
            if skipped:
                signal.alarm(0)
                values.write(stream, _name(order, 1), result)
                values.end(stream, Mark.IDLE)


def confine(order: Order) -> None:
    limits = {resource.RLIMIT_DATA: order.memory}
    if order.shrink:  # a GPU's launches reach their checks through one large file in memory
        limits[resource.RLIMIT_FSIZE] = MAX_FILE_BYTES
    for which, most in limits.items():
        with contextlib.suppress(ValueError):  # it is lower already
            resource.setrlimit(which, (most, most))


@functools.cache
def _stream(path: str) -> IO[bytes]:
    return open(path, "wb")


def _name(order: Order, trial: int) -> str:
    return f"trial {trial}" if order.benchmark is Benchmark.KERNEL_BENCH else "results"


def _round(stream: IO[bytes], order: Order, draws: "_Draws", mark: Mark) -> None:
    for number, run in enumerate(subjects.trials(order, order.reference), 1):
        values.write(stream, _name(order, number), run(draws.around))
        del run  # and its inputs
    values.end(stream, mark)


def _shrink(order: Order) -> None:
    task = Path(TASK_FILE)
    tree = ast.parse(task.read_text(encoding="utf-8"))
    plan = Shrinking(tree, subjects.shapes_of, order.blocks, order.kept).plan()
    Path(PLAN_FILE).write_text(json.dumps(dataclasses.asdict(plan)), encoding="utf-8")
    if cost(plan.shapes) > MOST:
        sys.exit(f"it does not shrink below a tensor of {cost(plan.shapes):,} elements")
    task.write_text(tasks.with_sizes(tree, plan.values), encoding="utf-8")


@dataclasses.dataclass
class _Draws:
    """What the code under test draws must not change the inputs of its next call."""

    seed: int | None = None
    drawn: bool = False

    @contextlib.contextmanager
    def around(self) -> Iterator[None]:
        before = torch.get_rng_state(), torch.cuda.get_rng_state()
        if self.seed is not None:
            torch.manual_seed(self.seed)
        try:
            yield
        finally:
            after = torch.get_rng_state(), torch.cuda.get_rng_state()
            self.drawn |= not all(map(torch.equal, before, after))
            torch.set_rng_state(before[0])
            torch.cuda.set_rng_state(before[1])


@contextlib.contextmanager
def _idle_kernels() -> Iterator[list[Any]]:
    """Gives the launches that were skipped. An answer may loop until a kernel has done its work."""
    from triton.compiler import CompiledKernel
    from triton.runtime import Autotuner, JITFunction

    def give_up(*_: Any) -> None:
        raise TimeoutError

    skipped: list[Any] = []
    names = (JITFunction, "run"), (Autotuner, "__getitem__"), (CompiledKernel, "__getitem__")
    own = [getattr(*each) for each in names]
    JITFunction.run = lambda kernel, *args, **kwargs: skipped.append(kernel)
    for kind, name in names[1:]:
        setattr(kind, name, lambda kernel, grid: lambda *args, **kwargs: skipped.append(kernel))
    torch.cuda.empty_cache()  # or `torch.empty` would hold the last results
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(IDLE_SECONDS + int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])))
    try:
        yield skipped
    finally:
        signal.alarm(0)
        for (kind, name), function in zip(names, own, strict=True):
            setattr(kind, name, function)
