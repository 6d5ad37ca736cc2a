"""A compiler that runs inside the test, as the searches see it: compiles, and their passes.

A history is made of events that can be sent as JSON, so that it outlives a process that crashes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from passblame_runner.records import Location, Word

NO_DIGEST = "?"


class Role(Word):
    PASS = "pass"
    GUARD = "guard"  # adds checks to the program, so without it an error only goes unseen
    LABEL = "label"  # only sets attributes, so it computes no value
    VERIFIER = "verifier"  # what it throws is about the program
    FRAME = "frame"  # holds or routes other passes
    CODEGEN = "codegen"  # no pass, but a compile can die in it


@dataclass(frozen=True)
class Omission:
    """Leave out the runs of one family of passes, from the `start`th in the process on."""

    family: str
    start: int = 0


@dataclass
class Step:
    name: str
    family: str  # one pass may run under several names
    occurrence: int  # among the runs of its family in the process
    role: Role
    stage: str
    flags: str
    output: str = ""  # empty if it changed nothing itself, else a digest or `NO_DIGEST`
    # The module as people read it, if it was asked for.
    before: str | None = None
    after: str | None = None
    malformed: bool = False  # it was examined, and its output breaks the rules of its IR


@dataclass
class Compile:
    """A build with the passes that were run by hand before it, or such passes alone."""

    kernel: str
    location: Location | None
    source: str  # a digest
    built: bool = False
    steps: list[Step] = field(default_factory=list)  # in the order in which they ended
    open: list[Step] = field(default_factory=list)  # outermost first
    running: bool = False
    error: str | None = None
    seconds: float = 0.0
    facts: dict[str, Any] = field(default_factory=dict)  # whatever else its compiler noted

    @property
    def changes(self) -> Iterator[Step]:
        return (step for step in self.steps if step.output and step.role is not Role.FRAME)


@dataclass
class History:
    compiles: list[Compile] = field(default_factory=list)
    forward: Callable[..., None] | None = None

    def tell(self, event: str, **fields: Any) -> None:
        """`event` names one of the methods below."""
        getattr(self, f"_{event}")(**fields)
        if self.forward:
            self.forward(event=event, **fields)

    def _add(self, source: str) -> None:
        self.compiles.append(Compile("", None, source))

    def _start(self, at: int, kernel: str, place: tuple[str, int] | None, built: bool) -> None:
        compile = self.compiles[at]
        if built or not compile.kernel:
            compile.kernel, compile.location = kernel, Location(*place) if place else None
        compile.built, compile.running = built, True

    def _enter(self, at: int, role: str, **step: Any) -> None:
        self.compiles[at].open.append(Step(role=Role(role), **step))

    def _leave(self, at: int, depth: int, output: str, after: str | None, malformed: bool) -> None:
        compile = self.compiles[at]
        step = compile.open[depth]
        del compile.open[depth:]  # any deeper ones threw, and this one caught it
        step.output, step.after, step.malformed = output, after, malformed
        compile.steps.append(step)

    def _note(self, at: int, facts: dict[str, Any]) -> None:
        self.compiles[at].facts.update(facts)

    def _stop(self, at: int, error: str | None, seconds: float) -> None:
        compile = self.compiles[at]
        compile.running, compile.error = False, error
        compile.seconds += seconds
