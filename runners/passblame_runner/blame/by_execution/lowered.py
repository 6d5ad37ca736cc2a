"""Finds the pass behind what a launch's PTX does wrong."""

import dataclasses
import re

from passblame_runner.blame.by_execution.compiled_kernel import Blame, CompiledKernel, binary_of
from passblame_runner.blame.by_execution.values import agrees, blame_values, last_difference
from passblame_runner.compilers.stepped import LLVM_CODEGEN, Plan, Step
from passblame_runner.records import Confidence, Culprit
from passblame_runner.semantics import NotJudged, Program, Reference, parse
from passblame_runner.semantics.ptx.check import Flaw, Outcome, check
from passblame_runner.semantics.ptx.hazards import Race
from passblame_runner.semantics.ptx.launch import Binary
from passblame_runner.semantics.ptx.spaces import SHARED, TENSOR

PIPELINER = "tritongpu-pipeline"
# Passes of their own in newer releases. Before that, the lowering does their work.
_ORDERS = {SHARED: re.compile("membar"), TENSOR: re.compile("membar|tmem-(barrier|wait)")}


def through_ptx(compiled: CompiledKernel, reference: Reference, binary: Binary) -> Outcome:
    """Raises NotJudged."""

    def last() -> Program | None:
        module = compiled.compilation.last
        return compiled.program(module) if module and agrees(compiled, reference, module) else None

    outcome = check(reference, binary, last)
    race = outcome.flaw.race if outcome.flaw else None
    if race and race.in_global_memory and race.asynchronous:
        # The source may have this race, or only the loads that were moved ahead.
        plain = check(reference, _unpipelined(compiled), last, pipelined=False)
        if any(fault.argument == race.argument for fault, _ in plain.faults):
            return dataclasses.replace(plain, racy_ahead=True)
    return outcome


def _unpipelined(compiled: CompiledKernel) -> Binary:
    return binary_of(compiled.variant(Plan(leave_out_always=PIPELINER, stop_after=LLVM_CODEGEN)))


def lowering_of(compiled: CompiledKernel) -> Step | None:
    steps = compiled.compilation.steps
    return next((step for step in steps if step.run.name.endswith("gpu-to-llvm")), None)


def blame_flaw(compiled: CompiledKernel, reference: Reference, flaw: Flaw) -> Blame:
    """No pass before the lowering is left out here: many hide a fault of the lowering's."""
    lowering = lowering_of(compiled)
    try:
        if last_difference(compiled, reference):
            return blame_values(compiled, reference)
    except NotJudged:
        return _among(*_not_cleared(compiled, reference), lowering)
    race = flaw.race
    if race and race.in_global_memory and race.asynchronous:
        if not check(reference, _unpipelined(compiled), pipelined=False).flaw:
            return Blame(Culprit(PIPELINER, Confidence.CONFIRMED, "ttgir"))
    elif race and race.in_global_memory and (blame := _barrier_lost(compiled, race)):
        return blame
    right = _right_unoptimised(compiled, reference)
    if right:
        return Blame(Culprit("llvm", Confidence.CONFIRMED, "llir"))
    if right is None:
        return _among(lowering, Step(LLVM_CODEGEN, "llir"))
    # The modules had their waits, so one that is missing was lost in the lowering.
    if race and not race.in_global_memory and not race.hazard.running:
        hazard, steps = race.hazard, compiled.compilation.steps
        orderers = [step for step in steps if _ORDERS[hazard.region].search(step.run.name)]
        # They put barriers between ops, and the lowering those within one, which has one line.
        if orderers:
            return _among(*orderers, *[lowering] * (race.lines[0] == race.lines[1]))
    return _among(lowering)


def _among(*steps: Step | None) -> Blame:
    stages = {step.run.name: step.stage for step in steps if step}
    if len(stages) == 1 and all(steps):
        ((name, stage),) = stages.items()
        return Blame(Culprit(name, Confidence.LOCATED, stage))
    return Blame(Culprit(None, Confidence.LOCATED, candidates=tuple(stages)))


def _not_cleared(compiled: CompiledKernel, reference: Reference) -> list[Step]:
    """The passes after the last module that is known to agree."""
    steps = []
    for change in reversed(compiled.changes):
        if agrees(compiled, reference, change.after):
            break
        steps.append(change.step)
    return steps[::-1]


def _barrier_lost(compiled: CompiledKernel, race: Race) -> Blame | None:
    def has_it(module: str) -> bool:
        return race.is_barred_in(parse(compiled.pipeline.generic(module)))

    lost = None
    for change in reversed(compiled.changes):
        if has_it(change.after):
            break
        lost = change
    if lost is None:
        return None
    culprit = Culprit(lost.step.run.name, Confidence.LOCATED, lost.step.stage)
    return Blame(culprit, lost.step.run, lost.before, lost.after)


def _right_unoptimised(compiled: CompiledKernel, reference: Reference) -> bool | None:
    built = compiled.variant(Plan(unoptimised="llvm", stop_after=LLVM_CODEGEN))
    try:
        outcome = through_ptx(compiled, reference, binary_of(built))
    except NotJudged:
        return None
    return outcome.flaw is None
