"""What the phases of one cell's run are decided from."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from passblame.compare import Profiling
from passblame.config import Config
from passblame.history import History
from passblame.results import Results, Section
from passblame.spec import JobSpec, Phase, Side
from passblame_runner.records import Kind


@dataclass(frozen=True)
class Rules:
    accepted: Mapping[str, str] = field(default_factory=dict)  # reasons, by finding id
    blocking: Collection[Kind] | None = None  # None is every kind
    profiling: Profiling = field(default_factory=Profiling)
    history: History = field(default_factory=dict)  # of benchmarks' rows, before base
    scheduled: bool = False  # base is then the head of the schedule's last run
    sharded: bool = False  # the cell is one of several that share a schedule's tests

    @classmethod
    def of(cls, config: Config, asked: Profiling | None = None) -> "Rules":
        """`asked` is what a flag or a command wants, which overrules the config."""
        profiling = asked or Profiling(config.profile, config.trace)
        return cls(config.known_reasons, config.block, profiling)


@dataclass(frozen=True)
class Retry:
    """The plan of a job that runs tests again. It is stored, so a new field needs a default."""

    tests: tuple[str, ...]
    on_base: bool  # head always runs again; base too, unless it has none of these tests
    drift: tuple[str, ...] = ()  # what differs between the sides that the PR does not explain
    rounds: int = 1  # of a benchmark's rows, or seeds of a test
    since: str | None = None  # the commit that stands in for base, across a slow loss
    configs: tuple[str, ...] = ()  # the ids of the autotune configs to validate


@dataclass(frozen=True)
class Progress:
    """What a cell's jobs have left so far. A job that was lost left `Results(())`."""

    base: Section | None
    head: Section
    plans: Mapping[Phase, Retry] = field(default_factory=dict)
    results: Mapping[Phase, Results] = field(default_factory=dict)  # of the later phases
    selected: tuple[str, ...] = ()  # the files of tests that head ran, if not all

    def after(self, planned: "Planned", results: Results) -> "Progress":
        plan = {planned.phase: planned.retry} if planned.retry else {}
        later = {**self.results, planned.phase: results}
        return replace(self, plans={**self.plans, **plan}, results=later)


@dataclass(frozen=True)
class StoredBase:
    """What only the service knows of a base that ran in another job. Each may cost a request."""

    moved_pins: Callable[[], Collection[str]]  # the packages that base pins, and head otherwise
    side_before: Callable[[int], Side | None]  # a schedule's head, that many runs ago


@dataclass(frozen=True)
class Planned:
    phase: Phase
    spec: JobSpec  # with the id of the spec that it was made from
    retry: Retry | None = None  # None for the follow-up
