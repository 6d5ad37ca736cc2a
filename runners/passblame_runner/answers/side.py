"""The script that the runner runs as one test: a task's reference, or an answer.

It judges nothing. Its values go to the judge, in another process.
"""

import ast
import contextlib
import dataclasses
import functools
import json
import resource
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import torch

from passblame_runner.answers import idle, original, subjects, tasks, values
from passblame_runner.answers.order import (
    CHANCE_FILE,
    ORIGINAL_FILE,
    PLAN_FILE,
    TASK_FILE,
    Benchmark,
    Mark,
    Order,
)
from passblame_runner.answers.shrinking import MOST, Shrinking, cost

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
    results = _results(order, draws)
    name, result = next(results)
    if isinstance(result, torch.Tensor):
        result = result.clone()  # a later trial may write to the same tensor
    _round(stream, chain([(name, result)], results), Mark.VALUES)
    if order.reference:
        if not order.shrink:  # nothing is stored, so the answer's idle round needs it again
            _round(stream, [(name, result)], Mark.IDLE)
        if draws.drawn:
            Path(CHANCE_FILE).write_text(json.dumps(_by_chance(order)), encoding="utf-8")
    elif first:
        with contextlib.suppress(Exception):  # an answer that fails without its kernels needs them
            _idle_round(stream, order, name, result)
        if Path(ORIGINAL_FILE).exists():
            values.end(stream, Mark.ORIGINAL, **_at_the_original_sizes(order))


def _idle_round(stream: IO[bytes], order: Order, name: str, real: Any) -> None:
    if not order.shrink:  # `torch.empty` could hold the last results. With this it gives NaN.
        torch.use_deterministic_algorithms(True, warn_only=True)
    finished = idle.Finished(real)
    try:
        with idle.kernels(finished.look_at) as skipped:
            run = next(subjects.trials(order, False))
            finished.start_from(subjects.inputs_of(run))
            result = run(_Draws().around)
    except Exception:
        if not finished.is_handed:
            raise
    if skipped:
        values.write(stream, name, real if finished.is_handed else result)
        values.end(stream, Mark.IDLE, is_an_input=finished.is_an_input)


def _at_the_original_sizes(order: Order) -> dict[str, Any]:
    from torch._subclasses import FakeTensorMode

    try:
        with idle.kernels(original.check_launch) as skipped, FakeTensorMode():
            next(subjects.trials(order, False, ORIGINAL_FILE))(contextlib.nullcontext)
    except Exception as error:
        return original.failure_of(error)
    return {"kernels": sorted(set(skipped))}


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


def _results(order: Order, draws: "_Draws") -> Iterator[tuple[str, Any]]:
    for number, run in enumerate(subjects.trials(order, order.reference), 1):
        name = f"trial {number}" if order.benchmark is Benchmark.KERNEL_BENCH else "results"
        yield name, run(draws.around)
        del run  # and its inputs


def _round(stream: IO[bytes], results: Iterable[tuple[str, Any]], mark: Mark) -> None:
    for name, result in results:
        values.write(stream, name, result)
    values.end(stream, mark)


def _by_chance(order: Order) -> list[str]:
    """The reference's values that change with the random numbers drawn inside its calls."""
    one, other = (
        {x for each in _results(order, _Draws(seed)) for x in values.digests(*each)}
        for seed in (1, 2)
    )
    return sorted({name for name, _ in one ^ other})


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
