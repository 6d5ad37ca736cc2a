"""Describes the environment under test without importing any of it."""

import dataclasses
import json
import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import TextIO

from passblame_runner import __version__, cards
from passblame_runner.capture.table import FRONTS
from passblame_runner.recording.journal import IMPORTED, LIMIT, USED
from passblame_runner.records import Environment, to_line

DIST_INFO = re.compile(r"(.+?)-([^-]+)\.dist-info")
_OPENING = b'{"type":"environment"'


def describe(
    side: str, commit: str | None, device: str, arch: str, found: cards.Visible | None = None
) -> tuple[Environment, str | None]:
    """The environment with its device chosen, and why it cannot run, if it cannot."""
    packages, found = _packages(), found or cards.visible()
    card = next(iter(found.cards), None)
    # A guess, until `restate` knows what the suite used.
    known = [front.describe(None, packages) for front in FRONTS.values()]
    compiler, notes = next((each for each in known if each.version), known[0]), tuple[str, ...]()
    obstacle = _obstacle(found) if device != "cpu" else None
    if device == "auto":
        if card and not obstacle and card.arch != arch:
            obstacle = f"it is {card.arch}, and the run is for {arch}"
        if obstacle and (card or found.obstacle):
            notes += (f"The {card.name if card else 'GPU'} was not used: {obstacle}.",)
        device, obstacle = "cpu" if obstacle else "cuda", None
    elif device == "cuda" and card:
        arch = card.arch
    environment = Environment(
        side=side,
        commit=commit,
        python=platform.python_version(),
        compiler=compiler.name,
        compiler_version=compiler.version,
        device=device,
        arch=arch,
        runner_version=__version__,
        gpu=card.name if card else None,
        driver=found.driver,
        packages=packages,
        notes=notes,
        compilers=(compiler,),
    )
    return environment, obstacle and f"--device cuda cannot be used: {obstacle}"


def restate(results: TextIO, told: Collection[tuple[str, ...]]) -> None:
    """Rewrites the record that opened this section, to name the compilers that the suite used."""
    results.flush()
    path = Path(results.name)
    with path.open("rb") as file:
        openings = ((file.tell(), line) for line in file if _OPENING in line)
        *_, (end, line) = openings
    opening = line[line.rindex(_OPENING) :]  # an earlier side may have been cut off in a line
    fields = json.loads(opening)
    del fields["type"]
    environment = Environment(**fields)
    versions = {note[1]: note[2] for note in told if note[0] == IMPORTED}
    used = [name for name in FRONTS if (USED, name) in told]
    # Of those that were only imported, the last in the table may have brought in the others.
    names = used or [name for name in FRONTS if name in versions][-1:] or [environment.compiler]
    packages = environment.packages
    compilers = [FRONTS[name].describe(versions.get(name), packages) for name in names]
    notes = [note for each in compilers for note in FRONTS[each.name].notes(each.version, packages)]
    restated = dataclasses.replace(
        environment,
        compiler=compilers[0].name,
        compiler_version=compilers[0].version,
        compilers=tuple(compilers),
        notes=(*notes, *environment.notes, *(note[1] for note in told if note[0] == LIMIT)),
    )
    if (line := to_line(restated).encode()) != opening:
        with path.open("r+b") as file, tempfile.TemporaryFile() as rest:
            file.seek(end)
            shutil.copyfileobj(file, rest)
            rest.seek(0)
            file.seek(end - len(opening))
            file.write(line)
            shutil.copyfileobj(rest, file)
            file.truncate()


def _obstacle(found: cards.Visible) -> str | None:
    if found.obstacle or not found.cards:
        return found.obstacle or "the driver shows no GPU"
    torch = find_spec("torch")
    if torch and torch.origin:
        build = Path(torch.origin).with_name("version.py").read_text(encoding="utf-8")
        if re.search(r"^cuda\b.*= None$", build, re.MULTILINE):
            return "the environment's torch is a CPU build"
    if not find_spec("cuda") or not find_spec("cuda.bindings"):
        return "the environment lacks cuda-python"
    return None


def _packages() -> dict[str, str]:
    """From the folders' names, which is a hundred times quicker than reading their metadata."""
    packages: dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        for found in filter(None, map(DIST_INFO.fullmatch, os.listdir(folder))):
            packages.setdefault(re.sub(r"[_.]+", "-", found[1]).lower(), found[2])
    return dict(sorted(packages.items()))
