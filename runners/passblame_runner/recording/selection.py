"""Which tests one worker runs, and how. It travels in a file, since it may be long."""

import json
import re
from dataclasses import dataclass, field, fields
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from passblame_runner.node_ids import PLACES, holders_of, number_of, parents_of

_GROUP = re.compile(r"@[^\]:/]*$")  # an older xdist's `loadgroup` adds it to a test's id


class Haste(IntEnum):
    """How far a worker with no GPU may run ahead of its checks. Each has what the last has."""

    NONE = 0
    BESIDE = 1  # checks run beside the tests, and what base has compiled waits until it is needed
    GUESS = 2  # a new kernel is taken to compile and fit, until its check shows otherwise


@dataclass(frozen=True)
class Seeds:
    """Further runs of each test, in place of its usual one. Times are `time.monotonic`'s."""

    count: int
    at_least: int  # these are run even after `until`
    until: float
    limit: float  # when the worker is ended
    costs: dict[str, float]  # the seconds of each test's first run
    first: int = 1  # the usual seed is number 0


@dataclass(frozen=True)
class Selection:
    only: list[str] = field(default_factory=list)  # ids of tests, classes, files or folders
    imports: list[str] = field(default_factory=list)  # files to collect beside those of `only`
    up_to: list[str] = field(default_factory=list)  # no test runs after the last of these
    done: list[str] = field(default_factory=list)  # by earlier workers
    died: list[str] = field(default_factory=list)
    # Only the tests' outcomes are wanted: one process runs them, and records no launch.
    outcomes_only: bool = False
    seeds: Seeds | None = None
    shard: tuple[int, int] = (0, PLACES)  # the places of its tests, from the first up to the second
    haste: Haste = Haste.NONE

    def write(self, path: str) -> None:
        told = {each.name: getattr(self, each.name) for each in fields(self)}
        Path(path).write_text(json.dumps(told, default=vars), encoding="utf-8")

    @classmethod
    def read(cls, path: str) -> "Selection":
        told = json.loads(Path(path).read_bytes())
        told |= {"seeds": told["seeds"] and Seeds(**told["seeds"]), "haste": Haste(told["haste"])}
        return cls(**told)

    def id_of(self, node: str) -> str:
        """The id under which the test was first recorded, which may have been under xdist."""
        return self._grouped.get(node, node)

    def wants(self, test: str, shard: tuple[int, int]) -> bool:
        if test in self._done or not self.shard[0] <= number_of(test) % PLACES < self.shard[1]:
            return False
        if self.only:
            return not self._only.isdisjoint([test, *holders_of(test)])
        return number_of(test) % shard[1] == shard[0] - 1

    def wants_file(self, file: str) -> bool:
        return not self.only or not self._files.isdisjoint([file, *holders_of(file)])

    @cached_property
    def _only(self) -> set[str]:
        """A subtest runs only with its test."""
        return {each for test in self.only for each in (test, *parents_of(test))}

    @cached_property
    def _done(self) -> set[str]:
        return set(self.done)

    @cached_property
    def _files(self) -> set[str]:
        return {test.partition("::")[0] for test in (*self.only, *self.imports)}

    @cached_property
    def _grouped(self) -> dict[str, str]:
        named = (*self.only, *self.up_to) if self.outcomes_only else ()
        return {_GROUP.sub("", test): test for test in named if "::" in test}
