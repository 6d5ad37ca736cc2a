"""One line of `passblame doctor`. Its words are the macro of that name in `doctor.txt.j2`."""

from dataclasses import dataclass
from enum import StrEnum

from passblame.templating.engine import template


class Level(StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "FAIL"
    SKIP = "skip"


@dataclass(frozen=True)
class Note:
    level: Level
    name: str
    values: tuple[object, ...]

    @property
    def lines(self) -> list[str]:
        """What was found; then, unless all is well, what to do."""
        macro = getattr(template("setup/doctor.txt.j2").module, self.name)
        return [line.strip() for line in macro(*self.values).strip().splitlines()]


def ok(name: str, *values: object) -> Note:
    return Note(Level.OK, name, values)


def warn(name: str, *values: object) -> Note:
    return Note(Level.WARN, name, values)


def fail(name: str, *values: object) -> Note:
    return Note(Level.FAIL, name, values)


def skip(name: str, *values: object) -> Note:
    return Note(Level.SKIP, name, values)
