"""One run of one test in a process of its own, for a compiler whose oracle is the test."""

from dataclasses import dataclass
from enum import Enum
from typing import Protocol

from passblame_runner.blame.by_test.outputs import Output
from passblame_runner.compilers.observed import Compile, Omission
from passblame_runner.records import Location, WrongValues


class Ending(Enum):
    PASSED = "passed"
    ASSERTION = "assertion"
    COMPILE = "compile"  # a compile threw, died or hung
    RUN = "run"  # compiled code did
    ERROR = "error"  # the test threw, perhaps over what the code returned
    UNRELATED = "unrelated"  # it skipped, wanted an error, passed bad arguments or died elsewhere


@dataclass(frozen=True)
class Setup:
    omit: Omission | None = None
    fill: int = 0  # the byte that fresh memory holds; 0 leaves it as it comes
    digests: bool = False
    show: Omission | None = None  # this step gets its modules, and others may
    # Each call gets an opinion. Each compile's facts get `malformed`, as its steps do, and
    # `contained`, if only the compiler can have misused memory in it.
    examine: bool = False


@dataclass(frozen=True)
class Opinion:
    """What executing the source says of one call of compiled code."""

    agrees: bool = False
    fault: str | None = None  # the source's own, worded to follow "its source"
    values: WrongValues | None = None  # where the compiled code departs from it


@dataclass(frozen=True)
class Trial:
    ending: Ending
    message: str
    log: str
    location: Location | None
    died: bool
    hung: bool
    compiles: tuple[Compile, ...]
    broken: int | None  # which compile ended it
    outputs: tuple[Output, ...]
    throws: tuple[bool, ...]  # for each call of compiled code
    opinions: tuple[Opinion, ...] = ()

    @property
    def signature(self) -> tuple[object, ...]:
        """Equal for the same failure, whatever its values."""
        inside = () if self.broken is None else self.compiles[self.broken].open
        error = "" if self.died else self.message.partition(":")[0].partition(" ")[0]
        return self.ending, self.died, error, self.location, tuple(step.name for step in inside)


class Trials(Protocol):
    def run(self, setup: Setup) -> Trial:
        """Raises TimeoutError when the time for this test is spent."""
