"""The `results.jsonl` contract: what a job tells the bot. `docs/internals/results.md` describes it.

A file holds one section per side. A section opens with an `Environment` and closes with an `End`.
"""

import dataclasses
import hashlib
import json
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

FORMAT_VERSION = 1
RESULTS_FILE = "results.jsonl"
# Beside the results file. Each file in it is named by the SHA-256 of its content, plus a suffix.
ARTIFACTS_FOLDER = "artifacts"
# The names of the sections in which a follow-up job puts its pairs, timed calls and traces.
PAIRING, TIMING, TRACING = "pairing", "timing", "tracing"
# The faults of tuning: a config with which its test fails, and an argument that is left changed.
WRONG_CONFIG, UNRESTORED = "autotune-config", "autotune-unrestored"
TORCH, TORCH_COMPILE = "torch", "torch.compile"  # that compiler's package, and its title
BACKENDS = "back ends"  # a build's last stage, whose steps are programs and no passes


class Word(str, Enum):
    """An enum that prints and serialises as its value, on Python 3.10 too."""

    def __str__(self) -> str:
        return str(self.value)


class Kind(Word):
    WRONG_VALUES = "wrong-values"
    CRASH = "crash"
    KERNEL_FAULT = "kernel-fault"
    SLOWDOWN = "slowdown"
    RESOURCES = "resources"
    TEST_FAILURE = "test-failure"
    LOST_COVERAGE = "lost-coverage"


class Confidence(Word):
    CONFIRMED = "confirmed"  # leaving the pass out, or running it as base does, cures the fault
    LOCATED = "located"


class Outcome(Word):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"  # or expected to fail
    DESELECTED = "deselected"
    NOT_JUDGED = "not-judged"  # it failed after a launch that was not executed whole


class Verdict(Word):
    AGREES = "agrees"
    FAULTY = "faulty"
    NOT_JUDGED = "not-judged"


class Depth(Word):
    """The last form of a launch's kernel that was executed on the CPU."""

    SOURCE = "source"
    IR = "ir"  # the last module before the lowering
    PTX = "ptx"


class Oracle(Word):
    """What says whether a compiler's output is right."""

    SOURCE = "source"  # the source's meaning, executed
    TEST = "test"  # the test, which runs the compiled code


@dataclass(frozen=True)
class Compiler:
    name: str  # of its package
    title: str
    version: str | None
    oracle: Oracle = Oracle.SOURCE
    needs: tuple[str, ...] = ()  # packages whose versions must go with its own


@dataclass(frozen=True)
class Stage:
    """Passes that ran one after another, in one part of a pipeline and with the same flags."""

    name: str
    flags: str
    passes: tuple[str, ...]
    # For each pass: "" if it changed nothing, else a digest of its output, or "?" past a budget.
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Build:
    """One distinct compiled kernel, and what each pass did to it."""

    id: str  # equal for equal code, constants and options, whatever the compiler
    source: str  # a digest of the frontend's module, like the stages' outputs
    stages: tuple[Stage, ...]
    compiler: str | None = None  # a digest of its files and settings, if one was taken
    modules: str | None = None  # their texts by their digests, as JSON in xz in base64


@dataclass(frozen=True)
class Location:
    """A source line. The path is relative to the tested folder when it lies inside it."""

    path: str
    line: int


@dataclass(frozen=True)
class Site:
    """The statement of a fault or a failure, in terms that outlast a move or a shift of lines."""

    function: str = ""  # that holds it, unqualified
    statement: str = ""  # with no comments or layout
    repeat: int = 0  # how many statements before it in the function read the same
    shape: str = ""  # equal for equal statements computed in the same way, whatever their names
    argument: str | None = None  # of the kernel, that the fault touches
    position: int | None = None  # of that argument, among the launch's tensors


@dataclass(frozen=True)
class Culprit:
    # The pass argument that people know, such as `tritongpu-pipeline`, or `llvm` or `ptxas`.
    # None when only a stage or candidates are known.
    name: str | None
    confidence: Confidence
    stage: str | None = None
    # Where the compile died, when that is later than the pass at fault.
    died_in: str | None = None
    candidates: tuple[str, ...] = ()
    parted: bool = False  # the first candidate is where base's pipeline and head's part
    compiler: str | None = None  # the package, if it may not be the environment's first


@dataclass(frozen=True)
class Mismatch:
    """One element that differs. Values are text, so that NaN and 64-bit integers survive JSON."""

    index: tuple[int, ...]
    expected: str
    actual: str


@dataclass(frozen=True)
class WrongValues:
    buffer: str
    count: int
    total: int
    first: tuple[Mismatch, ...]


@dataclass(frozen=True)
class Reproducer:
    bundle: str  # artifact name of the archive that `passblame replay` reads
    module: str  # the reduced input of the culprit, capped
    report: str  # a bug report for upstream, in Markdown, capped
    ops_before: int
    ops_after: int


