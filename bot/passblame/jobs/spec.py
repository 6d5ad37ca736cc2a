"""A job's spec: all that an engine is handed. It travels as versioned JSON and holds no secret."""

from dataclasses import dataclass

from passblame_runner.gpus import DEFAULT_ARCH
from passblame_runner.records import Word

SPEC_VERSION = 1


class JobKind(Word):
    VALIDATE = "validate"  # the whole suite
    RETRY = "retry"  # the affected tests again, before anything is blamed


@dataclass(frozen=True)
class Recipe:
    """How to make a side's environment, on top of the runner's own."""

    python: str | None = None
    packages: tuple[str, ...] = ()  # put ahead of the environment's own, as `--with` does
    requirements: str | None = None  # a file in the side's checkout that lists more of them
    install: str | None = None  # a shell command, run in the side's checkout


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
    version: int = SPEC_VERSION
