"""Holds copies of launches against their sources, in a process that knows nothing of the GPU.

`python -m passblame_runner.checking.checker LINE STAGING` takes two open files from its worker.
"""

import dataclasses
import os
import sys
from functools import lru_cache
from multiprocessing.connection import Connection

from passblame_runner.artifacts import one_line
from passblame_runner.blame.by_execution.judge import Judgement, not_judged, own_faults
from passblame_runner.checking.copies import Copy, Opened
from passblame_runner.checking.staging import view_of
from passblame_runner.semantics import Difference, NotJudged, Program, Reference, load

NICENESS = 10  # the tests come first

Finding = tuple[Reference, Difference]


def check(source: Program, opened: Opened) -> tuple[Judgement, Finding | None]:
    """The kernel's own faults, and how the GPU differs from it, if it does."""
    try:
        reference = opened.reference(source)
    except NotJudged as error:
        return not_judged(error), None
    judgement = dataclasses.replace(own_faults(reference.execution), whole=True)
    try:
        difference = opened.difference(reference)
    except NotJudged as error:
        return dataclasses.replace(judgement, reason=one_line(str(error))), None
    return judgement, (reference, difference) if difference else None


def serve(line: Connection, staging_file: int) -> None:
    """Answers with None where the GPU differs: blame needs the compiler, which the worker has."""
    staging, program = view_of(staging_file), lru_cache(maxsize=64)(load)

    def answer(copy: Copy) -> Judgement | None:
        try:
            source = program(copy.module)
        except NotJudged as error:
            return not_judged(error)
        judgement, finding = check(source, copy.open(staging))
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
