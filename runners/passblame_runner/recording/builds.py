"""Tells of each compiled kernel once, with its modules for as long as there is room."""

import dataclasses
from collections.abc import Callable, Mapping

from passblame_runner.records import Build, Launch

# Of one worker's results. The second half is for the first build of each kernel.
MODULES_CHARACTERS = 2 << 20


class Builds:
    def __init__(self) -> None:
        self._told: set[str] = set()
        self._shown: set[str] = set()  # kernels
        self._spent = 0

    def added(self, launch: Launch, builds: Mapping[str, Callable[[], Build | None]]) -> Launch:
        fresh = [build() for key, build in builds.items() if key not in self._told]
        self._told.update(builds)
        fitted = tuple(self._fitted(launch.kernel, each) for each in fresh if each)
        return dataclasses.replace(launch, builds=fitted)

    def _fitted(self, kernel: str, build: Build) -> Build:
        size = len(build.modules or "")
        if self._spent + size > MODULES_CHARACTERS / (2 if kernel in self._shown else 1):
            return dataclasses.replace(build, modules=None)
        self._spent += size
        self._shown.add(kernel)
        return build
