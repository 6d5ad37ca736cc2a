"""Which executor runs the module that a step leaves. A new one is an entry in the table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from passblame_runner import semantics
from passblame_runner.compilers.stepped import Pipeline, Step
from passblame_runner.semantics import Call, Difference, Execution, Reference

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Executor(Generic[Loaded]):
    """Each of these raises NotJudged for what it cannot run. `load` may raise ValueError too."""

    load: Callable[[Pipeline, str], Loaded]
    run: Callable[[Loaded, Call], Execution]  # for its values alone
    compare: Callable[[Reference, Loaded], Difference | None]


IR = Executor[semantics.Program](
    load=lambda pipeline, module: semantics.load(pipeline.generic(module)),
    run=lambda program, call: semantics.execute(program, call, check_faults=False),
    compare=Reference.compare,
)

# Stands for every stage up to the lowering, whatever a release calls them.
BEFORE_LOWERING = "ir"
EXECUTORS: dict[str, Executor[Any]] = {BEFORE_LOWERING: IR}  # by stage


def executor_for(step: Step) -> Executor[Any] | None:
    return EXECUTORS.get(step.stage if step.lowered else BEFORE_LOWERING)
