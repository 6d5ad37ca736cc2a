"""A compiled kernel, with the modules that the searches ask for made once and kept."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from passblame_runner.blame.by_execution.executors import IR, Executor, Loaded, executor_for
from passblame_runner.compilers.stepped import Compilation, PassRun, Pipeline, Plan, Step
from passblame_runner.records import Culprit
from passblame_runner.semantics import (
    Call,
    Difference,
    Execution,
    NotJudged,
    ParseError,
    Program,
    Reference,
)


@dataclass(frozen=True)
class Change:
    """A pass that changed the module."""

    step: Step
    before: str
    after: str


@dataclass(frozen=True)
class Blame:
    culprit: Culprit
    run: PassRun | None = None
    before: str | None = None  # the culprit's input and output
    after: str | None = None


@dataclass
class CompiledKernel:
    pipeline: Pipeline
    compilation: Compilation
    _programs: dict[tuple[Executor[Any], str], object] = field(default_factory=dict)
    _variants: dict[Plan, Compilation] = field(default_factory=dict)

    def program(self, module: str) -> Program:
        """A module from before the lowering. Raises NotJudged if it cannot be run."""
        return self._loaded(IR, module)

    @cached_property
    def generic_source(self) -> str:
        """As the executor reads it, in a process with no compiler too. Raises NotJudged."""
        try:
            return self.pipeline.generic(self.pipeline.source)
        except ValueError as error:
            raise NotJudged(f"the IR could not be read: {error}") from error

    def run(self, call: Call) -> Execution:
        """The source's values for a call."""
        return IR.run(self.program(self.pipeline.source), call)

    def difference(
        self, reference: Reference, module: str, step: Step | None = None
    ) -> Difference | None:
        """Of the module that `step` left, or with no step, of one from before the lowering."""
        executor: Executor[Any] | None = executor_for(step) if step else IR
        if executor is None:
            raise NotJudged("no executor runs the modules of its stage")
        return executor.compare(reference, self._loaded(executor, module))

    def _loaded(self, executor: Executor[Loaded], module: str) -> Loaded:
        if (executor, module) not in self._programs:
            self._programs[executor, module] = _load(executor, self.pipeline, module)
        program = self._programs[executor, module]
        if isinstance(program, NotJudged):
            raise NotJudged(str(program), program.ops)
        return cast(Loaded, program)

    def variant(self, plan: Plan) -> Compilation:
        if plan not in self._variants:
            self._variants[plan] = self.pipeline.compile(plan)
        return self._variants[plan]

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        """In order: as far as an executor goes, or up to its death if the compile died."""
        executable = [step.run for step in self.compilation.steps if executor_for(step)]
        death = self.compilation.death
        steps = self.compilation.steps
        stop = (steps[-1].run if steps else None) if death else next(reversed(executable), None)
        if stop is None:
            return ()
        changes, before = [], self.pipeline.source
        for step in self.pipeline.compile(Plan(stop_after=stop, keep_modules=True)).steps:
            if step.module is not None:
                changes.append(Change(step, before, step.module))
                before = step.module
        return tuple(changes)

    def without(self, run: PassRun) -> list[Plan]:
        """Ways to leave a pass out. A later run of it may redo what one run did."""
        plans = [Plan(leave_out=frozenset({run}))]
        names = [step.run.name for step in self.compilation.steps]
        if self.compilation.death or names.count(run.name) > 1:
            plans.append(Plan(leave_out_always=run.name))
        return plans


def _load(executor: Executor[Loaded], pipeline: Pipeline, module: str) -> Loaded | NotJudged:
    try:
        return executor.load(pipeline, module)
    except NotJudged as error:
        return error.with_traceback(None)
    except (ParseError, ValueError) as error:
        return NotJudged(f"the IR could not be read: {error}")