@dataclass(frozen=True)
class Generated:
    """The code of a problem that no person wrote. The problem's location is the user's line."""

    by: str  # `TORCH_COMPILE` or `Helion`
    operators: tuple[str, ...] = ()  # that the kernel fuses
    code: str = ""  # its numbered lines, round the fault


@dataclass(frozen=True)
class Problem:
    """One thing wrong with one launch. The comparison folds problems into findings."""

    kind: Kind
    # One line: what happened, such as the failed assertion or "reads 28 elements past `bias`".
    message: str
    culprit: Culprit | None = None
    # For a kernel fault, which: `out-of-bounds-read`, `out-of-bounds-write`, `race`, ...
    fault: str | None = None
    location: Location | None = None
    values: WrongValues | None = None
    ir_diff: str | None = None  # what the culprit changed, as a capped unified diff
    log: str | None = None  # the compiler's last words, capped
    ir_before: str | None = None  # artifact names of the culprit's whole input and output
    ir_after: str | None = None
    ir_steps: str | None = None  # artifact name of every pass's diff, as JSON
    reproducer: Reproducer | None = None
    site: Site | None = None  # of a kernel fault
    fails_test: bool = False  # it was shown to be why the test failed
    callers: tuple[Location, ...] = ()  # of the helper that holds a fault, the outermost first
    configs: tuple[str, ...] = ()  # the autotune configs that show it, if there are several
    ptx: str | None = None  # the instructions at fault among their neighbours, if the PTX showed it
    generated: Generated | None = None


@dataclass(frozen=True)
class Resources:
    """What one binary asks of the GPU. Instructions are counted in its text, not as they run."""

    binary: str  # equal for equal machine code, whatever its line info and paths
    code: str = ""  # equal for equal Python source and argument types
    settings: str = ""  # the constants and options: `BLOCK=64, num_warps=4, num_stages=3`
    warps: int = 0  # in a block
    registers: int = 0  # of a thread
    spilled: int = 0  # bytes of a thread's stack, less what the code itself declares
    shared: int = 0  # bytes of a block
    blocks: int = 0  # that fit on a multiprocessor at once; 0 when it cannot launch
    occupancy: int = 0  # per cent of a multiprocessor's warps
    instructions: int = 0
    loops: int = 0
    loop_instructions: int = 0
    tensor_core: int = 0
    tensor_core_kind: str = ""  # the newest that it uses: `mma`, `wgmma` or `tcgen05`
    async_copies: int = 0  # from global to shared memory
    loads: int = 0  # from global memory to registers
    stores: int = 0
    load_bits: int = 0  # three quarters of the bytes move at least this wide, async ones too
    store_bits: int = 0
    shared_accesses: int = 0
    shuffles: int = 0
    barriers: int = 0


class Pace(Word):
    SLOWER = "slower"
    FASTER = "faster"
    SAME = "same"
    UNSURE = "unsure"


@dataclass(frozen=True)
class Timing:
    """Head against base, paired on one GPU."""

    pace: Pace
    ratio: float  # head's time over base's
    low: float  # the interval round the ratio, corrected for the number of kernels
    high: float
    base_us: float
    head_us: float
    control: float  # a copy of base over base, which should be 1
    rounds: int
    seconds: float  # for which the GPU was held
    clock_mhz: tuple[int, ...] = ()  # the lowest and highest SM clock seen
    throttled: tuple[str, ...] = ()  # the driver's reasons for holding the clock down
    other_processes: int = 0  # on this GPU meanwhile


class Owner(Word):
    PR = "pr"
    COMPILER = "compiler"
    BOTH = "both"
    AUTOTUNER = "autotuner"  # it chose another of the same configs
    UNKNOWN = "unknown"


class Edit(Word):
    """How head's compiler differs in a pass."""

    CHANGED = "changed"
    DROPPED = "dropped"
    ADDED = "added"


@dataclass(frozen=True)
class Attribution:
    """Whose change a loss is."""

    owner: Owner
    culprit: Culprit | None = None
    edit: Edit | None = None
    ir_diff: str | None = None  # the culprit's output on base against that on head, capped
    reason: str | None = None  # why no more is known


class Untimed(Word):
    IDENTICAL = "identical"  # the same binary and the same launch
    WRONG = "wrong"  # a side's launch is faulty, or its test failed
    NO_GPU = "no-gpu"
    NOT_SAVED = "not-saved"
    OUT_OF_TIME = "out-of-time"
    FAILED = "failed"
    NOISY = "noisy"  # a call's times varied too much to rule a slowdown out


class Ask(Word):
    """Why a change in a call's time may be its test's doing."""

    OTHER = "other"  # the test was edited, and passes other arguments
    ONLY_TESTS = "only-tests"  # nothing else was changed


