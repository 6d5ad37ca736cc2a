"""What a comparison finds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from passblame.compare.identity import digests
from passblame.compare.shifts import Loss, RowTotals, Shift
from passblame_runner.records import (
    Attribution,
    Edit,
    Environment,
    Kind,
    Launch,
    Location,
    Problem,
    Resources,
    Timed,
    Timing,
    Untimed,
    Word,
)

if TYPE_CHECKING:
    from passblame_runner.traces import Summary


class Conclusion(Word):
    """The verdict on a whole run. (`Verdict` is that on one launch.)"""

    CLEAN = "clean"
    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_code(self) -> int:
        return {"clean": 0, "regressed": 1, "inconclusive": 2}[self.value]


class Status(Word):
    """In order of weight: a cause takes the first status that any of its tests has."""

    NEW = "new"
    SUSPECTED = "suspected"
    EXISTING = "existing"
    FLAKY = "flaky"
    FIXED = "fixed"
    MISSING = "missing"

    @property
    def is_open(self) -> bool:
        return self in (Status.NEW, Status.SUSPECTED)

    @property
    def on_head(self) -> bool:
        return self not in (Status.FIXED, Status.MISSING)


class Basis(Word):
    """What a status rests on."""

    RIGHT_ON_BASE = "right-on-base"
    ADDED = "added"  # base has no such test, or no launch to compare with
    NO_BASE = "no-base"
    OTHER_FAILURE = "other-failure"  # the test fails on base too, elsewhere or with another error
    WORSE_FAILURE = "worse-failure"  # or in the same way, but by far less or less often
    OTHER_CONFIG = "other-config"  # base has the fault, but not with this autotune config
    OTHER_VALUES = "other-values"  # or on values of which nothing says that they are no worse
    OTHER_ARGUMENTS = "other-arguments"  # a slower call, whose edited test asks something else
    RETRY_UNSURE = "retry-unsure"  # the retries neither convict nor clear
    BASE_NOT_JUDGED = "base-not-judged"
    HEAD_NOT_JUDGED = "head-not-judged"
    WRONG_ON_BASE = "wrong-on-base"
    BOTH_OUTCOMES = "both-outcomes"
    RETUNED = "retuned"  # the autotuner chose another of the same configs
    RIGHT_ON_HEAD = "right-on-head"
    GONE = "gone"
    PAIRED = "paired"  # rows of a benchmark, worse in rounds of base beside head
    NOMINATED = "nominated"  # worse in stored numbers
    DRIFTED = "drifted"  # worse by small steps, over many runs
    DRIFTED_ON_BASE = "drifted-on-base"
    LOST = "lost"  # base gave an answer, and head gives none

    @property
    def status(self) -> Status:
        return _STATUS[self]


_STATUS = {
    Basis.RIGHT_ON_BASE: Status.NEW,
    Basis.ADDED: Status.NEW,
    Basis.NO_BASE: Status.NEW,
    Basis.OTHER_FAILURE: Status.NEW,
    Basis.WORSE_FAILURE: Status.NEW,
    Basis.OTHER_CONFIG: Status.NEW,
    Basis.OTHER_VALUES: Status.SUSPECTED,
    Basis.OTHER_ARGUMENTS: Status.SUSPECTED,
    Basis.RETRY_UNSURE: Status.SUSPECTED,
    Basis.BASE_NOT_JUDGED: Status.SUSPECTED,
    Basis.HEAD_NOT_JUDGED: Status.SUSPECTED,
    Basis.WRONG_ON_BASE: Status.EXISTING,
    Basis.BOTH_OUTCOMES: Status.FLAKY,
    Basis.RETUNED: Status.FLAKY,
    Basis.RIGHT_ON_HEAD: Status.FIXED,
    Basis.GONE: Status.MISSING,
    Basis.PAIRED: Status.NEW,
    Basis.NOMINATED: Status.SUSPECTED,
    Basis.DRIFTED: Status.SUSPECTED,
    Basis.DRIFTED_ON_BASE: Status.EXISTING,
    Basis.LOST: Status.SUSPECTED,
}


@dataclass(frozen=True)
class Change:
    """A launch's binary and time, base against head."""

    before: Resources
    after: Resources
    losses: tuple[str, ...]  # the fields of `Resources` whose change matters, gravest first
    attribution: Attribution
    timing: Timing | None = None


