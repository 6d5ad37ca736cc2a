"""A job's spec: all that an engine is handed. It travels as versioned JSON and holds no secret."""

import dataclasses
import hashlib
import json
import re
from dataclasses import dataclass

from passblame_runner import __version__, decode
from passblame_runner.arguments import ALL_CONFIGS, VALIDATE
from passblame_runner.artifacts import EVIDENCE_SUFFIX
from passblame_runner.gpus import DEFAULT_ARCH, GPUS
from passblame_runner.node_ids import PLACES
from passblame_runner.records import Word

SPEC_VERSION = 1
MAX_SPEC_BYTES = 4 << 20
MAX_ROUNDS = 100
MAX_ID_CHARACTERS = 30_000  # a workflow's inputs may total 65,535
MAX_CONFIG_IDS = 1000
DEVICES = ("auto", "cpu", "cuda")
TRACE_TOOLS = ("iket", "proton", "torch")
SIDE_NAMES = ("base", "head")
FULL_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_EVIDENCE_NAME = re.compile("[0-9a-f]{64}" + re.escape(EVIDENCE_SUFFIX))


class SpecError(ValueError):
    """The text is not a job spec that this release can run."""


class JobKind(Word):
    VALIDATE = "validate"  # the whole suite
    RETRY = "retry"  # the affected tests again, before anything is blamed
    TRIALS = "trials"  # tests that a retry left in doubt, with many more seeds
    FOLLOW_UP = "pair"  # the affected tests with their launches saved, then the pairing step
    TRACE = "trace"  # only the timing of calls and the traced runs


class Phase(Word):
    """Of a run, in their order."""

    VALIDATE = "validate"
    REMEASURE = "remeasure"
    CONFIGS = "configs"
    RETRY = "retry"
    TRIALS = "trials"
    FOLLOW_UP = "pair"


@dataclass(frozen=True)
class Recipe:
    """How to make a side's environment, on top of the runner's own."""

    python: str | None = None
    packages: tuple[str, ...] = ()  # put ahead of the environment's own, as `--with` does
    requirements: str | None = None  # a file in the side's checkout that lists more of them
    install: str | None = None  # a shell command, run in the side's checkout
    command: str | None = None  # a shell command to run in place of pytest
    results: str | None = None  # the file, folder or glob that `command` writes


@dataclass(frozen=True)
class Side:
    name: str  # "base" or "head"
    commit: str | None  # None is the working folder as it is
    recipe: Recipe = Recipe()


@dataclass(frozen=True)
class Cell:
    """One point of the matrix."""

    name: str = "default"
    arch: str = DEFAULT_ARCH
    device: str = "auto"
    labels: tuple[str, ...] = ()  # of the self-hosted runner


@dataclass(frozen=True)
class Shard:
    """The tests whose ids' places lie from `start` up to `stop`."""

    start: int
    stop: int


@dataclass(frozen=True)
class EvidenceFile:
    """What base has shown, among the artifacts of one of its Actions runs."""

    run: int
    name: str


@dataclass(frozen=True)
class JobSpec:
    id: str
    kind: JobKind
    repository: str  # `owner/name`; empty in a terminal
    cell: Cell
    sides: tuple[Side, ...]  # one or two; `results.jsonl` gets a section for each, in this order
    pytest_args: tuple[str, ...] = ()
    only_tests: tuple[str, ...] = ()  # node ids; none means every test that `pytest_args` selects
    budget_seconds: int = 3600
    reduce: bool = False
    profile: bool = False  # whether to time the calls, and the launches in the pairing step
    every_call: bool = False  # time those of the tests beyond `only_tests` too, after theirs
    trace: str | None = None  # the tool to trace each side with, after all else
    rounds: int = 1  # how often the sides of a command run in turns, or with how many seeds a test
    shard: Shard | None = None
    reuse: bool = False  # base keeps what it shows, and head takes what it is given
    evidence: tuple[EvidenceFile, ...] = ()  # for the workflow to fetch
    select: bool = False  # base notes what its tests use, and head's `only_tests` come of that
    version: int = SPEC_VERSION


def to_json(spec: JobSpec) -> str:
    """One line of ASCII, the same for equal specs."""
    return _canonical(dataclasses.asdict(spec))


def from_json(text: str | bytes) -> JobSpec:
    """Read a spec, or raise `SpecError` with the field at fault. Unknown fields are refused."""
    if len(text) > MAX_SPEC_BYTES:
        raise SpecError(f"the job spec is larger than {MAX_SPEC_BYTES >> 20} MiB")
    try:
        data = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise SpecError(f"the job spec is not JSON: {error}") from None
    # Ahead of the fields, since another version may well have others.
    if isinstance(data, dict) and data.get("version") != SPEC_VERSION:
        raise SpecError(
            f"the job spec has version {data.get('version')!r:.20}, and passblame {__version__} "
            f"reads version {SPEC_VERSION}: use one release for the bot and its runners"
        )
    try:
        spec: JobSpec = decode.Decoder(strict=True, checks={str: _text}).check_for(JobSpec)(data)
    except decode.FieldError as error:
        error.path.insert(0, "spec")
        raise SpecError(str(error)) from None
    _check(spec)
    return spec