@dataclass(frozen=True)
class Environment:
    side: str  # "base", "head", `PAIRING`, `TIMING` or `TRACING`
    commit: str | None
    python: str
    compiler: str
    compiler_version: str | None  # None when it is not installed
    device: str  # "cpu" or "cuda"
    arch: str
    runner_version: str
    gpu: str | None = None
    driver: str | None = None
    packages: dict[str, str] = field(default_factory=dict)
    # Limits of this run that a reader must know, such as a compiler release that is not known.
    notes: tuple[str, ...] = ()
    tool: str | None = None  # the format of results that another tool wrote
    measured: str | None = None  # when, in ISO 8601, if that tool says
    compilers: tuple[Compiler, ...] = ()  # those that the suite used, with `compiler` first
    version: int = FORMAT_VERSION

    def compiler_named(self, name: str | None = None) -> Compiler:
        name = name or self.compiler
        version = self.compiler_version if name == self.compiler else self.packages.get(name)
        used = (compiler for compiler in self.compilers if compiler.name == name)
        return next(used, Compiler(name, name.capitalize(), version))


@dataclass(frozen=True)
class Failure:
    """One way in which a test failed when it was run again."""

    message: str  # of the first such run
    site: Site | None
    count: int


@dataclass(frozen=True)
class Test:
    id: str  # the pytest node id; a file's own id when it could not be collected
    outcome: Outcome
    message: str = ""  # one line: the exception, or why it was skipped or not judged
    log: str | None = None  # the traceback, capped
    location: Location | None = None  # where it failed
    seconds: float = 0.0
    # The passes that could not be cleared of its failure, which may as well be its own. Or the
    # stage of `torch.compile` that brings it.
    culprit: Culprit | None = None
    site: Site | None = None  # of its failure
    body: str | None = None  # equal for equal code, whatever the test's name and file
    # The rest is set in a retry. Of further runs with other seeds, how many passed, and how each
    # of the others failed.
    passes: int = 0
    failures: tuple[Failure, ...] = ()
    in_order: bool = False  # it passes alone, and failed again after the tests before it
    needs: tuple[str, ...] = ()  # those of them that it takes, if they were found
    # A digest of each parameter's value. An id such as `[dtype0]` names only a place in a list.
    values: tuple[str, ...] = ()

    __test__ = False  # not for pytest to collect


@dataclass(frozen=True)
class Launch:
    """Matches across sides by `(test, kernel, ordinal)`, if `shapes` agree."""

    test: str
    kernel: str  # qualified: `module.function`
    ordinal: int  # counts this kernel's launches in this test; an autotuned call counts once
    verdict: Verdict
    grid: tuple[int, ...] = ()
    shapes: tuple[str, ...] = ()  # one per tensor argument, such as `x: float32[4, 100]`
    location: Location | None = None  # the kernel's definition
    # Why it was not judged. A launch with a problem may carry one too: the rest was not judged.
    reason: str | None = None
    unsupported: tuple[str, ...] = ()  # names of the ops that the executor does not know
    sampled: bool = False  # only some program instances were executed
    repeat: bool = False  # took the verdict of an identical earlier launch
    configs: tuple[str, ...] = ()  # the autotune config launched, then the others validated
    configs_left_out: tuple[str, ...] = ()  # not judged
    configs_reason: str | None = None  # why the first config that was not judged in full was not
    configs_source_only: tuple[str, ...] = ()  # run with the fault checks, and not compiled
    configs_unfit: tuple[str, ...] = ()  # they cannot launch on this GPU
    problems: tuple[Problem, ...] = ()
    seconds: float = 0.0
    resources: Resources | None = None  # of the config that was launched
    inputs: str | None = None  # equal for equal grid, scalars, layouts and integer tensors
    stages: tuple[Stage, ...] = ()  # where the launch is a compile
    body: str | None = None  # equal for equal code of the function at `location`, names aside
    surveyed: bool = False  # though sampled, no instance leaves its tensors or races
    depth: Depth | None = None
    ptx_instances: int = 0  # whose PTX was executed
    ptx_reason: str | None = None  # why none was
    reused: bool = False  # took base's verdict on an identical launch
    generator: str | None = None  # that wrote the kernel; `location` is then the user's line
    origin: str | None = None  # as `body`, of the user's function that it was generated for
    builds: tuple[Build, ...] = ()  # those that no earlier launch has told of

    @property
    def configs_offered(self) -> tuple[str, ...]:
        return *self.configs, *self.configs_source_only, *self.configs_unfit, *self.configs_left_out


def config_id(kernel: str, config: str) -> str:
    """How a command line names an autotune config."""
    return hashlib.sha256(f"{kernel}\0{config}".encode(errors="replace")).hexdigest()[:8]


