"""Checks of the files in a checkout."""

from collections.abc import Generator, Iterator
from pathlib import Path

from passblame.config import CONFIG_PATH, Config, ConfigError, EngineName, parse_config
from passblame.setup.diagnosis import Note, fail, ok, skip, warn
from passblame.setup.origin import Pin
from passblame.setup.packages import check_packages
from passblame.setup.workflows import FOLDER, TRIAGE_WORKFLOW, check_workflow, starts_bare


def read_config(where: str, data: bytes) -> Generator[Note, None, Config | None]:
    try:
        config = parse_config(data)
    except ConfigError as error:
        for mistake in error.mistakes:
            yield fail("config_mistake", where, mistake)
        return None
    yield ok("config", where, config.engine, [cell.name for cell in config.matrix])
    return config


def check_checkout(top: Path, own: Pin) -> Iterator[Note]:
    if not (top / CONFIG_PATH).is_file():
        yield fail("no_config", CONFIG_PATH)
        return
    config = yield from read_config(CONFIG_PATH, (top / CONFIG_PATH).read_bytes())
    if config is None:
        return
    for argument in config.tests:
        if argument.startswith(("-", "@")):
            break  # what follows an option may be its value
        if not (top / argument.partition("::")[0]).exists():
            # An `install` command may make it.
            yield (warn if config.recipe.install else fail)("no_such_path", "tests", argument)
    if config.recipe.requirements and not (top / config.recipe.requirements).is_file():
        yield fail("no_such_path", "requirements", config.recipe.requirements)
    if (top / (path := f"{FOLDER}/{TRIAGE_WORKFLOW}")).is_file():
        yield from check_workflow(path, data := (top / path).read_bytes(), own, is_job=False)
        if starts_bare(data):
            yield from check_packages(top, config.matrix[0].recipe)
    if config.engine is not EngineName.ACTIONS:
        return
    if config.workflow.repository:
        yield skip("workflow_elsewhere", config.workflow.repository)
    elif (top / (path := f"{FOLDER}/{config.workflow.file}")).is_file():
        yield from check_workflow(path, (top / path).read_bytes(), own)
    else:
        yield fail("no_workflow", path)
