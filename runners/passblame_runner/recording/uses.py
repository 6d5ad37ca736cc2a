"""Notes which files of the checkout each file of tests uses, for head to select its tests by."""

import functools
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from passblame_runner.compilers.torch_names import is_compiling
from passblame_runner.recording.journal import USES, Journal
from passblame_runner.recording.settings import Settings
from passblame_runner.records import Location, Use

_STARTS_A_PROCESS = {"os.fork", "os.system", "os.posix_spawn", "subprocess.Popen"}
_SPAWNS = "/multiprocessing/popen_"  # which tells no audit hook


class Uses:
    """Until it is started, it notes nothing."""

    def __init__(self) -> None:
        self._files: set[str] = set()  # of the running test, or of its open launch
        self._by_kernel: dict[str, set[str]] = {}  # a compile serves later tests too
        self._shared: set[tuple[str, int]] = set()  # functions that ran for any test
        self._sharing = 1  # how many of these it is in: no test, an import, a session's fixture
        self._launching = 0
        self._settings: Settings | None = None

    def start(self, settings: Settings, journal: Journal) -> None:
        self._settings, self._journal = settings, journal
        self._own = functools.cache(self._own_path)
        if sys.gettrace() is None:
            threading.settrace(self._called)
            sys.settrace(self._called)
        sys.addaudithook(self._audited)

    @property
    def is_started(self) -> bool:
        return self._settings is not None

    def begin_test(self) -> None:
        self._files, self._sharing = set(), self._sharing - 1

    def end_test(self, test: str) -> None:
        self._sharing += 1
        if self._settings:
            hidden = sys.gettrace() != self._called or any(_SPAWNS in f for f in (*self._files,))
            for path in (*self._files, *[Use.ANY] * hidden):
                self._note(test.partition("::")[0], path, 0)
            shared, self._shared = self._shared, set()
            for path, line in list(shared):
                self._note(Use.ANY, path, line)

    def add(self, files: Collection[str]) -> None:
        """Those of a kernel and its helpers, which Python never runs. None means unknown."""
        for path in files or [Use.ANY]:
            self._files.add(path)
            if self._sharing and self._settings:
                self._note(Use.ANY, path, 0)

    @contextmanager
    def shared(self) -> Iterator[None]:
        self._sharing += 1
        try:
            yield
        finally:
            self._sharing -= 1

    @contextmanager
    def kernel(self, name: str, location: Location | None) -> Iterator[None]:
        if self._settings is None or threading.current_thread() is not threading.main_thread():
            for files in (self._files, self._by_kernel.setdefault(name, set())):
                files.add(Use.ANY)
            yield
            return
        outer, self._files = self._files, self._by_kernel.setdefault(name, set())
        self._launching += 1
        try:
            yield
        finally:
            self._launching -= 1
            own, self._files = self._files, outer
            self.add({*own, location.path if location else Use.ANY})

    def _called(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if code.co_name == "<module>":
            self._sharing += 1
            self._files.add(code.co_filename)
            frame.f_trace_lines = False
            return self._importing
        if is_compiling(frame):  # Dynamo reads functions that then never run
            self._files.add(Use.ANY)
            if self._sharing:
                self._shared.add((Use.ANY, 0))
        elif not self._sharing:
            self._files.add(code.co_filename)
        # What has no name belongs to the statement or the function around it.
        elif code.co_flags & inspect.CO_OPTIMIZED and code.co_name[0] != "<":
            self._shared.add((code.co_filename, code.co_firstlineno))
        return None

    def _importing(self, frame: FrameType, event: str, _: Any) -> Any:
        self._sharing -= event == "return"
        return self._importing

    def _audited(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _STARTS_A_PROCESS and not self._launching:
            # Libraries ask programs about the machine as they are imported.
            if not self._sharing or self._own(_caller()):
                self.add([Use.ANY])
        elif event == "open" and not self._sharing and isinstance(arguments[0], str):
            self._files.add(os.path.abspath(arguments[0]))

    def _note(self, by: str, path: str, line: int) -> None:
        if (own := self._own(path)) is not None:
            self._journal.note(USES, by, own, str(line))

    def _own_path(self, path: str) -> str | None:
        settings = self._settings
        if not settings or path == Use.ANY:
            return path
        real = os.path.realpath(os.path.join(settings.root, path))
        return os.path.relpath(real, settings.top) if settings.owns(path) else None


def _caller() -> str:
    """The file of the innermost frame that is neither ours nor the standard library's."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in sys.stdlib_module_names:
            return frame.f_code.co_filename
    return ""
