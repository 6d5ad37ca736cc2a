"""The compilers. A new one is a package beside this file, and an entry here."""

from typing import Any

from passblame_runner.capture.torch_compile.front import FRONT as TORCH
from passblame_runner.capture.triton.front import FRONT as TRITON
from passblame_runner.capture.tvm.front import FRONT as TVM
from passblame_runner.compilers.stepped import Pipeline

# A compiler comes after those that importing it may bring in: TVM imports torch, and so Triton.
FRONTS = {front.name: front for front in (TRITON, TVM, TORCH)}


def resumed(description: dict[str, Any]) -> Pipeline:
    """The described pipeline, with the release that is installed here. Imports its compiler."""
    name = description.get("compiler")
    front = FRONTS.get(str(name))
    if front is None or front.resume is None:
        raise LookupError(f"a pipeline of the compiler {name!r} cannot be resumed")
    return front.resume(description)
