"""Notices when a suite is about to do what it could not safely do a second time."""

import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import Any

from passblame_runner.recording.settings import Settings

# For each event, where its arguments have the path that changes, and the folder that it is in.
_CHANGES = {
    "os.mkdir": (0, 2),
    "os.remove": (0, 1),
    "os.rmdir": (0, 1),
    "os.rename": (1, 3),
    "os.link": (1, 3),
    "os.symlink": (1, 2),
    "os.chmod": (0, 2),
    "shutil.rmtree": (0, 1),
}
_CONNECTS = {"socket.connect", "sqlite3.connect"}
_PROGRAMS = {"subprocess.Popen", "os.system", "os.posix_spawn"}
_WATCHED = frozenset({"open", *_CHANGES, *_CONNECTS, *_PROGRAMS})
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_MADE_ANEW = ("tmp", "pytest-of-", "passblame-")  # in the folder for temporary files


class SideEffects:
    def __init__(self) -> None:
        self.seen = False
        self.in_test = False  # libraries ask programs about the machine as they are imported

    def watch(self, settings: Settings, before_the_first: Callable[[], None]) -> None:
        process, temporary = os.getpid(), os.path.join(tempfile.gettempdir(), "")
        ours = ("/dev/", settings.cache, settings.out, os.path.dirname(settings.journals))
        bytecode = sys.pycache_prefix or "/__pycache__"
        fresh = tuple(temporary + start for start in _MADE_ANEW)

        def lasts(given: Any) -> bool:
            if isinstance(given, int):
                return False
            path = os.path.abspath(os.fsdecode(given))
            if path.startswith(ours) or bytecode in path or path + os.sep == temporary:
                return False
            return path.startswith(os.path.join(settings.top, "")) or not path.startswith(fresh)

        def by_the_suite() -> bool:
            files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
            return self.in_test or any(map(settings.owns, files))

        def counts(event: str, arguments: tuple[Any, ...]) -> bool:
            if event == "open":
                return bool(arguments[2] & _WRITES) and lasts(arguments[0])
            if event in _CHANGES:
                path, folder = (arguments[at] for at in _CHANGES[event])
                if folder not in (None, -1) or not lasts(path):
                    return False
                # pytest's plugins make their folders as they start, and find them the next time.
                return event != "os.mkdir" or (not os.path.isdir(path) and by_the_suite())
            return event in _CONNECTS or (self.in_test and "--version" not in str(arguments[:2]))

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event not in _WATCHED or self.seen:
                return
            if os.getpid() == process and counts(event, arguments):
                self.seen = True
                before_the_first()

        sys.addaudithook(audit)
