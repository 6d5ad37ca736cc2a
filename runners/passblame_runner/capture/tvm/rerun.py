"""TVM's part in running a failed test again: what to leave out, and who threw."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from passblame_runner.blame.by_test.trial import Ending, Setup
from passblame_runner.capture.front import Context
from passblame_runner.capture.tvm.calls import Calls
from passblame_runner.capture.tvm.compiles import Compiles
from passblame_runner.capture.tvm.hooks import TvmHooks
from passblame_runner.compilers.observed import Compile, History
from passblame_runner.records import Launch, Problem

# What a virtual machine says of its entry's arguments, and a function called directly of its own.
BAD_ARGUMENTS = re.compile(r"loc=param\[|Invoking function")
BAD_DIRECT_ARGUMENTS = re.compile(r"Mismatch|Misaligned|Expected \d+ arg|when calling")


class _TrialHooks(TvmHooks):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.calls = Calls()

    def install(self) -> None:
        super().install()
        if observer := self.observer:
            self.calls.install(self.watch, lambda: observer.session)

    def begin_test(self) -> None:
        """What was compiled while the test's file was imported stays in the history."""


class TvmRerun:
    libraries: tuple[str, ...] = ("tvm", "tvm_ffi")

    def __init__(self, context: Context) -> None:
        self.hooks = _TrialHooks(context)
        self._compiles = Compiles(context.settings.arch, context.recorder, lambda _: None)

    def prepare(self, setup: Setup, folder: Path, send: Callable[..., None]) -> None:
        watch, calls = self.hooks.watch, self.hooks.calls
        watch.history = History(forward=send)
        watch.omit, watch.show = setup.omit, setup.show
        watch.digests, watch.examine = setup.digests, setup.examine
        calls.folder, calls.send = folder, send
        calls.fill_fresh_memory(setup.fill)
        if setup.omit:  # symbolising a traceback costs more than a trial
            os.environ["TVM_TRACEBACK_LIMIT"] = "0"

    def ending(self, causes: Sequence[BaseException]) -> tuple[Ending, int | None] | None:
        for place, thrown in enumerate(self.hooks.watch.thrown):
            if thrown in causes:
                return Ending.COMPILE, place
        for thrown, kind in self.hooks.calls.thrown:
            if thrown in causes:
                pattern = BAD_ARGUMENTS if kind.startswith("relax") else BAD_DIRECT_ARGUMENTS
                return Ending.UNRELATED if pattern.search(str(thrown)) else Ending.RUN, None
        return None

    def launches(
        self,
        test: str,
        compiles: Sequence[Compile],
        reason: str | None,
        blamed: Mapping[int, Problem],
    ) -> list[Launch]:
        return self._compiles.launches(test, compiles, reason, blamed)
