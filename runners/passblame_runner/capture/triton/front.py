"""Triton's entry in the table of fronts."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from passblame_runner.capture.front import Again, Context, Front, Hooks
from passblame_runner.compilers.stepped import Pipeline
from passblame_runner.compilers.triton import release
from passblame_runner.recording.journal import IMPORTED, USED
from passblame_runner.records import Compiler, Launch, Outcome

if TYPE_CHECKING:
    from passblame_runner.capture.triton.autotune import Tuner
    from passblame_runner.capture.triton.failures import Failures
    from passblame_runner.capture.triton.promises import Promises

NAME, TITLE = "triton", "Triton"


@dataclass
class TritonHooks(Hooks):
    context: Context
    _tuner: "Tuner | None" = None
    _failures: "Failures | None" = None
    _promises: "Promises | None" = None

    def before_import(self) -> None:
        # Suites turn the interpreter on when they see no GPU, and it would compile nothing.
        os.environ.pop("TRITON_INTERPRET", None)

    def install(self) -> None:
        from passblame_runner.capture.triton.hooks import install

        self._tuner, self._failures, self._promises = install(self.context)
        self.context.journal.note(IMPORTED, NAME, None)

    def keep_promises(self) -> None:
        if self._promises:
            self._promises.prove()

    def try_other_configs(self, failure: Callable[[], str | None], failed: bool) -> None:
        if self._tuner:
            self._tuner.reruns.blame_configs(failure, failed)

    def explain_failure(self, error: BaseException | None, again: Callable[[], Again]) -> None:
        if self._failures:
            self._failures.explain(error, again)
        if self._tuner and not self.context.recorder.incomplete:
            self._tuner.reruns.blame_tuning(again)

    def launches(self, test: str, outcome: Outcome) -> Iterable[Launch]:
        if self._tuner:
            self._tuner.end_test()
        if self.context.recorder.launches:
            self.context.journal.note(USED, NAME)
        return self.context.recorder.records()


def _variables(scratch: Path, device: str) -> dict[str, str]:
    return {"TRITON_CACHE_DIR": str(scratch / "triton")}


def _resume(description: dict[str, Any]) -> Pipeline:
    from passblame_runner.compilers.triton.pipeline import TritonPipeline

    return TritonPipeline.resumed(description)


FRONT = Front(
    NAME,
    TITLE,
    module="triton",
    describe=lambda imported, packages: Compiler(NAME, TITLE, release.installed()),
    notes=lambda version, packages: release.notes(version),
    hooks=TritonHooks,
    variables=_variables,
    resume=_resume,
)
