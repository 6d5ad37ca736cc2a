"""Whose code a file is, and which functions only drive or check others."""

import os
import re
import sys
from collections.abc import Collection
from enum import IntEnum
from types import CodeType

from passblame_runner.laps import of_the_suite

# These launch kernels or run tests for others, and none of their functions is ever the call.
TOOLS = frozenset(
    {*sys.stdlib_module_names, "__mp_main__", "passblame_runner", "pytest", "_pytest", "pluggy"}
    | {"torch", "triton", "numpy", "sympy", "tvm", "tvm_ffi", "cutlass", "cuda", "cupy", "numba"}
)
_COMPARISON = re.compile(r"(assert_\w*)?(all|is)?close|(assert_\w*|array_)?equal|assert\w*Equal")
_CHECKER = re.compile(r"check|assert|verify|compare|test", re.IGNORECASE)
_REFERENCE = re.compile(r"(^|[_.])(ref|reference)([_.]|$)|(^|\.)Ref(erence)?[A-Z]")
_PERHAPS_REFERENCE = re.compile(
    r"(^|[_.])(naive|golden|baseline|expected|eager|(py)?torch)([_.]|$)"
)


class Role(IntEnum):
    """A function gives way to one of a higher role that launches kernels inside it."""

    SUITE = 0
    LIBRARY = 1  # which may be the project, installed
    PROJECT = 2


def role_of(path: str, module: str, top: str, tests: Collection[str]) -> Role | None:
    """`top` is the checkout, and `tests` are the files of the tests. None for a tool's code."""
    path, package = os.path.realpath(path), module.partition(".")[0]
    if path in tests:
        return Role.SUITE
    if not os.path.isfile(path) or package == "passblame_runner":
        return None
    inside = path.startswith(os.path.join(top, "")) and "-packages/" not in path
    if inside and of_the_suite(os.path.relpath(path, top)):
        return Role.SUITE
    # A project may well have a module named as one of Python's is.
    if package in (TOOLS - sys.stdlib_module_names if inside else TOOLS):
        return None
    return Role.PROJECT if inside else Role.LIBRARY


def checks(code: CodeType, role: Role) -> bool:
    """Whether it is a test, or compares results. A project's function may check its own."""
    if code.co_name == "<module>" or (role is Role.SUITE and code.co_name.startswith("test")):
        return role is Role.SUITE
    compares = any(_COMPARISON.fullmatch(name) for name in code.co_names if name != "close")
    return compares and (role is Role.SUITE or is_checker(code.co_name))


def is_checker(function: str) -> bool:
    return bool(_CHECKER.search(function.rpartition(".")[2]))


def is_reference(function: str) -> bool:
    return bool(_REFERENCE.search(function))


def may_be_reference(function: str) -> bool:
    if function.startswith("torch_dynamo_resume"):  # the rest of a compiled function
        return False
    return is_reference(function) or bool(_PERHAPS_REFERENCE.search(function))
