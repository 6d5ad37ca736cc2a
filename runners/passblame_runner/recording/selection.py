"""Which tests one worker runs, and how. It travels in a file, since it may be long."""

import hashlib
import json
import re
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path

from passblame_runner.node_ids import holders_of, parents_of

_GROUP = re.compile(r"@[^\]:/]*$")  # an older xdist's `loadgroup` adds it to a test's id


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

    def write(self, path: str) -> None:
        told = {each.name: getattr(self, each.name) for each in fields(self)}
        Path(path).write_text(json.dumps(told, default=vars), encoding="utf-8")

    @classmethod
    def read(cls, path: str) -> "Selection":
        told = json.loads(Path(path).read_bytes())
        return cls(**told | {"seeds": told["seeds"] and Seeds(**told["seeds"])})

    def id_of(self, node: str) -> str:
        """The id under which the test was first recorded, which may have been under xdist."""
        return self._grouped.get(node, node)

    def wants(self, test: str, shard: tuple[int, int]) -> bool:
        if test in self._done:
            return False
        if self.only:
            return not self._only.isdisjoint([test, *holders_of(test)])
        # By its id alone, so that a test stays in its shard as others come and go.
        digest = hashlib.sha256(test.encode(errors="replace")).hexdigest()
        return int(digest, 16) % shard[1] == shard[0] - 1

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
