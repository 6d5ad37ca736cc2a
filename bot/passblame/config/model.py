"""A repository's `.github/passblame.yml`, once read.

`docs/reference/config.md` describes each key.
"""

from dataclasses import dataclass, field, replace

from passblame.spec import Cell, Recipe
from passblame_runner.records import Kind, Word

CONFIG_PATH = ".github/passblame.yml"


class EngineName(Word):
    LOCAL = "local"
    ACTIONS = "actions"


@dataclass(frozen=True)
class Workflow:
    """The job workflow that the `actions` engine dispatches."""

    repository: str | None = None  # `owner/name`; None is the tested repository
    file: str = "passblame-job.yml"
    ref: str | None = None  # None is that repository's default branch


@dataclass(frozen=True)
class MatrixCell:
    cell: Cell = field(default_factory=Cell)
    # The config's own, with this cell's `python` and `packages` applied.
    recipe: Recipe = field(default_factory=Recipe)

    @property
    def name(self) -> str:
        return self.cell.name


@dataclass(frozen=True)
class ScheduledCell:
    setup: MatrixCell
    row: str  # its place in a grid: the machine, and the compiler. Shards share theirs.
    column: str = ""
    latest: str | None = None  # the package whose newest release goes ahead of the recipe's
    shard: tuple[int, int] | None = None  # which, from 1, and of how many

    @property
    def name(self) -> str:
        return self.setup.name


@dataclass(frozen=True)
class Schedule:
    """What it does not set itself is filled in from the rest of the config."""

    name: str
    cron: str
    timezone: str
    branch: str | None  # None is the default branch
    cells: tuple[ScheduledCell, ...]
    tests: tuple[str, ...]
    timeout_minutes: int
    profile: bool
    bisect: bool


@dataclass(frozen=True)
class Triggers:
    paths: tuple[str, ...] = ()  # none means any path
    ignore_paths: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # one of them is needed; none means that no label is
    ignore_labels: tuple[str, ...] = ()
    drafts: bool = False


@dataclass(frozen=True)
class Known:
    """A finding that is reported but blocks nothing."""

    id: str
    reason: str


@dataclass(frozen=True)
class Config:
    tests: tuple[str, ...] = ()  # pytest's arguments
    recipe: Recipe = field(default_factory=Recipe)
    timeout_minutes: int = 60
    engine: EngineName = EngineName.LOCAL
    workflow: Workflow = Workflow()
    matrix: tuple[MatrixCell, ...] = (MatrixCell(),)  # never empty
    block: frozenset[Kind] = frozenset(Kind)
    triggers: Triggers = Triggers()
    known: tuple[Known, ...] = ()
    reduce: bool = True
    profile: bool = False
    trace: str | None = None  # the tool
    templates: str | None = None  # a folder of the repository
    schedules: tuple[Schedule, ...] = ()
    baselines_on_push: bool = False
    reuse: bool = True
    select: bool = False
    shards: int = 1  # of each side of a pull request

    @property
    def requirement_files(self) -> set[str | None]:
        """A new pin in one can change every kernel, whichever folders are watched."""
        return {cell.recipe.requirements for cell in self.matrix}

    def schedule(self, name: str) -> Schedule | None:
        return next((each for each in self.schedules if each.name.lower() == name.lower()), None)

    def during(self, schedule: Schedule) -> "Config":
        """The config that a schedule's runs go by."""
        return replace(
            self,
            tests=schedule.tests,
            timeout_minutes=schedule.timeout_minutes,
            profile=schedule.profile,
            matrix=tuple(cell.setup for cell in schedule.cells),
        )

    @property
    def known_reasons(self) -> dict[str, str]:
        return {known.id: known.reason for known in self.known}


@dataclass(frozen=True)
class Mistake:
    line: int
    message: str  # plain text, which may quote the file

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


class ConfigError(ValueError):
    """Every mistake found in a config, in the order of its lines."""

    def __init__(self, *mistakes: Mistake) -> None:
        self.mistakes = tuple(sorted(dict.fromkeys(mistakes), key=lambda mistake: mistake.line))
        super().__init__("\n".join(f"{CONFIG_PATH}, {mistake}" for mistake in self.mistakes))
