"""Acts on a package when the suite imports it, after the suite has set its paths and variables."""

import contextlib
import gc
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from passblame_runner.collector import collector_paused


def when_imported(
    name: str, after: Callable[[], None], before: Callable[[], object] = lambda: None
) -> None:
    if name in sys.modules:
        before()
        after()
    else:
        sys.meta_path.insert(0, _Watcher(name, before, after))


@contextlib.contextmanager
def _no_collections() -> Iterator[None]:
    """Torch makes a million objects that never die, and each collection would walk them all."""
    with collector_paused():
        try:
            yield
        finally:
            gc.freeze()


class _Watcher(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, before: Callable[[], object], after: Callable[[], None]) -> None:
        self.name, self.before, self.after = name, before, after
        self._searching = False

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if fullname != self.name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._searching = False
        if spec and spec.loader and spec.origin:
            run = spec.loader.exec_module

            def run_and_tell(module: ModuleType) -> None:
                # pytest's loader, which rewrites assertions, is one object for many modules.
                ours = module.__name__ == self.name
                if ours:
                    self.before()
                large = ours and "." not in self.name
                with _no_collections() if large else contextlib.nullcontext():
                    run(module)
                if ours and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self.after()

            spec.loader.exec_module = run_and_tell  # type: ignore[method-assign]
        return spec
