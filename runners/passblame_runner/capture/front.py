"""What the runner asks of each compiler. A front imports its compiler only once the suite has."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

if TYPE_CHECKING:  # the supervisor reads the table too, and must start without numpy
    from passblame_runner.blame.by_test.trial import Ending, Setup
    from passblame_runner.compilers.observed import Compile
    from passblame_runner.compilers.stepped import Pipeline
    from passblame_runner.recording.journal import Journal
    from passblame_runner.recording.recorder import Recorder
    from passblame_runner.recording.selection import Haste
    from passblame_runner.recording.settings import Limits, Settings
    from passblame_runner.recording.side_effects import SideEffects
    from passblame_runner.records import Compiler, Launch, Outcome, Problem

Packages = Mapping[str, str]  # versions, by name


class Again(Enum):
    """How a failed test ended when it ran once more."""

    PASSED = "passed"
    SAME = "same"  # the same kind of exception, on the same line
    OTHERWISE = "otherwise"


@dataclass(frozen=True)
class Context:
    """What a worker lends to the hooks."""

    settings: Settings
    limits: Limits
    recorder: Recorder
    journal: Journal
    seed: Callable[[], None]  # seeds every generator anew, for the test that is running
    haste: Haste
    effects: SideEffects
    start_again: Callable[[], NoReturn]  # from the worker's first test, with less haste


class Hooks:
    """One front's part in one worker. It exists whether or not the suite imports the compiler."""

    def before_import(self) -> None:
        pass

    def install(self) -> None:
        """The suite has just imported the front's module."""

    def begin_test(self) -> None:
        pass

    def keep_promises(self) -> None:
        """Does the compiles that the test was let past, unless a check beside it does them."""

    def try_other_configs(self, failure: Callable[[], str | None], failed: bool) -> None:
        """The test has passed or `failed`. `failure` runs it again, and gives its message if it
        fails, an empty one if it passes, and else None.
        """

    def explain_failure(self, error: BaseException | None, again: Callable[[], Again]) -> None:
        """The test has failed. `again` runs it once more, on the same inputs."""

    def launches(self, test: str, outcome: Outcome) -> Iterable[Launch]:
        """The test has ended. They may be asked for only once their checks have, too."""
        return []


class Rerun(Protocol):
    """A front's part in running a failed test again with passes left out."""

    libraries: tuple[str, ...]  # the compiler's own top-level modules

    @property
    def hooks(self) -> Hooks:
        """These take the place of the front's usual ones."""

    def prepare(self, setup: Setup, folder: Path, send: Callable[..., None]) -> None:
        """Called in a trial's own process. Outputs go to `folder`, and events to `send`."""

    def ending(self, causes: Sequence[BaseException]) -> tuple[Ending, int | None] | None:
        """If the compiler or its code threw one of these: how, and which failed compile it was."""

    def launches(
        self,
        test: str,
        compiles: Sequence[Compile],
        reason: str | None,
        blamed: Mapping[int, Problem],
    ) -> list[Launch]: ...


@dataclass(frozen=True)
class Front:
    name: str  # as records and pipelines' descriptions spell it
    title: str  # as people do
    module: str  # whose import installs the hooks
    # From the version that the suite imported, if it told one. It imports nothing.
    describe: Callable[[str | None, Packages], Compiler]
    notes: Callable[[str | None, Packages], tuple[str, ...]]  # warnings about this version
    hooks: Callable[[Context], Hooks]
    # For a worker's process, from the run's scratch folder and its device.
    variables: Callable[[Path, str], Mapping[str, str]] = lambda scratch, device: {}
    # Why an error shows only that there is no GPU, if it does.
    needs_gpu: Callable[[BaseException | None], str | None] = lambda error: None
    # For a compiler whose passes can be stepped: the pipeline that `Pipeline.describe` described.
    resume: Callable[[dict[str, Any]], Pipeline] | None = None
    # For one whose passes can only be observed.
    rerun: Callable[[Context], Rerun] | None = None
