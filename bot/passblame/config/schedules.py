"""The `schedules` of a config: their mistakes, and their matrices written out as cells."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from passblame.config.document import Where
from passblame.config.mistakes import did_you_mean
from passblame.config.model import MatrixCell, ScheduledCell
from passblame.environments.companions import pins_for
from passblame.spec import Cell, Recipe

AXES = ("labels", "arch", "device", "compiler", "python")
DEFAULT_COMPILER = "triton"
LATEST = "latest"
MAX_CELLS = 256
MAX_COMBINATIONS = 4096  # before `exclude`

Combination = dict[str, Any]
Faults = Iterator[tuple[Where, str]]


def cells_of(matrix: dict[str, Any], recipe: Recipe) -> tuple[ScheduledCell, ...]:
    return tuple(
        _cell(combination, recipe, (number, shards) if shards > 1 else None)
        for combination in _combinations(matrix)
        for shards in [combination.get("shards", matrix.get("shards", 1))]
        for number in range(1, shards + 1)
    )


def _combinations(matrix: dict[str, Any]) -> list[Combination]:
    """As GitHub Actions does it: the product, less `exclude`, and then `include`."""
    axes = _axes(matrix)
    excluded = [_plain(entry) for entry in matrix.get("exclude", ())]
    product = (dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values()))
    originals = [each for each in product if not any(e.items() <= each.items() for e in excluded)]
    if not axes and matrix.get("include"):
        originals = []
    added = []
    for entry in map(_plain, matrix.get("include", ())):
        fitting = [c for c in originals if all(c[k] == v for k, v in entry.items() if k in axes)]
        for combination in fitting:
            combination.update(entry)
        added += [] if fitting else [entry]
    return originals + added


def _axes(matrix: dict[str, Any]) -> dict[str, list[Any]]:
    return {
        axis: list(dict.fromkeys(_value(axis, value) for value in matrix[axis]))
        for axis in AXES
        if axis in matrix
    }


def _plain(entry: dict[str, Any]) -> Combination:
    return {key: _value(key, value) for key, value in entry.items()}


def _value(axis: str, value: Any) -> Any:
    """In one spelling, so that an entry matches what it means."""
    if axis == "labels":
        return tuple(sorted({each.lower() for each in ([value] if type(value) is str else value)}))
    if axis == "compiler":
        package, _, version = value.lower().replace(" ", "").rpartition("==")
        return (canonicalize_name(package) or DEFAULT_COMPILER, version)
    return value


def _cell(values: Combination, recipe: Recipe, shard: tuple[int, int] | None) -> ScheduledCell:
    labels, compiler, python = (
        values.get("labels", ()),
        values.get("compiler"),
        values.get("python"),
    )
    place = {key: values[key] for key in ("arch", "device") if key in values}
    machine = [*(label for label in labels if label != "self-hosted"), *place.values()]
    machine += [f"py{python}"] if python else []
    words = [*machine, *(compiler or ()), *(["{}of{}".format(*shard)] if shard else [])]
    name = re.sub(r"[^A-Za-z0-9_.+]+", "-", "-".join(words)).strip("-") or Cell.name
    latest = compiler[0] if compiler and compiler[1] == LATEST else None
    pins = pins_for(*compiler) if compiler and not latest else ()
    own = replace(recipe, python=python or recipe.python, packages=pins + recipe.packages)
    setup = MatrixCell(Cell(name, **place, labels=labels), own)
    return ScheduledCell(setup, " ".join(machine), " ".join(compiler or ()), latest, shard)


def schedule_faults(values: dict[str, Any], check_times: bool) -> Faults:
    names = set()
    for number, schedule in enumerate(values.get("schedules", ())):
        here: Where = ("schedules", number)
        if schedule["name"].lower() in names:
            yield (*here, "name"), f"two schedules are named `{schedule['name']}`"
        names.add(schedule["name"].lower())
        if check_times:
            yield from _time_faults(schedule, here)
        if "matrix" in schedule:
            runs_a_command = "command" in schedule or (
                "command" in values and "tests" not in schedule
            )
            yield from _matrix_faults(schedule["matrix"], (*here, "matrix"), runs_a_command)


def _time_faults(schedule: dict[str, Any], here: Where) -> Faults:
    from passblame.config.cron import cron_fault, zones

    if fault := cron_fault(schedule["cron"]):
        yield (
            (*here, "cron"),
            f"`cron` is `{' '.join(schedule['cron'].split())[:60]}`, which {fault}",
        )
    if (zone := schedule.get("timezone", "UTC")).lower() not in zones():
        known = sorted(zones().values())
        city = zone.lower().replace(" ", "_").rpartition("/")[2]
        same_city = [name for name in known if name.lower().endswith(f"/{city}")]
        hint = did_you_mean(same_city[0], same_city) if same_city else did_you_mean(zone, known)
        valid = "the names of the tz database, such as UTC, Europe/Berlin or America/Los_Angeles"
        yield (
            (*here, "timezone"),
            f"`timezone` cannot be `{zone[:60]}`.{hint} Valid values: {valid}",
        )


def _matrix_faults(matrix: dict[str, Any], here: Where, runs_a_command: bool) -> Faults:
    axes = _axes(matrix)
    if ("self-hosted",) in axes.get("labels", ()) and len(axes["labels"]) > 1:
        one = "write the labels of one runner as a list of their own: [[self-hosted, h100], ...]"
        yield (*here, "labels"), f"each item of `labels` is another runner here, so {one}"
    for number, entry in enumerate(matrix.get("exclude", ())):
        if not entry:
            yield (*here, "exclude", number), "an empty item of `exclude` would exclude every cell"
        for axis, value in entry.items():
            if axis not in axes:
                why = f"`exclude` names `{axis}`, which is no axis here. Axes: {', '.join(axes)}"
                yield (*here, "exclude", number, axis), why
            elif _value(axis, value) not in axes[axis]:
                valid = ", ".join(map(_shown, matrix[axis]))
                why = f"`{axis}` has no `{_shown(value)}` to exclude. Valid values: {valid}"
                yield (*here, "exclude", number, axis), why[:600]
    if math.prod(map(len, axes.values())) > MAX_COMBINATIONS:
        yield here, f"`matrix` has more than {MAX_COMBINATIONS:,} combinations"
        return
    counts = [each.get("shards", matrix.get("shards", 1)) for each in _combinations(matrix)]
    if not 0 < sum(counts) <= MAX_CELLS:
        yield here, f"`matrix` has {sum(counts):,} cells, and must have 1 to {MAX_CELLS}"
        return
    if runs_a_command and max(counts) > 1:
        yield here, "`shards` splits pytest's tests, so it cannot go with `command`"
    names = [cell.name for cell in cells_of(matrix, Recipe())]
    if twice := next((name for name in names if names.count(name) > 1), None):
        yield here, f"`matrix` has the cell `{twice}` twice"


def _shown(value: Any) -> str:
    return f"[{', '.join(value)}]" if isinstance(value, list) else str(value)