@dataclass(frozen=True)
class SlowerCall:
    timed: Timed
    attribution: Attribution


@dataclass(frozen=True)
class Tally:
    """Of one test's runs on one side."""

    passed: int = 0
    failed: int = 0

    @property
    def runs(self) -> int:
        return self.passed + self.failed

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.passed + other.passed, self.failed + other.failed)


@dataclass(frozen=True)
class Retried:
    """What running a failed test again showed."""

    head: Tally = Tally()
    base: Tally = Tally()
    in_order: bool = False  # it passes alone, and fails after the tests before it
    needs: tuple[str, ...] = ()  # those of them that it takes
    trouble: str | None = None  # why it could not be run again


@dataclass(frozen=True)
class Finding:
    """One cause, however many launches and tests show it."""

    id: str
    basis: Basis
    kernel: str | None  # qualified; None for a test failure, or a call that no one kernel slows
    tests: tuple[str, ...]  # where it has this status; the first is the one `problem` comes from
    launches: int
    problem: Problem  # the occurrence with the best evidence
    location: Location | None = None  # the faulty line, or else the kernel's definition
    elsewhere: Mapping[Status, tuple[str, ...]] = field(default_factory=dict)  # its other tests
    accepted: str | None = None  # the reason given for it
    blocking: bool = True  # whether its kind blocks
    change: Change | None = None  # of a slower kernel, or of resources that were better on base
    call: SlowerCall | None = None  # of a slowdown that was measured on a whole call
    rows: tuple[Shift, ...] = ()  # of a benchmark, the worst first; `tests` has their names
    retried: Retried | None = None
    on_base: str | None = None  # the message, where base is wrong there too
    aliases: tuple[str, ...] = ()  # further ids that it answers to, such as the one it had on base
    # Its cause's ids, where base has that in other tests. Accepting those does not accept this.
    spread_from: tuple[str, ...] = ()
    configs: tuple[str, ...] = ()  # the autotune configs for which it has this status

    @property
    def digests(self) -> set[str]:
        return set().union(*map(digests, (self.id, *self.aliases)))

    def has_cause(self, id: str) -> bool:
        return not digests(id).isdisjoint(self.digests.union(*map(digests, self.spread_from)))

    @property
    def status(self) -> Status:
        return self.basis.status

    @property
    def kind(self) -> Kind:
        return self.problem.kind

    @property
    def loss(self) -> Loss | None:
        """How a benchmark's rows were lost, if this is a loss of those."""
        return next((how for how in Loss if how == self.problem.fault), None)

    @property
    def kernel_name(self) -> str | None:
        whole = self.rows or self.loss
        return self.kernel if whole else self.kernel and self.kernel.rpartition(".")[2]

    @property
    def is_open(self) -> bool:
        """Whether someone has to look at it."""
        return self.accepted is None and self.status.is_open


class Gap(Word):
    """Why a side proves nothing."""

    BROKE = "broke"
    DAMAGED = "damaged"
    NO_TEST = "no-test"
    NO_LAUNCH = "no-launch"
    NONE_JUDGED = "none-judged"
    NOT_TIMED = "not-timed"
    CALL_NOT_TIMED = "call-not-timed"  # the profile says which
    NOT_TRACED = "not-traced"
    NONE_COMPARED = "none-compared"
    NO_DIRECTION = "no-direction"


@dataclass(frozen=True)
class Doubt:
    side: str
    gap: Gap
    detail: str | None = None
    log: str | None = None


@dataclass(frozen=True)
class Coverage:
    """How much of the head side was checked."""

    agree: int = 0
    faulty: int = 0
    sampled: int = 0  # of the judged launches
    not_judged: int = 0
    configs_left_out: int = 0  # launches of which some autotune configs were not judged
    reasons: Mapping[str, int] = field(default_factory=dict)  # launches not judged, by reason
    unsupported: Mapping[str, int] = field(default_factory=dict)  # launches, by unknown op
    tests: Mapping[str, int] = field(default_factory=dict)  # by outcome
    # Kernels' autotune configs, by the most that was done to each in any launch.
    configs: Mapping[str, int] = field(default_factory=dict)
    config_reasons: Mapping[str, int] = field(default_factory=dict)  # launches that left some out
    through_ptx: int = 0  # of the judged launches
    ptx_reasons: Mapping[str, int] = field(default_factory=dict)  # why others of them were not
    reused: int = 0  # of the judged launches
    test_reasons: Mapping[str, int] = field(default_factory=dict)  # tests not judged, by reason

    @property
    def judged(self) -> int:
        return self.agree + self.faulty


