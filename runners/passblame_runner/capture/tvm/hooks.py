"""Watches TVM's compiles in a worker, test by test."""

import sys
from typing import TYPE_CHECKING

from passblame_runner.capture.front import Context, Hooks
from passblame_runner.compilers.observed import History
from passblame_runner.compilers.tvm.watch import Watch
from passblame_runner.recording.journal import HOLD, IMPORTED, LIMIT, USED
from passblame_runner.records import Launch, Outcome
from passblame_runner.tvm_releases import TVM

if TYPE_CHECKING:
    from passblame_runner.compilers.tvm.instrument import Observer

WHY_NOT_JUDGED = {
    Outcome.FAILED: "its test failed",
    Outcome.SKIPPED: "its test was skipped, or expected to fail",
    Outcome.NOT_JUDGED: "its test was not judged",
}


class TvmHooks(Hooks):
    def __init__(self, context: Context) -> None:
        self._context, self._note = context, context.journal.note
        self.watch = Watch(context.limits.pass_seconds, self._note_compile)
        self.observer: Observer | None = None

    def before_import(self) -> None:
        self._note(IMPORTED, TVM, None)

    def install(self) -> None:
        import numpy.random  # noqa: F401  (loaded now, so that it is seeded)

        version = getattr(sys.modules["tvm"], "__version__", None)
        self._note(IMPORTED, TVM, version)
        try:
            from passblame_runner.compilers.tvm.hooks import install

            self.observer = install(self.watch)
        except (ImportError, AttributeError, KeyError) as error:
            self._note(LIMIT, f"The passes of TVM {version} were not watched: {error!r}.")
        self._context.seed()

    def begin_test(self) -> None:
        if self.observer:
            self.watch.history = History()

    def launches(self, test: str, outcome: Outcome) -> list[Launch]:
        if not self.watch.history.compiles:
            return []
        from passblame_runner.capture.tvm.compiles import Compiles

        arch, recorder = self._context.settings.arch, self._context.recorder
        compiles = Compiles(arch, recorder, lambda note: self._note(LIMIT, note))
        self.watch.thrown.clear()
        return compiles.launches(test, self.watch.history.compiles, WHY_NOT_JUDGED.get(outcome))

    def _note_compile(self) -> None:
        self._note(USED, TVM)
        self._note(HOLD)
