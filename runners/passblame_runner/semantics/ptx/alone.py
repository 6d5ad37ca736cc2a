"""Gives a launch its values from the PTX of its whole grid, when its source cannot be executed."""

import math
import re

import numpy as np

from passblame_runner.semantics.execution import DEFAULT_BUDGET
from passblame_runner.semantics.launch import in_batches
from passblame_runner.semantics.model import Call, Fault, FaultKind
from passblame_runner.semantics.ptx import hazards, launch
from passblame_runner.semantics.ptx.check import Outcome
from passblame_runner.semantics.ptx.launch import Binary, Run
from passblame_runner.semantics.ptx.syntax import Instruction

THREADS = 1 << 14  # of a batch


def whole_run(binary: Binary, call: Call) -> Run:
    """Raises NotJudged."""
    in_turn = re.search(r"\satom\.", binary.text)  # one of them may hold a lock
    size = 1 if in_turn else max(THREADS // binary.geometry(call.grid).threads, 1)
    return launch.run(
        binary,
        call,
        in_batches(np.arange(math.prod(call.grid)), size),
        DEFAULT_BUDGET,
        may_wait=True,
    )


def faults_of(run: Run) -> Outcome:
    """With no source to hold it against, no fault can be laid to the compiler."""
    binary = run.binary

    def at(kind: FaultKind, what: object, instruction: Instruction) -> tuple[Fault, str]:
        line = next(iter(binary.source_lines(instruction)), None)
        return Fault(kind, str(what), line), binary.excerpt(instruction)

    found = [(race.faults()[0], race.excerpt) for race in hazards.races(run, lambda _: True)]
    for stray in run.memory.strays.values():
        kind = FaultKind.OUT_OF_BOUNDS_WRITE if stray.writes else FaultKind.OUT_OF_BOUNDS_READ
        found.append(at(kind, stray, stray.instruction))
    if run.trap:
        found.append(at(run.trap.kind, run.trap, run.trap.instruction))
    return Outcome(tuple(found), None, sum(map(len, run.batches)))
