"""Whether a config names what the tests need, on a runner that lacks it."""

import re
from collections.abc import Iterator
from pathlib import Path

from passblame.environments import SetupError
from passblame.environments.requirements import read_requirements
from passblame.setup.diagnosis import Note, fail, ok, skip, warn
from passblame.spec import Recipe
from passblame_runner.tvm_releases import TVM

_TORCH = re.compile(r"(?<![\w.-])torch(?![\w.]|-[a-z])")  # a name, or the start of a wheel's
_TRITON = re.compile(r"(?<![a-z])triton(?![a-z])")  # also as `pytorch-triton`
_FROM_A_PATH = re.compile(r"[./~]|\w[\w+]*://")


def _lacking(top: Path, recipe: Recipe) -> tuple[list[str], bool]:
    """What the recipe does not name, and whether it may still bring that along."""
    listed = list(recipe.packages)
    if recipe.requirements and (top / recipe.requirements).is_file():
        listed += read_requirements(top, recipe.requirements, top).packages
    text = " ".join([*listed, recipe.install or ""]).lower().replace("_", "-")
    has_tvm = re.search(rf"{TVM}(?!-ffi)", text)
    has = {"torch": _TORCH.search(text), "compiler": _TRITON.search(text)}
    lacking = [] if has_tvm else [name for name, found in has.items() if not found]
    return lacking, bool(recipe.install or any(map(_FROM_A_PATH.match, listed)))


def may_bring_torch(top: Path, recipe: Recipe) -> bool:
    """Or needs none, as TVM does not."""
    try:
        lacking, unknown = _lacking(top, recipe)
    except SetupError:
        return True
    return unknown or "torch" not in lacking


def check_packages(top: Path, recipe: Recipe) -> Iterator[Note]:
    try:
        lacking, unknown = _lacking(top, recipe)
    except SetupError as error:
        yield fail("requirements_unreadable", error)
        return
    if not lacking:
        yield ok("serverless_packages")
    elif unknown:
        yield skip("serverless_unknown", lacking)
    elif "torch" not in lacking:
        yield warn("serverless_torch_alone")
    else:
        yield fail("serverless_lacks", lacking)
