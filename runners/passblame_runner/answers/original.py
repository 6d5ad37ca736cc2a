"""What an answer does at its task's original sizes, as far as shapes alone can show."""

import inspect
import re
import traceback
from pathlib import Path
from typing import Any

from triton.language import TRITON_MAX_TENSOR_NUMEL

from passblame_runner.answers.idle import Skipped
from passblame_runner.answers.order import ANSWER_FILE
from passblame_runner.answers.tasks import RANGE_END
from passblame_runner.gpus import GRID_LIMITS


class Refused(Exception):
    """A GPU would not launch it."""


def check_launch(launch: Skipped) -> None:
    named, grid = launch.arguments, launch.grid
    if grid is None:
        return
    for name in RANGE_END.findall(inspect.getsource(launch.function)):
        if type(size := named.get(name)) is int and size > TRITON_MAX_TENSOR_NUMEL:
            raise Refused(f"`{name}` is {size:,}, over Triton's {TRITON_MAX_TENSOR_NUMEL:,}")
    sizes = grid(named) if callable(grid) else grid
    for axis, (size, most) in enumerate(zip(sizes, GRID_LIMITS, strict=False)):
        if size > most:
            raise Refused(f"axis {axis} of its grid is {size:,}, over CUDA's {most:,}")


def failure_of(error: Exception) -> dict[str, Any]:
    """Any error but a refusal may come from the want of values, and says nothing."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if Path(each.filename).name == ANSWER_FILE]
    if own and isinstance(error, Refused):
        return {"error": str(error), "line": own[-1].lineno}
    if own and own[-1] is frames[-1] and re.match(r"assert|raise", own[-1].line or ""):
        return {"error": f"it raises {error!r:.200}", "line": own[-1].lineno}
    return {}
