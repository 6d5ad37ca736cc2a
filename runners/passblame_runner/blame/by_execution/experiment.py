"""A fault as something to repeat: a module, the passes to run on it, and what then goes wrong."""

import re
from dataclasses import dataclass

from passblame_runner import semantics
from passblame_runner.blame.by_execution.compiled_kernel import binary_of
from passblame_runner.compilers.stepped import LLVM_CODEGEN, Compilation, PassRun, Pipeline, Plan
from passblame_runner.records import Kind
from passblame_runner.semantics import Call, NotJudged, Reference
from passblame_runner.semantics.ptx.check import check


@dataclass(frozen=True)
class Experiment:
    kind: Kind
    module: str  # generic form
    start: PassRun
    stop: PassRun  # for a crash, where it dies; `LLVM_CODEGEN` if it is the PTX that is wrong
    call: Call | None = None  # for wrong values

    def compile(self, pipeline: Pipeline, leave_out: PassRun | None = None) -> Compilation:
        left_out = frozenset([leave_out] if leave_out else [])
        return pipeline.compile(Plan(left_out, None, self.start, self.module, self.stop))

    def observe(self, pipeline: Pipeline) -> str | None:
        """What goes wrong, or None. Raises NotJudged if the experiment says nothing."""
        compilation = self.compile(pipeline)
        death = compilation.death
        if death and (death.run is None or self.call):
            raise NotJudged(f"the module does not compile: {death.message}")
        if death and death.run:
            return f"{death.run.name}: {death.message}"
        if self.call is None:
            return None
        try:
            before = semantics.load(self.module)
            after = semantics.load(pipeline.generic(compilation.last or ""))
        except ValueError as error:
            raise NotJudged(f"the IR could not be read: {error}") from error
        reference = Reference(before, self.call)
        # A discarded read aside, a module with a fault of its own proves nothing against a pass.
        for fault in reference.execution.faults:
            if fault.certain and fault.kind is not semantics.FaultKind.OUT_OF_BOUNDS_READ:
                raise NotJudged(f"the module has a fault of its own: {fault.message}")
        difference = reference.compare(after)
        if self.stop == LLVM_CODEGEN and not difference:
            flaw = check(reference, binary_of(compilation)).flaw
            difference = flaw.difference if flaw else None
        return difference.message if difference else None


def same_death(one: str, other: str) -> bool:
    """Sizes and value numbers in a message change as the module shrinks."""
    return re.sub(r"\d+", "", one) == re.sub(r"\d+", "", other)
