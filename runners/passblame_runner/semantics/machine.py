"""The state of one run of a launch, and of the instances that are being executed together."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from passblame_runner.records import Location
from passblame_runner.semantics.fills import Fills, Place
from passblame_runner.semantics.formats import Array, Format
from passblame_runner.semantics.ir.locations import source_lines
from passblame_runner.semantics.ir.tree import Op
from passblame_runner.semantics.model import Fault, FaultKind, NotJudged
from passblame_runner.semantics.values import InFlight, Marked, Value, take

if TYPE_CHECKING:
    from passblame_runner.semantics.footprint import Footprint
    from passblame_runner.semantics.memory import Buffer, Extent, Memory
    from passblame_runner.semantics.races import AccessLog

_STRAYS = (FaultKind.OUT_OF_BOUNDS_READ, FaultKind.OUT_OF_BOUNDS_WRITE)


class Mode(Enum):
    VALUES = "values"  # follows undefined values only
    FAULTS = "faults"  # also logs accesses, and follows values that are merely doubtful
    BOUNDS = "bounds"  # marks are error bounds, for what passes may change
    DEVICE = "device"  # marks are error bounds, for what a GPU may give


class Grade(IntEnum):
    """The first mark of each grade. Of two marks the greater wins."""

    DOUBTFUL = 1  # undefined on paper, but a GPU gives what we give
    UNDEFINED = 128


@dataclass(frozen=True)
class Cause:
    """A fault, or why a value must not be used. Two that differ only in their words are equal."""

    kind: FaultKind
    message: str = field(compare=False)
    op: Op
    callers: tuple[Op, ...]
    argument: str | None = None


class NeverEnds(NotJudged):
    """A loop has been shown to have no end."""


class OutOfWork(Exception):
    """The run has used up its budget."""


class Machine:
    def __init__(
        self,
        memory: "Memory",
        grid: tuple[int, int, int],
        aliases: dict[str, str],
        mode: Mode,
        limit: float,
        exact: bool = False,
    ) -> None:
        self.memory = memory
        self.grid = grid
        self.aliases = aliases
        self.on_device = mode is Mode.DEVICE
        self.bounding = mode is Mode.BOUNDS or self.on_device
        self.thorough = mode is Mode.FAULTS
        # Dots, sums and fast functions keep the precision that a GPU loses. Bounds start from that.
        self.exact = exact or self.bounding
        self.approximated = False  # an op has run that would give other values if it were exact
        self.limit = limit
        self.work = 0.0
        self.log: AccessLog | None = None
        self.footprint: Footprint | None = None  # in a run for addresses alone
        self.needs_held = False  # an access to bytes that were not copied ends the run
        # Set when control flow or an address hung on something that another compile may change.
        self.unreliable = False
        self.broken_hint: Fault | None = None  # or assumption, on which the compiler may rely
        self.stray_write: Fault | None = None  # the first write outside every allocation
        self.stray_reads: dict[str | None, Fault] = {}  # likewise, by argument
        self.makers: dict[Op, int] = {}  # an instance that has made each load and store
        self.handed_over: set[Location | None] = set()  # stores that other instances wait for
        self.in_turn = grid == (1, 1, 1)  # the results are for instances in this very order
        self.changes = 0  # counts writes that may end another instance's wait
        self.wait: Callable[[bool], None] | None = None  # lets others run; told if it is stuck
        self.polled: Buffer | None = None  # by the last atomic or volatile load
        self.racy_reads: dict[Op, dict[int, Array]] = {}  # by storage address, `Race.writers`
        self.faults: dict[Cause, Fault] = {}
        self.strays: dict[object, Array] = {}  # where each call's op has left an extent so far
        self.escapes: set[object] = set()  # those that left its storage too
        self.causes: dict[int, Cause] = {}  # by their marks
        self.marked: dict[tuple[Cause, Grade], int] = {}
        self.used: set[Cause] = set()  # whose marks have reached something
        self.unmarked: set[Cause] = set()  # get no mark, so that those beneath theirs show
        self.fills: Fills = {}
        self.filled: dict[Place, str] = {}  # what was done there, such as "-inf" or "left out"
        self._lines: dict[Cause, list[Location]] = {}

    def spend(self, work: float) -> None:
        self.work += work
        if self.work > self.limit:
            raise OutOfWork

    def foresee(self, work: float) -> None:
        """Gives up at once on work that is sure to exceed the budget."""
        if self.work + work > self.limit:
            raise OutOfWork

    def approximates(self) -> bool:
        """Whether an op is to lose precision as a GPU does. Only one that would lose any asks."""
        self.approximated = not self.exact
        return self.approximated

    @property
    def least_open_mark(self) -> float:
        """From this mark on, a value may be another on another run."""
        return 1e-45 if self.bounding else Grade.UNDEFINED

    def line(self, cause: Cause) -> Location | None:
        return next(iter(self._chain(cause)), None)

    def callers(self, cause: Cause) -> tuple[Location, ...]:
        """The calls that lead from the kernel to the cause's line."""
        return tuple(self._chain(cause)[:0:-1])

    def _chain(self, cause: Cause) -> list[Location]:
        if cause not in self._lines:
            locations = [op.location for op in (cause.op, *cause.callers)]
            self._lines[cause] = source_lines(locations, self.aliases)
        return self._lines[cause]

    def fault(self, cause: Cause, certain: bool, ending: str = "") -> Fault:
        fillable = cause.kind in _STRAYS or any((cause, grade) in self.marked for grade in Grade)
        message = cause.message + ending
        line, callers = self.line(cause), self.callers(cause)
        return Fault(cause.kind, message, line, certain, cause.argument, fillable, callers)

    def fill(self, cause: Cause, format: Format) -> Array | None:
        """The element that this run gives the cause's lanes, if it was asked to."""
        if not self.fills:
            return None
        place = (cause.kind.value, self.line(cause), cause.argument, self.callers(cause))
        if place not in self.fills:
            return None
        element = self.fills[place].as_(format)
        shown = f"{element[0]:g}" if format.is_float else f"{int(element[0]):,}"
        self.filled[place] = "left out" if cause.kind is FaultKind.OUT_OF_BOUNDS_WRITE else shown
        return element

    def refill(self, cause: Cause, format: Format, where: Array, values: Array) -> Array:
        element = self.fill(cause, format)
        return values if element is None else np.where(where, element[0], values)

    def report(self, cause: Cause, certain: bool = True, ending: str = "") -> Fault:
        """Keeps one fault for each cause, in its latest words."""
        known = self.faults.get(cause)
        if known and (known.certain, known.message) == (certain, cause.message + ending):
            return known
        if known is None or certain >= known.certain:
            known = self.faults[cause] = self.fault(cause, certain, ending)
        return known

    def mark(self, cause: Cause, grade: Grade, where: Array) -> Array | None:
        """A mark for the elements `where`, if this run follows such values."""
        if self.bounding:
            return np.where(where, np.float32(np.inf), 0) if grade is Grade.UNDEFINED else None
        if (grade is not Grade.UNDEFINED and not self.thorough) or cause in self.unmarked:
            return None
        number = self.marked.get((cause, grade))
        if number is None:
            # Causes past the last number of their grade share it.
            earlier = sum(known is grade for _, known in self.marked)
            number = self.marked[cause, grade] = grade + min(earlier, 126)
        self.causes[number] = cause
        return where * np.uint8(number)

    def reached(self, mark: Array, what: str, harmless: bool = False) -> bool:
        """Reports the worst cause in a mark. Returns whether that leaves the outcome open."""
        worst = mark.max()
        if self.bounding or not worst:
            return bool(worst)
        cause, undefined = self.causes[int(worst)], bool(worst >= Grade.UNDEFINED)
        self.used.add(cause)
        self.report(cause, undefined and not harmless, f", and the value reaches {what}")
        return undefined