def selecting(spec: JobSpec, tests: tuple[str, ...]) -> JobSpec:
    """The ids come from the code under test. If a spec cannot hold them, it keeps its selection."""
    chosen = dataclasses.replace(spec, only_tests=tests)
    try:
        return from_json(to_json(chosen)) if len(ascii(tests)) <= MAX_ID_CHARACTERS else spec
    except SpecError:
        return spec


def after_the_first(spec: JobSpec) -> JobSpec:
    """A later job runs the tests of any shard, and shows everything anew."""
    return dataclasses.replace(spec, shard=None, reuse=False, select=False)


def validating(spec: JobSpec, configs: tuple[str, ...]) -> JobSpec:
    """With these autotune configs validated whole, by their ids, or all if they are too many."""
    if not configs:
        return spec
    asked = ",".join(configs) if len(configs) <= MAX_CONFIG_IDS else ALL_CONFIGS
    return dataclasses.replace(spec, pytest_args=(*spec.pytest_args, VALIDATE + asked))


def baseline_key(spec: JobSpec, side: Side) -> str:
    """A hash of all that decides a side's results. A whole run may stand in for one of equal key.

    The job's id, kind and budget, the reducer, and the names of the cell and side decide none.
    """
    deciding: dict[str, object] = {
        "repository": spec.repository.lower(),
        "commit": side.commit,
        "recipe": dataclasses.asdict(side.recipe),
        "arch": spec.cell.arch,
        "device": spec.cell.device,
        "labels": sorted(label.lower() for label in spec.cell.labels),
        "pytest_args": spec.pytest_args,
        "only_tests": sorted(spec.only_tests),
        "runner_version": __version__,
    }
    if spec.shard or spec.select:
        deciding |= {"shard": spec.shard and dataclasses.astuple(spec.shard), "select": spec.select}
    return hashlib.sha256(_canonical(deciding).encode()).hexdigest()


def _canonical(data: object) -> str:
    return json.dumps(data, sort_keys=True, separators=(",", ":"))


def _text(value: object) -> str:
    if re.search("[\0\ud800-\udfff]", text := decode.text(value)):
        raise decode.FieldError("holds a character that no command can be given")
    return text


def _require_one_of(choices: list[str], value: object, where: str) -> None:
    if value not in choices:
        raise SpecError(f"{where} is {value!r:.60}, not one of {', '.join(choices)}")


def _check(spec: JobSpec) -> None:
    _require_one_of(list(GPUS), spec.cell.arch, "spec.cell.arch")
    _require_one_of(list(DEVICES), spec.cell.device, "spec.cell.device")
    names = [side.name for side in spec.sides]
    if not names or len(set(names)) < len(names) or not set(names) <= set(SIDE_NAMES):
        raise SpecError("spec.sides must be base, head, or one of each")
    for side in spec.sides:
        if side.commit is not None and not FULL_COMMIT.fullmatch(side.commit):
            raise SpecError(f"the commit of {side.name} must be a full SHA in lower case")
    if spec.trace is not None or (spec.kind is JobKind.TRACE and not spec.profile):
        _require_one_of(list(TRACE_TOOLS), spec.trace, "spec.trace")
    if (spec.kind is JobKind.FOLLOW_UP or spec.profile) and "head" not in names:
        raise SpecError("a job of kind pair, or one that profiles, needs a head side")
    commands = {bool(getattr(s.recipe, key)) for s in spec.sides for key in ("command", "results")}
    if len(commands) > 1:
        raise SpecError("if one side has a command or results, every side needs both")
    if not 1 <= spec.rounds <= MAX_ROUNDS:
        raise SpecError(f"spec.rounds must be from 1 to {MAX_ROUNDS}")
    if spec.shard and not 0 <= spec.shard.start < spec.shard.stop <= PLACES:
        raise SpecError(f"spec.shard must be a range from 0 to {PLACES}")
    if not all(_EVIDENCE_NAME.fullmatch(each.name) for each in spec.evidence):
        raise SpecError("a name in spec.evidence is not an artifact's")
    if spec.budget_seconds < 1:
        raise SpecError("spec.budget_seconds must be at least 1")
    if any("\n" in test for test in spec.only_tests):
        raise SpecError("a node id in spec.only_tests holds a line break")
