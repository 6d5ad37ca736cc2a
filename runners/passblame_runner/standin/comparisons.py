"""Remembers the test's latest comparison of two tensors, to measure by how much it missed.

A tolerance that was tuned on a GPU may hold only there, where kernel and reference share one math
library and one order of summation.
"""

import ast
import linecache
import re
import sys
import traceback
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch

from passblame_runner.standin.mode import Args, Function, Kwargs, call, rule

# How far two right results may lie apart, in epsilons of their type: any one pair of values, and
# the root mean square of all. 16-bit sums are made in fp32, so only an occasional last place
# differs. In fp32 itself, the order of a long sum shows.
ROUNDING = {torch.bfloat16: (2, 0.125), torch.float16: (2, 0.125), torch.float32: (32, 4)}

_TORCH, _OURS = "torch.", "passblame_runner."
_HELPER = re.compile(r"(?!test).*(assert|close)")


@dataclass(frozen=True)
class Comparison:
    got: Any
    wanted: Any
    frame: FrameType
    line: int | None = None  # set where a failure on another line would be another matter
    exact: bool = False

    def within_rounding(self) -> bool:
        a, b = self.got, self.wanted
        if self.exact or a.dtype not in ROUNDING or (a.dtype, a.shape) != (b.dtype, b.shape):
            return False
        each, overall = (limit * torch.finfo(a.dtype).eps for limit in ROUNDING[a.dtype])
        with torch._C.DisableTorchFunction():
            a, b = a.detach().float(), b.detach().float()
            same = (a == b) | (a.isnan() & b.isnan())
            if same.all():
                return False
            # A sum that cancels to nearly zero still has the error of its typical terms.
            size = b.abs()
            error = ((a - b).abs() / (size + size.nanmedian())).masked_fill_(same, 0)
            return bool(error.max() <= each and error.square().mean().sqrt() <= overall)


_latest: list[Comparison] = []


def forget() -> None:
    _latest.clear()


def behind(error: AssertionError) -> Comparison | None:
    """The comparison that the failing function of the test had just made, if any."""
    places = [place for place in traceback.walk_tb(error.__traceback__) if _is_users(place[0])]
    if not (_latest and places):
        return None
    (latest,), (frame, line) = _latest, places[-1]
    if frame is not latest.frame:
        return None
    return latest if latest.line is None or _same_statement(frame, latest.line, line) else None


def _same_statement(frame: FrameType, *lines: int) -> bool:
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except SyntaxError:
        return False
    return len(set(lines)) == 1 or any(
        node.lineno <= min(lines) and max(lines) <= (node.end_lineno or 0)
        for node in ast.walk(tree)
        if isinstance(node, ast.Assert)
    )


def _is_users(frame: FrameType, others: tuple[str, ...] = (_TORCH, _OURS)) -> bool:
    return not frame.f_globals.get("__name__", "").startswith(others)


def _caller(past: tuple[str, ...] = (_TORCH, _OURS)) -> FrameType:
    frame = sys._getframe()
    while frame.f_back and not _is_users(frame, past):
        frame = frame.f_back
    return frame


@rule("isclose", "allclose")
def _compare(func: Function, args: Args, kwargs: Kwargs) -> Any:
    result = call(func, args, kwargs)
    forget()
    if len(args) >= 2 and not (result if isinstance(result, bool) else _all(result)):
        tolerances = [*args[2:4], *(kwargs[name] for name in ("rtol", "atol") if name in kwargs)]
        frame = _caller()
        line = None if _HELPER.match(frame.f_code.co_name) else frame.f_lineno
        _latest.append(Comparison(args[0], args[1], frame, line, exact=tolerances == [0, 0]))
    return result


def _all(result: Any) -> bool:
    try:
        return bool(result.all())
    except RuntimeError:  # it has no values: a meta, fake or batched tensor
        return True


def note_difference(name: str, args: Args) -> None:
    """Suites also compare by subtracting, in an `assert` or in a helper named for the purpose."""
    if (
        name != "sub"
        or len(args) != 2
        or not all(isinstance(value, torch.Tensor) for value in args)
    ):
        return
    if not _is_users(frame := _caller(past=(_OURS,))):
        return
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    if _HELPER.match(frame.f_code.co_name):
        _latest[:] = [Comparison(args[0], args[1], frame)]
    elif line.lstrip().startswith("assert "):
        _latest[:] = [Comparison(args[0], args[1], frame, frame.f_lineno)]
