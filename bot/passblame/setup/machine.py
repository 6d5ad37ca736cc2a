"""Checks of a machine that runs jobs."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from passblame.config import Config, EngineName, MatrixCell
from passblame.environments import SetupError
from passblame.environments.interpreter import active_python, find_python, inspect
from passblame.environments.sandbox import NoSandbox, Sandbox, choose, why_unusable
from passblame.settings import Confinement
from passblame.setup.diagnosis import Note, fail, ok, warn
from passblame.setup.packages import may_bring_torch
from passblame.setup.tvm import check_tvm
from passblame_runner import cards
from passblame_runner.tvm_releases import FFI, TVM

SHOWN = ("torch", "triton", TVM, FFI)
WORKFLOW_PROGRAMS = ("bash", "base64", "gunzip")
_CAN_INSTALL = "import sys, venv, ensurepip; sys.exit(sys.version_info < (3, 11))"


def check_machine(
    top: Path | None, config: Config, engine: EngineName, confinement: Confinement
) -> Iterator[Note]:
    by_workflow = engine is EngineName.ACTIONS
    for program in ("git", *(WORKFLOW_PROGRAMS if by_workflow else ())):
        if not shutil.which(program):
            yield fail("no_program", program)
    if by_workflow:
        works = _output("python3", "-c", _CAN_INSTALL) is not None
        yield ok("workflow_python") if works else fail("no_workflow_python")
    else:
        yield _check_sandbox(confinement)
    python = (by_workflow and shutil.which("python3")) or active_python()
    for cell in config.matrix:
        yield from _check_cell(top, cell, python, config.trace == "iket")
    yield from _check_gpus(config, by_workflow)


def _check_gpus(config: Config, by_workflow: bool) -> Iterator[Note]:
    # CUDA loads the module through a setuid helper, which no sandbox lets it run. Look first,
    # since asking the driver from here loads it.
    lacks_uvm = os.path.exists("/dev/nvidiactl") and not os.path.exists("/dev/nvidia-uvm")
    if lacks_uvm and not by_workflow:
        yield warn("no_uvm")
    found = cards.visible()
    on_gpu = [cell.name for cell in config.matrix if cell.cell.device == "cuda"]
    # Another runner may be the one that has those cells' labels.
    note = fail if on_gpu and not by_workflow else warn
    if found.obstacle:
        yield note("gpu_unusable", found.obstacle)
    elif found.cards:
        yield ok("gpus", [card.name for card in found.cards], found.driver)
    elif on_gpu:
        yield note("no_gpu", on_gpu)
    else:
        yield ok("gpu_not_needed")


def _check_sandbox(confinement: Confinement) -> Note:
    try:
        sandbox = choose(confinement)
    except NoSandbox as error:
        return fail("no_sandbox", error)
    if sandbox is Sandbox.LANDLOCK:
        return warn("only_landlock", why_unusable(Sandbox.BUBBLEWRAP))
    return ok("sandbox") if sandbox else warn("unconfined")


def _check_cell(top: Path | None, cell: MatrixCell, python: str, traced: bool) -> Iterator[Note]:
    recipe = cell.recipe
    try:
        interpreter = inspect(find_python(recipe.python, python))
    except SetupError as error:
        yield fail("no_python", cell.name, error)
        return
    installed = interpreter.installed()
    found = {name: installed[name].version for name in SHOWN if name in installed}
    adds = bool(recipe.packages or recipe.requirements or recipe.install)
    # Some builds of Triton are published under another name, such as `pytorch-triton`.
    if not adds and TVM not in installed and not any("triton" in name for name in installed):
        yield fail("no_compiler", cell.name, interpreter.executable)
    elif not ({"torch", TVM} & found.keys() or may_bring_torch(top or Path(), recipe)):
        yield warn("no_torch", cell.name, interpreter.executable)
    else:
        yield ok("environment", cell.name, interpreter.version, found, adds)
    yield from check_tvm(cell, {name: each.version for name, each in installed.items()}, traced)


def _output(*command: str) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout if done.returncode == 0 else None
