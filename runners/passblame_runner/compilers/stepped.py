"""A compiler as the searches see it: passes that can be watched, left out and resumed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from passblame_runner.records import Location

PASS_SECONDS = 60.0  # CPU time after which a pass counts as hung


class PassRun(NamedTuple):
    """One run of a pass. Many passes run more than once in a pipeline."""

    name: str
    occurrence: int = 0


# After the last MLIR pass. A plan can start at one, from the LLVM dialect, LLVM IR or PTX.
LLVM_OPTIMISER, LLVM_CODEGEN, PTXAS = PassRun("llvm"), PassRun("llvm", 1), PassRun("ptxas")


@dataclass(frozen=True)
class Plan:
    """How one compile differs from the ordinary one."""

    leave_out: frozenset[PassRun] = frozenset()
    leave_out_always: str | None = None  # a pass name: none of its runs happens
    start: PassRun | None = None  # skip what comes before, and feed `module` to this run
    module: str | None = None
    stop_after: PassRun | None = None
    keep_modules: bool = False  # keep the output of every pass that changes the module
    unoptimised: str | None = None  # "llvm" or "ptxas": with its optimiser off


@dataclass(frozen=True)
class Step:
    run: PassRun
    stage: str
    # The pass's output, if the plan keeps modules and the pass changed its input.
    module: str | None = None
    lowered: bool = False  # from the lowering on, no pass is optional

    def to_row(self) -> tuple[PassRun, str, bool]:
        """As the compile cache and saved launches keep it."""
        return self.run, self.stage, not self.lowered

    @classmethod
    def from_row(cls, row: Sequence[Any], module: str | None = None) -> "Step":
        run, stage, before_lowering = row
        return cls(PassRun(*run), stage, module, not before_lowering)


@dataclass(frozen=True)
class Death:
    """How a compile ended early."""

    run: PassRun | None  # None when it died between passes
    stage: str
    message: str
    log: str
    location: Location | None = None
    fatal: bool = False  # it would have ended or hung the caller's process
    hung: bool = False


@dataclass(frozen=True)
class Compilation:
    steps: tuple[Step, ...]
    last: str | None  # the last module before the lowering, or where the plan stopped
    death: Death | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, bytes] = field(default_factory=dict)  # by stage
    trail: dict[str, Any] | None = None  # of an ordinary compile: what each pass did


class Pipeline(Protocol):
    """One kernel with its options, ready to be compiled again and again."""

    @property
    def source(self) -> str:
        """The frontend's module."""

    def compile(self, plan: Plan) -> Compilation:
        """Compile in a process of its own. No cache is read or written."""

    def generic(self, module: str) -> str:
        """The module in MLIR's generic form. Raises ValueError if it cannot be read back."""

    def readable(self, module: str) -> str:
        """The module as the compiler prints it."""

    def reprinted(self, modules: Sequence[str]) -> list[str | None]:
        """Modules of another release as this one prints them, or None where it cannot read one."""

    def describe(self) -> dict[str, Any]:
        """The compiler, its release and its options, as JSON: enough to resume elsewhere."""
