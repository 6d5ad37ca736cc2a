"""Finds the pass behind a compile that died, which is not always the pass that it died in."""

import time

from passblame_runner.blame.by_execution.compiled_kernel import Blame, Change, CompiledKernel
from passblame_runner.compilers.stepped import Death, Plan
from passblame_runner.records import Confidence, Culprit

SEARCH_SECONDS = 180
# After the last MLIR pass. Leaving out any optimisation hides a program from them, and says
# nothing about whose fault it is.
BACKENDS = ("llvm", "ptxas")
# MLIR's own clean-ups bring other passes' faults to light far more often than they have their own.
CLEAN_UPS = frozenset({"canonicalize", "cse", "inline", "sccp", "symbol-dce"})


def blame_crash(compiled: CompiledKernel, death: Death) -> Blame:
    if death.run is None:
        return Blame(Culprit(None, Confidence.LOCATED, death.stage))
    name = death.run.name
    if name in BACKENDS:
        return Blame(Culprit(name, Confidence.LOCATED, death.stage))
    before = compiled.changes[-1].after if compiled.changes else compiled.pipeline.source
    if any(_cures(compiled, plan) for plan in compiled.without(death.run)):
        return Blame(Culprit(name, Confidence.CONFIRMED, death.stage), death.run, before)
    # Every trial that does not cure a hang waits out the whole limit again.
    earlier = None if death.hung else _latest_cure(compiled)
    if earlier is None:
        return Blame(Culprit(name, Confidence.LOCATED, death.stage), death.run, before)
    step = earlier.step
    culprit = Culprit(step.run.name, Confidence.CONFIRMED, step.stage, died_in=name)
    return Blame(culprit, step.run, earlier.before, earlier.after)


def _latest_cure(compiled: CompiledKernel) -> Change | None:
    """The latest, because earlier passes that also cure it only prepare its ground."""
    deadline = time.monotonic() + SEARCH_SECONDS
    for change in reversed(compiled.changes):
        if time.monotonic() > deadline:
            break
        run = change.step.run
        # From the lowering on, a kernel may compile without a pass that it needs (the barriers').
        optional = not change.step.lowered and run.name not in CLEAN_UPS
        if optional and _cures(compiled, Plan(leave_out=frozenset({run}))):
            return change
    return None


def _cures(compiled: CompiledKernel, plan: Plan) -> bool:
    return compiled.variant(plan).death is None
