"""Holds copies of launches against their sources, in a process that knows nothing of the GPU.

`python -m passblame_runner.checking.checker LINE STAGING` takes two open files from its worker.
"""

import dataclasses
import os
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from multiprocessing.connection import Connection

from passblame_runner.artifacts import one_line
from passblame_runner.blame.by_execution.judge import Judgement, not_judged, own_faults, with_faults
from passblame_runner.checking.copies import Copy, Opened
from passblame_runner.checking.staging import view_of
from passblame_runner.semantics import Difference, NotJudged, Program, Reference, load
from passblame_runner.semantics.ptx import check as ptx
from passblame_runner.semantics.ptx.check import Flaw, Outcome

NICENESS = 10  # the tests come first


@dataclasses.dataclass(frozen=True)
class Finding:
    """Of what the compiler may have done."""

    reference: Reference
    difference: Difference | None  # in the GPU's results
    flaw: Flaw | None


def check(
    source: Program, opened: Opened, through_ptx: Callable[[Reference], Outcome]
) -> tuple[Judgement, Finding | None]:
    """The kernel's own faults, and how the GPU or the PTX differs from it, if one does."""
    try:
        reference = opened.reference(source)
    except NotJudged as error:
        return not_judged(error), None
    judgement = dataclasses.replace(own_faults(reference.execution), whole=True)
    try:
        outcome = through_ptx(reference)  # a GPU seldom shows a race
        judgement = with_faults(judgement, outcome)
    except NotJudged as error:
        outcome, judgement = (
            Outcome(),
            dataclasses.replace(judgement, ptx_reason=one_line(str(error))),
        )
    try:
        difference = None if outcome.faults else opened.difference(reference)
    except NotJudged as error:
        difference, judgement = None, dataclasses.replace(judgement, reason=one_line(str(error)))
    return judgement, Finding(
        reference, difference, outcome.flaw
    ) if difference or outcome.flaw else None


def serve(line: Connection, staging_file: int) -> None:
    """Answers a finding with None: blame needs the compiler, which the worker has."""
    staging, program = view_of(staging_file), lru_cache(maxsize=64)(load)

    def answer(copy: Copy) -> Judgement | None:
        try:
            source = program(copy.module)
        except NotJudged as error:
            return not_judged(error)
        judgement, finding = check(
            source, copy.open(staging), partial(ptx.check, binary=copy.binary)
        )
        return None if finding else judgement

    while True:
        try:
            copy = line.recv()
        except EOFError:
            return
        line.send(answer(copy))


if __name__ == "__main__":
    os.nice(NICENESS)
    serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
