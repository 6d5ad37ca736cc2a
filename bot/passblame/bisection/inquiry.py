"""A whole bisection: the commits first, then the releases that a moved pin passed over."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from passblame.bisection.search import Ending, Mark, search
from passblame.bisection.target import Seen, Sight
from passblame.environments import SetupError
from passblame.environments.companions import pins_for
from passblame.environments.releases import between
from passblame.spec import Recipe
from passblame_runner.records import Environment

_MARKS = {Sight.WRONG: Mark.BAD, Sight.RIGHT: Mark.GOOD, Sight.ABSENT: Mark.GOOD}


@dataclass(frozen=True)
class Point:
    """One state of the code and its environment. Points with equal fields share their probes."""

    commit: str | None  # None is the working folder
    recipe: Recipe
    release: tuple[str, str] | None = None  # a package and version, ahead of the recipe's own

    @property
    def pinned(self) -> Recipe:
        pins = pins_for(*self.release) if self.release else ()
        return replace(self.recipe, packages=(*pins, *self.recipe.packages))


@dataclass(frozen=True)
class Probe:
    point: Point
    turn: int
    seen: Seen
    environment: Environment | None = None

    @property
    def mark(self) -> Mark:
        return _MARKS.get(self.seen.sight, Mark.SKIP)


@dataclass(frozen=True)
class Stretch:
    """What one search left: from the last good point to the first bad one."""

    ending: Ending
    points: tuple[Point, ...]
    good: Probe | None  # None when the search ended before it came to that end
    bad: Probe


@dataclass(frozen=True)
class Answer:
    first: Stretch
    releases: Stretch | None = None  # when the culprit moved the compiler, and that is the cause
    note: str | None = None  # why the releases could not be listed
    probes: tuple[Probe, ...] = ()


def over_commits(commits: Sequence[str], before: Recipe, after: Recipe) -> list[Point]:
    """From the good commit to the bad. A change of recipe is a step of its own, the last."""
    points = [Point(commit, before) for commit in commits]
    return points if before == after else [*points, Point(commits[-1], after)]


def over_releases(at: Point, package: str, versions: Sequence[str]) -> list[Point]:
    return [replace(at, release=(package, version)) for version in versions]


@dataclass
class Inquiry:
    """`run` tests a point, and may raise to wait: see `search`."""

    run: Callable[[Point, int], Probe]
    list_releases: Callable[[str], list[str]]
    compiler: str | None = None  # its package, if the finding names one
    probes: dict[tuple[Point, int], Probe] = field(default_factory=dict)

    def answer(self, points: Sequence[Point]) -> Answer:
        first, releases, note = self._search(points), None, None
        if moved := self._moved(first):
            package, old, new = moved
            try:
                versions = between(self.list_releases(package), old, new)
            except SetupError as error:
                note = str(error)
            else:
                releases = self._search(over_releases(first.bad.point, package, versions))
        return Answer(first, releases, note, tuple(self.probes.values()))

    def _search(self, points: Sequence[Point]) -> Stretch:
        def probe(place: int, turn: int) -> Mark:
            key = (points[place], turn)
            if key not in self.probes:
                self.probes[key] = self.run(*key)
            return self.probes[key].mark

        found = search(len(points) - 1, probe)
        left = tuple(points[found.good : found.bad + 1])
        return Stretch(found.ending, left, self.probes.get((left[0], 1)), self.probes[left[-1], 1])

    def _moved(self, stretch: Stretch) -> tuple[str, str, str] | None:
        """The compiler's package and its two releases, if the culprit changed that."""
        before, after = stretch.good and stretch.good.environment, stretch.bad.environment
        if (
            stretch.ending is not Ending.FOUND
            or stretch.bad.point.release
            or not (before and after)
        ):
            return None
        package = self.compiler or after.compiler
        old, new = (
            side.packages.get(package) or side.compiler_named(package).version
            for side in (before, after)
        )
        if old and new and old != new and _released(old) and _released(new):
            return package, old, new
        return None


def _released(version: str) -> bool:
    """A build from source is on no index."""
    return re.fullmatch(r"\d+(\.\d+)*(\.post\d+)?", version) is not None
