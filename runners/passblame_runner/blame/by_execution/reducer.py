"""Shrinks an experiment while its fault lasts, until no edit helps or the time is up."""

import dataclasses
import time
from collections.abc import Callable

from passblame_runner.blame.by_execution import edits
from passblame_runner.blame.by_execution.experiment import Experiment
from passblame_runner.semantics import parse, to_text

Check = Callable[[Experiment], bool]


def reduce(experiment: Experiment, lasts: Check, seconds: float) -> Experiment:
    deadline = time.monotonic() + seconds
    tried: set[str] = set()

    def accept(candidate: Experiment) -> bool:
        nonlocal experiment
        if time.monotonic() < deadline and lasts(candidate):
            experiment = candidate
        return experiment is candidate

    def accept_module(text: str) -> bool:
        known = text in tried or text == experiment.module
        tried.add(text)
        return not known and accept(dataclasses.replace(experiment, module=text))

    for axis in range(3):
        while experiment.call and experiment.call.grid[axis] > 1:
            x, y, z = (n // 2 if at == axis else n for at, n in enumerate(experiment.call.grid))
            call = dataclasses.replace(experiment.call, grid=(x, y, z))
            if not accept(dataclasses.replace(experiment, call=call)):
                break

    # A pass may die of dead code, which must then stay.
    swept = _edited(experiment.module, None, sweep=True)
    sweep = swept == experiment.module or accept_module(swept)
    shrunk = True
    while shrunk and time.monotonic() < deadline:
        shrunk = False
        ops = edits.placed_ops(parse(experiment.module))
        # From the end, where one store's going takes all that fed it along.
        at = len(ops)
        while at > 0 and time.monotonic() < deadline:
            at -= 1
            for edit in edits.edits_for(ops[at][1]):
                if accept_module(_edited(experiment.module, (at, edit), sweep)):
                    ops = edits.placed_ops(parse(experiment.module))
                    shrunk, at = True, min(at + 1, len(ops))
                    break
    return experiment


def tidied(module: str) -> str:
    return _edited(module, None, sweep=False)


def count_ops(module: str) -> int:
    return sum(1 for _ in parse(module).walk())


def _edited(text: str, change: tuple[int, edits.Edit] | None, sweep: bool) -> str:
    module = parse(text)
    if change:
        at, edit = change
        edit(module, *edits.placed_ops(module)[at])
    if sweep:
        edits.remove_dead(module)
    edits.tidy(module)
    return to_text(module)
