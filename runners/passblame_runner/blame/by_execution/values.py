"""Finds the pass after which a launch's values stay wrong."""

from passblame_runner.blame.by_execution.compiled_kernel import Blame, CompiledKernel
from passblame_runner.compilers.stepped import Plan
from passblame_runner.records import Confidence, Culprit
from passblame_runner.semantics import Difference, NotJudged, Reference


def last_difference(compiled: CompiledKernel, reference: Reference) -> Difference | None:
    """How the last module that can be executed differs from the source.

    Raises NotJudged if that one agrees but is not the last before the lowering.
    """
    try:
        if compiled.compilation.last is None:
            raise NotJudged("the pipeline has no module before the lowering")
        return reference.compare(compiled.program(compiled.compilation.last))
    except NotJudged as obstacle:
        if not obstacle.ops:
            raise
        for change in reversed(compiled.changes):
            try:
                difference = reference.compare(compiled.program(change.after))
            except NotJudged:
                continue
            if difference:
                return difference
            reason = f"{obstacle}; values agree through {change.step.run.name}"
            raise NotJudged(reason, obstacle.ops) from None
        raise


def blame_values(compiled: CompiledKernel, reference: Reference) -> Blame:
    """Walks back from the end. Values can go wrong, right and wrong again, so it cannot bisect."""
    suspects = []  # from the last module that agrees to the first of those that stay wrong
    for change in reversed(compiled.changes):
        right = agrees(compiled, reference, change.after)
        if right:
            break
        if right is False:
            suspects = [change]
        elif suspects:
            suspects.append(change)
    for change in suspects:
        run = change.step.run
        if any(cures(compiled, reference, plan) for plan in compiled.without(run)):
            culprit = Culprit(run.name, Confidence.CONFIRMED, change.step.stage)
            return Blame(culprit, run, change.before, change.after)
    if len(suspects) == 1:
        (change,) = suspects
        culprit = Culprit(change.step.run.name, Confidence.LOCATED, change.step.stage)
        return Blame(culprit, change.step.run, change.before, change.after)
    names = tuple(dict.fromkeys(change.step.run.name for change in reversed(suspects)))
    return Blame(Culprit(None, Confidence.LOCATED, candidates=names))


def cures(compiled: CompiledKernel, reference: Reference, plan: Plan) -> bool:
    """A fault that only changes is not cured: the kernel must compile and give the right values."""
    variant = compiled.variant(plan)
    return not variant.death and bool(variant.last and agrees(compiled, reference, variant.last))


def agrees(compiled: CompiledKernel, reference: Reference, module: str) -> bool | None:
    try:
        return reference.compare(compiled.program(module)) is None
    except NotJudged:
        return None
