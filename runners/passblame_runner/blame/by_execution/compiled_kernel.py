"""A compiled kernel, with the modules that the searches ask for made once and kept."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from passblame_runner import semantics
from passblame_runner.compilers.stepped import Compilation, PassRun, Pipeline, Plan, Step
from passblame_runner.records import Culprit
from passblame_runner.semantics import (
    Call,
    Execution,
    NotJudged,
    ParseError,
    Program,
)
from passblame_runner.semantics.ptx.launch import Binary

# Enough for the configs of one tuner. Each is megabytes, which Python's collector goes through.
KEPT_PROGRAMS = 64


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
    _generic: dict[str, str] = field(default_factory=dict)
    _variants: dict[Plan, Compilation] = field(default_factory=dict)

    @property
    def binary(self) -> Binary:
        return binary_of(self.compilation)

    def program(self, module: str) -> Program:
        """A module from before the lowering. Raises NotJudged if it cannot be run."""
        program = _load(self._in_generic_form(module))
        if isinstance(program, NotJudged):
            raise NotJudged(str(program), program.ops)
        return program

    @property
    def generic_source(self) -> str:
        """As the executor reads it, in a process with no compiler too. Raises NotJudged."""
        return self._in_generic_form(self.pipeline.source)

    def _in_generic_form(self, module: str) -> str:
        if module not in self._generic:
            try:
                self._generic[module] = self.pipeline.generic(module)
            except ValueError as error:
                raise NotJudged(f"the IR could not be read: {error}") from error
        return self._generic[module]

    def run(self, call: Call) -> Execution:
        """The source's values for a call."""
        return semantics.execute(self.program(self.pipeline.source), call, check_faults=False)

    def variant(self, plan: Plan) -> Compilation:
        if plan not in self._variants:
            self._variants[plan] = self.pipeline.compile(plan)
        return self._variants[plan]

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        """In order: up to the lowering, or up to its death if the compile died."""
        executable = [step.run for step in self.compilation.steps if not step.lowered]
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


def binary_of(compilation: Compilation) -> Binary:
    if "ptx" not in compilation.outputs:
        raise NotJudged("its compile left no PTX")
    return Binary(compilation.outputs["ptx"].decode(errors="replace"), compilation.metadata)


@lru_cache(maxsize=KEPT_PROGRAMS)
def _load(generic: str) -> Program | NotJudged:
    try:
        return semantics.load(generic)
    except NotJudged as error:
        return error.with_traceback(None)
    except (ParseError, ValueError) as error:
        return NotJudged(f"the IR could not be read: {error}")