@dataclass(eq=False)
class Batch:
    """Program instances that started together."""

    ids: Array
    counters: dict[str, Array] = field(default_factory=dict)
    state: dict[Any, Any] = field(default_factory=dict)  # what ops keep between their executions

    def counter(self, name: str) -> Array:
        """A number for each instance, from zero."""
        if name not in self.counters:
            self.counters[name] = np.zeros(len(self.ids), np.int64)
        return self.counters[name]


@dataclass(slots=True)
class Frame:
    """One function's values, for those instances of a batch that took the same path."""

    machine: Machine
    batch: Batch
    lanes: Array  # positions in the batch, rising
    env: list[Value]
    callers: tuple[Op, ...] = ()

    @property
    def size(self) -> int:
        return len(self.lanes)

    @property
    def ids(self) -> Array:
        ids: Array = self.batch.ids[self.lanes]
        return ids

    def subset(self, index: Array, slots: Iterable[int]) -> "Frame":
        env: list[Value] = [None] * len(self.env)
        for slot in slots:
            env[slot] = take(self.env[slot], index)
        return Frame(self.machine, self.batch, self.lanes[index], env, self.callers)

    def cause(
        self,
        op: Op,
        message: str,
        kind: FaultKind = FaultKind.UNDEFINED_RESULT,
        extent: "Extent | None" = None,
    ) -> Cause:
        return Cause(kind, message, op, self.callers, extent.argument if extent else None)

    def split(self, value: Value) -> tuple[Value, Array | None]:
        """A value and its mark."""
        if type(value) is Marked:
            return value.value, value.mark
        if type(value) is not InFlight:
            return value, None
        # ptxas sees a register that is used too early, and makes every dot wait instead.
        if (value.ticket > self.batch.counter("dots done")[self.lanes]).any():
            self.batch.state["dots wait"] = True
            self.batch.counter("dots done")[:] = self.batch.counter("dots")
        return self.split(value.value)

    def decided(self, value: Value, what: str = "a branch") -> Value:
        """A value that steers execution, with no mark."""
        plain, mark = self.split(value)
        if mark is not None and self.machine.reached(mark, what):
            self.machine.unreliable = True
        return plain


def worst(*marks: Array | None) -> Array | None:
    result = None
    for mark in marks:
        if mark is not None:
            result = mark if result is None or result is mark else np.maximum(result, mark)
    return result
