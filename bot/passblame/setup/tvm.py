"""Checks that a cell's TVM, tvm-ffi and CUTLASS can work together."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from passblame.config import MatrixCell
from passblame.environments import SetupError
from passblame.environments.git import ask_git
from passblame.environments.requirements import read_requirements
from passblame.setup.diagnosis import Note, fail, warn
from passblame_runner import tvm_releases
from passblame_runner.tvm_releases import CUTLASS, FFI, TVM


def check_tvm(cell: MatrixCell, installed: dict[str, str], traced: bool) -> Iterator[Note]:
    """`traced` is whether the config asks for IKET. Otherwise only a comment might."""
    asked = _asked_for(cell)
    packages = installed | {name: version for name, version in asked.items() if version}
    tvm = packages.get(TVM)
    if (series := tvm_releases.series(tvm)) is None:
        return
    if conflict := tvm_releases.ffi_conflict(packages):
        yield fail("tvm_ffi", cell.name, tvm, conflict)
    elif FFI not in packages and FFI not in asked:
        working = tvm_releases.FFI_RELEASES[series][1]
        yield warn("tvm_ffi_unpinned", cell.name, tvm, f"{FFI}=={working}")
    if not traced and not any(name in packages for name in CUTLASS):
        return
    if asked.get(CUTLASS[0]):  # it brings libraries of its own release
        packages |= {name: packages[CUTLASS[0]] for name in CUTLASS if not asked.get(name)}
    # What an install command or a range will bring cannot be known here.
    conflicts = [
        each
        for each in tvm_releases.iket_conflicts(packages)
        if each.found or not (cell.recipe.install or each.package in asked)
    ]
    if conflicts and conflicts[0].package == TVM:
        yield (fail if traced else warn)("tvm_without_iket", cell.name, tvm, conflicts[0])
    elif conflicts:
        yield (fail if traced else warn)("tvm_iket", cell.name, tvm, conflicts)


def _asked_for(cell: MatrixCell) -> dict[str, str | None]:
    """The recipe's packages, each with its version if that is pinned."""
    texts = list(cell.recipe.packages)
    if name := cell.recipe.requirements:
        top = Path(ask_git(Path.cwd(), "rev-parse", "--show-toplevel") or ".")
        with contextlib.suppress(SetupError):  # the checkout's own check says why
            texts += read_requirements(top, name, top).packages
    asked: dict[str, str | None] = {}
    for text in texts:
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(text)
            pins = (each.version for each in requirement.specifier if each.operator == "==")
            pin = next((version for version in pins if "*" not in version), None)
            asked.setdefault(canonicalize_name(requirement.name), pin)
    return asked
