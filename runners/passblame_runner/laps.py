"""What a job and its timers say to each other, as lines of JSON through two pipes.

A timer is a process that has collected one side's tests. A lap is one run of one test in it.
"""

import dataclasses
import json
import re
from dataclasses import dataclass, field
from typing import Any

from passblame_runner.records import Location, Test

ORDERS, REPLIES = "orders", "replies"  # the pipes' names
MAX_CALLS = 2000  # distinct ones in a test
_OF_THE_SUITE = re.compile(
    r"(^|/)((conf)?test(s|ing)?|bench(es|marks?)?)([/_]|\.py$)|_(test|bench|benchmark)\.py$"
)


@dataclass(frozen=True)
class Ready:
    """A timer's first line."""

    tests: tuple[Test, ...] = ()  # all that it collected, those of other shards as deselected
    gpu: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class Winner:
    """The config that an autotuner chose."""

    kernel: str
    key: str
    config: str


@dataclass(frozen=True)
class Order:
    test: str
    timed: bool = True  # a test's first lap compiles and tunes, and is not
    winners: tuple[Winner, ...] = ()  # base's, for this timer's autotuners to lean to
    wholly: bool = False  # this timer runs base, and takes them whatever it measures


@dataclass(frozen=True)
class Work:
    """A call's launches of one kernel, or those of one op of torch's."""

    name: str
    own: bool  # the project's kernel
    backward: bool
    count: int
    us: float


@dataclass(frozen=True)
class Call:
    """A function's calls on like arguments in one lap. Counts and times are of all together."""

    function: str
    module: str = ""
    location: Location | None = None
    body: str | None = None  # equal for equal code, names aside
    benched: bool = False  # it is what was handed to `do_bench`
    inputs: tuple[str, ...] = ()  # tensors, the largest first, such as `float32[4, 100]`
    outputs: tuple[str, ...] = ()
    scalars: tuple[str, ...] = ()  # `name=value`, less those that have their default
    variant: int = 0  # counts the calls that differ only in those
    size: int = 0  # bytes of the tensors that it is given
    backward: bool = False  # the test ran it
    streams: int = 1  # that its work ran on
    in_suite: bool = False  # some of its code is in the suite's files
    fed_by: tuple[str, ...] = ()  # functions whose results are among its inputs
    count: int = 1
    us: float = 0.0  # for which the GPU was busy with it
    forward_us: float = 0.0
    work: tuple[Work, ...] = ()

    @property
    def own(self) -> bool:
        return any(each.own for each in self.work)

    @property
    def key(self) -> tuple[object, ...]:
        """Equal in every lap, though a scalar such as a seed may not be."""
        given = self.inputs, self.outputs, self.variant
        return self.module, self.function, self.benched, *given, self.backward


@dataclass(frozen=True)
class Lap:
    failure: str | None = None  # why the test did not pass
    skipped: bool = False
    unmeasured: str | None = None  # why `calls` says nothing
    calls: tuple[Call, ...] = ()
    kernels: dict[str, str] = field(default_factory=dict)  # Triton's, with their `body`
    asked: str = ""  # a digest of the suite's code that ran, and of the values that it reads
    winners: tuple[Winner, ...] = ()  # of the tunings in this lap
    clock_mhz: int | None = None
    throttled: tuple[str, ...] = ()
    processes: int = 0  # on the GPU, other than this one


def of_the_suite(path: str) -> bool:
    """By its name alone, from the top of the checkout."""
    return bool(_OF_THE_SUITE.search(path))


def to_line(message: Any) -> bytes:
    return json.dumps(dataclasses.asdict(message), separators=(",", ":")).encode() + b"\n"
