"""Which of this machine's paths a confined job's config may name. Its repository writes it."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from passblame.environments import SetupError
from passblame.environments.index import Index

JOB_FOLDER_PREFIX = "passblame-"
_JOB_FOLDER = re.compile(rf"{JOB_FOLDER_PREFIX}\w{{8}}")


def check_python(python: str) -> None:
    """It is asked about itself outside the sandbox, and its answer decides what is shown."""
    if _jobs_can_write(Path(python)):
        raise SetupError(f"`python` names {python}, in a folder that a job can write to")


def check_package(path: Path, index: Index, hidden: Sequence[Path]) -> None:
    """Showing any path that it names would give a repository whatever the bot can read."""
    real = path.resolve()
    offered = any(real.is_relative_to(each.resolve()) for each in index.local_paths())
    secret = any(real.is_relative_to(each.resolve()) for each in hidden)
    wheel = real.suffix == ".whl" and real.is_file() and not secret
    if _jobs_can_write(path) or not (offered or wheel):
        raise SetupError(
            f"`packages` names {path}, which a job may not read. Name a wheel, or have the bot's "
            "operator add its folder to PIP_FIND_LINKS"
        )


def _jobs_can_write(path: Path) -> bool:
    real = (above.resolve() for above in (path, *path.parents))
    return any(
        each.parts[1:2] in (("dev",), ("proc",)) or any(map(_JOB_FOLDER.fullmatch, each.parts))
        for each in chain([path], real)
    )
