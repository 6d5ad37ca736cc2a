"""Turns a blamed fault into what upstream needs: a small module, its inputs and a bug report."""

import dataclasses
import re
from typing import Any

from passblame_runner import calls
from passblame_runner.artifacts import MAX_FILE_BYTES, Artifacts, head
from passblame_runner.blame.by_execution import bundle
from passblame_runner.blame.by_execution.compiled_kernel import Blame, CompiledKernel
from passblame_runner.blame.by_execution.experiment import Experiment, same_death
from passblame_runner.blame.by_execution.reducer import count_ops, reduce, tidied
from passblame_runner.compilers.stepped import LLVM_CODEGEN, Pipeline
from passblame_runner.irdiff import without_locations
from passblame_runner.records import Confidence, Problem, Reproducer
from passblame_runner.semantics.model import Call, NotJudged, Storage


def make_reproducer(
    problem: Problem,
    blame: Blame,
    compiled: CompiledKernel,
    call: Call | None,
    artifacts: Artifacts,
    seconds: float,
) -> Reproducer | None:
    """None when the fault does not show from its module alone, or the bundle is too large."""
    pipeline, death = compiled.pipeline, compiled.compilation.death
    try:
        whole = _experiment(problem, blame, compiled, call)
        if whole is None:
            return None
        if death and death.hung:  # every trial would wait out the limit
            small, fault = whole, problem.message
        else:
            first = whole.observe(pipeline)
            if first is None:
                return None
            small = reduce(whole, lambda e: _lasts(e, first, blame, pipeline), seconds)
            fault = small.observe(pipeline) or first
    except (NotJudged, ValueError):
        return None
    readable = without_locations(pipeline.readable(small.module))
    description = pipeline.describe()
    report = _report(small, blame, fault, readable, description)
    storages = calls.storages(call) if call else []
    archive = bundle.pack(small, storages, description, readable, report)
    if len(archive) > MAX_FILE_BYTES:
        storages, small = _without_large_inputs(small, storages, pipeline)
        archive = bundle.pack(small, storages, description, readable, report)
    name = artifacts.put(archive, ".zip")
    if name is None:
        return None
    sizes = count_ops(whole.module), count_ops(small.module)
    return Reproducer(name, head(readable), head(report, 12_000), *sizes)


def _experiment(
    problem: Problem, blame: Blame, compiled: CompiledKernel, call: Call | None
) -> Experiment | None:
    start, module = blame.run, blame.before
    compilation = compiled.compilation
    lowering = [step.run for step in compilation.steps if step.lowered]
    died = compilation.death.run if compilation.death else None
    if lowering and blame.run in (None, died, *lowering):
        # An edit means little in the LLVM dialect, so start from the last module before it.
        start, module = lowering[0], compilation.last
    if start is None or module is None:
        return None
    stop = died or (LLVM_CODEGEN if problem.ptx is not None and start in lowering else start)
    return Experiment(problem.kind, tidied(compiled.pipeline.generic(module)), start, stop, call)


def _lasts(experiment: Experiment, first: str, blame: Blame, pipeline: Pipeline) -> bool:
    try:
        fault = experiment.observe(pipeline)
    except NotJudged:
        return False
    if fault is None or experiment.call:
        return fault is not None
    if not same_death(fault, first):
        return False
    # The module must go on needing the culprit, and not just the pass that dies.
    needs_culprit = blame.culprit.died_in and blame.run
    return not (needs_culprit and experiment.compile(pipeline, leave_out=blame.run).death)


def _without_large_inputs(
    experiment: Experiment, storages: list[Storage], pipeline: Pipeline
) -> tuple[list[Storage], Experiment]:
    """Zeros compress away, and a shrunken grid mostly reads the start of each tensor."""
    if experiment.call is None:
        return storages, experiment
    copies = {old: calls.copy_of(old) for old in storages}
    for copy in copies.values():
        copy.data[MAX_FILE_BYTES // (len(copies) + 1) // 16 * 16 :] = 0
    call = calls.moved(experiment.call, lambda old: copies.get(old, old))
    lean = dataclasses.replace(experiment, call=call)
    try:
        return (list(copies.values()), lean) if lean.observe(pipeline) else (storages, experiment)
    except NotJudged:
        return storages, experiment


def _report(
    experiment: Experiment, blame: Blame, fault: str, module: str, pipeline: dict[str, Any]
) -> str:
    culprit = blame.culprit
    what = "changes the values that a kernel stores" if experiment.call else "fails to compile"
    if culprit.died_in:
        what = f"produces IR that `{culprit.died_in}` cannot compile"
    elif not experiment.call:
        what += " a module that verifies"
    options = ", ".join(f"{k}={v}" for k, v in pipeline["options"].items() if v)
    passes = " to ".join(dict.fromkeys(f"`{r.name}`" for r in (experiment.start, experiment.stop)))
    lines = [
        f"# `{culprit.name}` {what}",
        "",
        f"- {pipeline['compiler']} {pipeline['compiler_version']}, {pipeline['arch']}, {options}",
        f"- Passes run on the module below: {passes}",
    ]
    if culprit.confidence is Confidence.CONFIRMED:
        without = (
            "with LLVM's optimiser off" if culprit.name == "llvm" else "when the pass is left out"
        )
        lines.append(f"- The original kernel is right {without}")
    if call := experiment.call:
        scalars = ", ".join(getattr(getattr(a, "base", a), "name", str(a)) for a in call.arguments)
        lines.append(f"- Grid {call.grid}, arguments ({scalars}); the tensors are in `inputs/`")
        after = "and its PTX" if experiment.stop == LLVM_CODEGEN else "before and after the pass"
        lines.append(f"- Values come from executing the IR on the CPU, {after}")
    again = "`passblame replay BUNDLE.zip` shows it again, with no GPU."
    return "\n".join([*lines, "", _fenced(fault, ""), "", _fenced(module, "mlir"), "", again, ""])


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