@dataclass(frozen=True)
class Definition:
    """A kernel in the code, or a function that compiles one."""

    name: str
    body: str  # as in its launches
    parameters: str = ""  # a digest of their names


@dataclass(frozen=True)
class Source:
    """What one file of the checkout defines, whether or not any of it ran."""

    path: str
    tests: tuple[str, ...] = ()  # as in their ids, such as `TestAdd` and `TestAdd::test_one`
    kernels: tuple[Definition, ...] = ()


@dataclass(frozen=True)
class Use:
    """A file of tests ran code of a file of the checkout, or launched a kernel that holds some."""

    ANY = "*"

    by: str  # as in its tests' ids, or `ANY` for code that ran outside a test
    path: str  # from the top of the checkout, or `ANY` if that could not be traced
    line: int = 0  # by `ANY`: where the function starts. 0 is the whole file.


@dataclass(frozen=True)
class Pair:
    """A launch of head held against its match on base, or timed alone when there is no base."""

    test: str
    kernel: str
    ordinal: int
    timing: Timing | None = None
    alone_us: float | None = None
    untimed: Untimed | None = None  # why not, if timing was asked for
    detail: str | None = None  # of `untimed`
    resources_cause: Attribution | None = None
    time_cause: Attribution | None = None


@dataclass(frozen=True)
class Part:
    """A call's launches of one kernel, or those of one op of torch's. Times are of them all."""

    name: str
    own: bool = False  # the project's kernel
    backward: bool = False
    formerly: str | None = None  # base's kernel, if this one took its place
    base_count: float = 0.0
    head_count: float = 0.0
    base_us: float = 0.0
    head_us: float = 0.0


@dataclass(frozen=True)
class Timed:
    """A call of head held against its match on base, or timed alone when there is none."""

    test: str
    function: str = ""  # empty for a test whose calls were never seen
    module: str = ""
    formerly: tuple[str, ...] = ()  # base's functions, if they are others
    location: Location | None = None
    body: str | None = None  # equal for equal code of the function, names aside
    shapes: tuple[str, ...] = ()  # of its tensors, the largest first
    ordinal: int = 0  # counts the function's distinct calls in the test
    benched: bool = False  # it is what the test hands to `do_bench`
    timing: Timing | None = None
    alone_us: float | None = None
    on_base: bool = False  # the test passed there too
    ask: Ask | None = None
    untimed: Untimed | None = None
    side: str | None = None  # on which it could not be timed, if on one alone
    detail: str | None = None  # of `untimed`
    parts: tuple[Part, ...] = ()  # those that changed most come first


@dataclass(frozen=True)
class Trace:
    """One side's run under a tracing tool."""

    side: str
    tool: str
    summary: dict[str, Any] | None = None  # what `traces.Summary.to_json` gives
    error: str | None = None  # why there is none
    log: str | None = None  # the tool's last lines
    page: str | None = None  # artifact names: the timelines of every side, on head's record
    perfetto: str | None = None


class Better(Word):
    LOWER = "lower"
    HIGHER = "higher"


@dataclass(frozen=True)
class Measurement:
    """One number of a benchmark. Rows of one name, GPU, method and quantity form a series."""

    series: str  # the row's name
    value: float | None  # None when the tool gave no finite number
    unit: str = ""
    better: Better | None = None  # None when the file does not say
    group: str = ""  # the kernel or benchmark; its rows fold into one finding
    spread: float | None = None  # of the tool's own samples, as a share of the value
    gpu: str | None = None
    method: str = ""  # how it was timed
    exact: bool = False  # a count, such as bytes of memory, rather than a timing
    note: str | None = None  # why there is no value
    round: int = 0  # from 1 in a job that runs base and head in turns
    failed: bool = False  # `note` is an error, rather than the reason for a skip


@dataclass(frozen=True)
class End:
    """Closes a section. Without it the file was cut off."""

    tests: int
    launches: int
    # Why the side could not be run to its end: a failed install, the time limit, bad arguments.
    error: str | None = None
    log: str | None = None
    seconds: float = 0.0
    pairs: int = 0
    traces: int = 0
    measurements: int = 0
    sources: int = 0
    timed: int = 0
    uses: int = 0


Record = Environment | Test | Launch | Pair | Timed | Trace | Measurement | Source | Use | End
RECORD_TYPES: dict[str, type[Record]] = {
    "environment": Environment,
    "test": Test,
    "launch": Launch,
    "pair": Pair,
    "timed": Timed,
    "trace": Trace,
    "measurement": Measurement,
    "source": Source,
    "use": Use,
    "end": End,
}


def to_line(record: Record) -> str:
    """One line of `results.jsonl`, with its line ending."""
    fields = {"type": type(record).__name__.lower(), **dataclasses.asdict(record)}
    return json.dumps(fields, separators=(",", ":"), allow_nan=False) + "\n"
