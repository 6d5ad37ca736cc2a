"""What a format's reader yields, and the checks that all of them share."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import median
from typing import Any, NamedTuple, TypeVar

from passblame.results.model import ResultsError
from passblame.results.units import unit_of
from passblame_runner.records import Launch, Measurement, Test

MAX_NAME = 400  # a longer part of a name is cut, and ends in a hash of the whole

T = TypeVar("T")


@dataclass(frozen=True)
class Origin:
    """What a file says of its run."""

    measured: datetime | None = None
    commit: str | None = None
    damage: str | None = None
    # Every row with its time, from a file that later runs were appended to.
    log: Sequence[tuple[datetime | None, Measurement]] = ()


class Detailed(NamedTuple):
    """A row, and settings that may be what it measures, or just where or when it ran."""

    row: Measurement
    details: Mapping[str, str]


Rows = Iterator[Test | Launch | Measurement | Detailed | Origin]

_NAMES = {str: "text", list: "a list", dict: "an object", int: "a whole number"}


def field(holder: Any, name: str, kind: type[T], where: str, *, needed: bool = False) -> T:
    """A field of a JSON object. One that is absent or null reads as empty, unless it is needed."""
    if type(holder) is not dict:
        raise ResultsError(f"{where} must be an object")
    value = holder.get(name)
    if type(value) is str:
        value = (value if value.isascii() else value.replace("\xa0", " ")).strip()
    if type(value) is kind:
        return value
    if value is None:
        if needed:
            raise ResultsError(f"{where}: `{name}` is missing")
        return kind()
    if kind is int and (found := number(value, f"{where}: `{name}`")) and found.is_integer():
        value = int(found)
    elif kind is int and value in (0, "0"):
        value = 0
    elif kind is str and type(value) in (int, float):
        value = str(value)
    if not isinstance(value, kind):
        raise ResultsError(f"{where}: `{name}` must be {_NAMES[kind]}")
    return value


def number(value: Any, where: str) -> float | None:
    """None for null, NaN and infinity. Some tools write their numbers as text."""
    if value is None or value == "":
        return None
    try:
        if type(value) is bool:
            raise TypeError
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ResultsError(f"{where} is not a number: {value!r:.40}") from None
    return found if math.isfinite(found) else None


def moment(text: Any) -> datetime | None:
    """A time only orders runs, so one that cannot be read is no error. With no zone it is UTC."""
    try:
        found = datetime.fromisoformat(text.strip())
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (AttributeError, ValueError, OverflowError):
        return None


def short(name: str) -> str:
    if len(name) <= MAX_NAME:
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{name[: MAX_NAME - 9]}…{digest}"


def middle(samples: Sequence[float | None]) -> tuple[float | None, float | None]:
    """The median, and the median distance from it, if most of the samples are numbers."""
    values = [each for each in samples if each is not None]
    if 2 * len(values) <= len(samples):
        return None, None
    centre = median(values)
    return centre, median(abs(each - centre) for each in values)


def measured(
    name: str,
    group: str,
    value: float | None,
    unit: str,
    *,
    scatter: float | None = None,  # in the value's unit
    gpu: str = "",
    method: str = "",
    note: str = "",
    failed: bool = False,
) -> Measurement:
    known = unit_of(unit)
    if value is not None and not math.isfinite(value):
        value = None
    spread = abs(scatter / value) if scatter and value else math.inf
    return record(
        Measurement,
        series=name,
        value=value,
        unit=unit,
        better=known.better,
        group=group,
        spread=spread if spread < math.inf else None,
        gpu=gpu or None,
        method=method,
        exact=known.exact,
        note=note[:200] or None,
        failed=failed,
    )


def record(kind: type[T], **fields: Any) -> T:
    """As `kind(**fields)`, in a third of the time. Fields left out read the class's default."""
    made = object.__new__(kind)
    object.__setattr__(made, "__dict__", fields)
    return made
