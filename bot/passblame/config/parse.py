"""Check a config against the schema and the rules that a schema cannot state, and build it."""

import dataclasses
import functools
import json
import posixpath
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator

from passblame.config.document import Document, Schema, Where
from passblame.config.mistakes import explain, name_of
from passblame.config.model import (
    Config,
    ConfigError,
    EngineName,
    Known,
    MatrixCell,
    Mistake,
    Schedule,
    ScheduledCell,
    Triggers,
    Workflow,
)
from passblame.config.schedules import cells_of, schedule_faults
from passblame.environments.sources import as_source
from passblame.spec import Cell, Recipe
from passblame_runner.records import Kind

SCHEMA_FILE = Path(__file__).with_name("schema.json")
MAX_MISTAKES = 20


@functools.cache
def schema() -> Schema:
    return dict(json.loads(SCHEMA_FILE.read_bytes()))


def parse(data: bytes, check_times: bool) -> Config:
    document = Document(schema())
    values = document.read(data)
    mistakes = document.mistakes
    for where, message in _faults(values, check_times):
        mistakes.append(Mistake(document.lines[where], message))
        if len(mistakes) >= MAX_MISTAKES:
            break
    if mistakes:
        raise ConfigError(*mistakes[:MAX_MISTAKES])
    return _build(values)


def _faults(values: Any, check_times: bool) -> Iterator[tuple[Where, str]]:
    sound = True
    for error in Draft202012Validator(schema()).iter_errors(values):
        sound = False
        yield from explain(error, schema())
    if not sound:
        return
    yield from _test_faults(values, ())
    for number, schedule in enumerate(values.get("schedules", ())):
        yield from _test_faults(schedule, ("schedules", number))
    yield from schedule_faults(values, check_times)
    if "workflow" in values and values.get("engine") != EngineName.ACTIONS:
        yield ("workflow",), "`workflow` has no effect without `engine: actions`"
    for key in ("select", "shards"):
        if "command" in values and key in values:
            yield (key,), f"`{key}` chooses among pytest's tests, so it cannot go with `command`"
    yield from _package_faults(values, ())
    names = set()
    for number, cell in enumerate(values.get("matrix", ())):
        yield from _package_faults(cell, ("matrix", number))
        if cell["name"].lower() in names:
            yield ("matrix", number, "name"), f"two cells are named `{cell['name']}`"
        names.add(cell["name"].lower())


def _test_faults(values: Any, parent: Where) -> Iterator[tuple[Where, str]]:
    try:
        _arguments(values.get("tests", ()))
    except ValueError as error:
        yield (*parent, "tests"), f"`tests` cannot be split into arguments: {str(error).lower()}"
    if "tests" in values and "command" in values:
        yield (*parent, "command"), "`command` runs instead of `tests`, so give only one of them"


def _package_faults(values: Any, parent: Where) -> Iterator[tuple[Where, str]]:
    packages = values.get("packages", ())
    for number, text in enumerate(_texts(packages)):
        from packaging.requirements import InvalidRequirement, Requirement

        where = (*parent, "packages", *([number] if isinstance(packages, list) else []))
        try:
            if as_source(text, Path("/")) is None:
                Requirement(text)
        except (InvalidRequirement, ValueError, RecursionError):
            wanted = "one requirement such as triton==3.8.0, a wheel or a ./path"
            yield where, f"{name_of(where)} must be {wanted}, not `{text[:60]}`"


def _texts(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def _arguments(value: Any) -> tuple[str, ...]:
    return tuple(shlex.split(value) if isinstance(value, str) else value)


def _path(value: str | None) -> str | None:
    return value and posixpath.normpath(value)


def _build(values: dict[str, Any]) -> Config:
    default = Config()
    recipe = Recipe(
        python=values.get("python"),
        packages=_texts(values.get("packages", ())),
        requirements=_path(values.get("requirements")),
        install=values.get("install"),
    )
    recipe = _with_command(recipe, values)
    triggers: dict[str, Any] = {
        key.replace("-", "_"): value if key == "drafts" else _texts(value)
        for key, value in values.get("triggers", {}).items()
    }
    config = Config(
        tests=_arguments(values.get("tests", ())),
        recipe=recipe,
        timeout_minutes=values.get("timeout-minutes", default.timeout_minutes),
        engine=EngineName(values.get("engine", default.engine)),
        workflow=Workflow(**values.get("workflow", {})),
        matrix=tuple(_cell(cell, recipe) for cell in values.get("matrix", [{}])),
        block=frozenset(map(Kind, values.get("block", default.block))),
        triggers=Triggers(**triggers),
        known=tuple(Known(**known) for known in values.get("known", ())),
        reduce=values.get("reduce", default.reduce),
        profile=values.get("profile", default.profile),
        trace=values.get("trace"),
        templates=_path(values.get("templates")),
        baselines_on_push=values.get("baselines") == "on-push",
        reuse=values.get("reuse", default.reuse),
        select=values.get("select", default.select),
        shards=values.get("shards", default.shards),
    )
    schedules = tuple(_schedule(each, config) for each in values.get("schedules", ()))
    return dataclasses.replace(config, schedules=schedules)


def _with_command(recipe: Recipe, values: dict[str, Any]) -> Recipe:
    if "command" not in values:
        return recipe
    return dataclasses.replace(recipe, command=values["command"], results=_path(values["results"]))


def _schedule(values: dict[str, Any], config: Config) -> Schedule:
    def recipe_from(recipe: Recipe) -> Recipe:
        if "tests" in values:
            return dataclasses.replace(recipe, command=None, results=None)
        return _with_command(recipe, values)

    if "matrix" in values:
        cells = cells_of(values["matrix"], recipe_from(config.recipe))
    else:
        own = (MatrixCell(each.cell, recipe_from(each.recipe)) for each in config.matrix)
        cells = tuple(ScheduledCell(each, each.name) for each in own)
    return Schedule(
        name=values["name"].lower(),
        cron=" ".join(values["cron"].split()),
        timezone=values.get("timezone", "UTC"),
        branch=values.get("branch"),
        cells=cells,
        tests=_arguments(values.get("tests", config.tests)),
        timeout_minutes=values.get("timeout-minutes", config.timeout_minutes),
        profile=values.get("profile", config.profile),
        bisect=values.get("bisect", True),
    )


def _cell(values: dict[str, Any], recipe: Recipe) -> MatrixCell:
    place = {key: values[key] for key in ("name", "arch", "device") if key in values}
    return MatrixCell(
        Cell(**place, labels=_texts(values.get("labels", ()))),
        dataclasses.replace(
            _with_command(recipe, values),
            python=values.get("python", recipe.python),
            # Of two requirements for one name the first wins.
            packages=_texts(values.get("packages", ())) + recipe.packages,
        ),
    )
