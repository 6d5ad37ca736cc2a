"""Packages to put ahead of an environment's own, which stays untouched.

Each distribution has a folder of its own in the cache, shared by every environment with the same
ABI. This module answers a repeated request from a small plan file; `installer` does the work.
"""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from passblame.environments import SetupError, cache_folder
from passblame.environments.index import read_index
from passblame.environments.interpreter import Interpreter, inspect
from passblame.environments.sources import as_source

if TYPE_CHECKING:
    from passblame.environments.installer import Private

# After this long a range such as `triton>=3.5` is put to the index again.
PLAN_SECONDS = 24 * 3600


def packages_folder() -> Path:
    return cache_folder() / "packages"


def overlay(
    requirements: Sequence[str],
    python: str | Path | Interpreter,
    *,
    folder: Path | None = None,
    index_options: Sequence[str] = (),
    private: "Private | None" = None,
    deadline: float | None = None,
    progress: Callable[[str], None] = lambda line: None,
) -> list[Path]:
    """The folders that give `python` these requirements, in order for the front of its path.

    What the environment satisfies is left out. Of two requirements for one name the first wins.
    Relative paths start at `folder`. With `private`, the requirements are not trusted: only wheels
    from this machine's own index reach the shared cache. Raises `SetupError`.
    """
    if not requirements:
        return []
    interpreter = python if isinstance(python, Interpreter) else inspect(python)
    folder = folder or Path.cwd()
    index = read_index(interpreter.prefixes[0])
    plan = None
    if private is None:
        sources = [as_source(requirement, folder) for requirement in requirements]
        request = [
            list(requirements),
            [(source.location, source.stamp()) for source in sources if source],
            [interpreter.abi, interpreter.version, *index.identity(), *index_options],
            sorted(f"{name} {found.version}" for name, found in interpreter.installed().items()),
        ]
        plan = cache_folder() / "plans" / hashlib.sha256(json.dumps(request).encode()).hexdigest()
        if (folders := _recall(plan, PLAN_SECONDS)) is not None:
            return folders

    from passblame.environments.installer import Installer
    from passblame.environments.resolve import resolve

    installer = Installer(
        interpreter, index, packages_folder(), tuple(index_options), private, deadline, progress
    )
    try:
        folders = resolve(requirements, folder, installer)
    except SetupError:
        # With the index out of reach, an earlier answer to the same request still serves.
        if plan is None or (earlier := _recall(plan, float("inf"))) is None:
            raise
        return earlier
    if plan is not None:
        _remember(plan, folders)
    return folders


def _recall(plan: Path, seconds: float) -> list[Path] | None:
    try:
        if time.time() - plan.stat().st_mtime > seconds:
            return None
        folders = [Path(folder) for folder in json.loads(plan.read_bytes())]
    except (OSError, ValueError, TypeError):
        return None
    return folders if all(folder.is_dir() for folder in folders) else None


def _remember(plan: Path, folders: list[Path]) -> None:
    with contextlib.suppress(OSError):  # a cache that is read-only is only slower
        plan.parent.mkdir(parents=True, exist_ok=True)
        draft = plan.with_suffix(f".{os.urandom(4).hex()}")
        draft.write_text(json.dumps([str(folder) for folder in folders]))
        draft.replace(plan)