@dataclass(frozen=True)
class Unvalidated:
    """Autotune configs that a further job should validate, and a test that tunes them."""

    test: str
    kernel: str
    configs: tuple[str, ...]
    added: bool = False  # head adds or changes them; else one side has a fault with them
    extra: bool = False  # the test may not tune them at all, so it does not stand for them


@dataclass(frozen=True)
class LostTests:
    """Tests that gave an answer on base and give none on head."""

    vanished: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    not_judged: tuple[str, ...] = ()
    net: int = 0  # how many fewer give one, less those that head adds


@dataclass(frozen=True)
class Difference:
    """Between the sides' environments. None is "not there"."""

    name: str
    base: str | None
    head: str | None


@dataclass(frozen=True)
class Profiling:
    """What a run is to do beyond validating. Tracing includes profiling."""

    profile: bool = False
    trace: str | None = None  # the tool
    # By a flag or a command, which gets an answer. What a config asks lapses with no GPU.
    asked: bool = False


NO_PROFILING = Profiling()


@dataclass(frozen=True)
class Row:
    """One distinct launch of a profile."""

    launch: Launch
    before: Resources | None
    after: Resources
    timing: Timing | None = None
    alone_us: float | None = None
    untimed: Untimed | None = None
    detail: str | None = None


@dataclass(frozen=True)
class Profile:
    on_gpu: bool
    rows: tuple[Row, ...]  # what changed most comes first
    paces: Mapping[str, int]  # rows, by verdict
    untimed: Mapping[str, int]  # rows, by reason
    calls: tuple[Timed, ...] | None = None  # likewise ordered; None if no job has timed them


@dataclass(frozen=True)
class Tracing:
    base: "Summary | None"
    head: "Summary"
    base_error: str | None = None
    page: str | None = None  # artifact names
    perfetto: str | None = None


@dataclass(frozen=True)
class Woken:
    kernels: int  # distinct compiled ones whose module a pass changed
    test: str | None  # that launches one


@dataclass(frozen=True)
class Parting:
    """The binaries that differ from one pass on, and one of them."""

    name: str
    edit: Edit
    count: int
    kernel: str
    test: str
    diff: str | None


@dataclass(frozen=True)
class Binaries:
    """Of the kernels that both sides' compilers were given alike."""

    compared: int
    partings: tuple[Parting, ...]  # the largest first


@dataclass(frozen=True)
class Comparison:
    verdict: Conclusion
    findings: tuple[Finding, ...]  # weightiest first, the accepted ones too
    coverage: Coverage
    head: Environment | None
    base: Environment | None = None
    has_base: bool = False
    doubts: tuple[Doubt, ...] = ()
    lost: LostTests = field(default_factory=LostTests)
    tests_left_out: int = 0  # base's, which use no changed file and were not selected
    differences: tuple[Difference, ...] = ()
    passes: Mapping[str, Woken] = field(default_factory=dict)  # on head
    binaries: Binaries | None = None  # if the sides' compilers differ
    unvalidated: tuple[Unvalidated, ...] = ()
    tests_to_retry: tuple[str, ...] = ()  # newly failed: run them again before blaming anything
    tests_in_doubt: tuple[str, ...] = ()  # of those, the ones that more runs would settle
    on_base: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # for the findings' tests
    rows: RowTotals | None = None  # of benchmarks
    profiling: Profiling = NO_PROFILING
    profile: Profile | None = None
    tracing: Tracing | None = None
    # What a follow-up job is to do.
    tests_to_explain: tuple[str, ...] = ()
    tests_to_time: tuple[str, ...] = ()  # those with a launch that differs
    to_time: bool = False  # the calls of every test
    to_trace: str | None = None
