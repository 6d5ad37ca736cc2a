"""Excuses a failure only where the stand-in is shown to have caused it."""

import subprocess
import traceback
from collections.abc import Iterator

from passblame_runner.standin import comparisons, conditions, made_up, processes
from passblame_runner.standin.errors import Unsupported, ended_without_cuda, lacks_cuda

# What carries a child's traceback as text, in `multiprocessing`, `concurrent.futures` and torch.
_REMOTE = ("RemoteTraceback", "_RemoteTraceback", "ProcessRaisedException")

gaps: list[str] = []  # why the present test needs a real GPU, even if it passes


def begin_test() -> None:
    """Forget what the previous test did."""
    comparisons.forget()
    made_up.forget()
    gaps.clear()


def excuse(error: BaseException | None) -> str | None:
    """Why the present test, which failed with this error, needs a real GPU. None if not."""
    return next(filter(None, map(_excuse, _causes(error))), None)


def lacking(error: BaseException) -> str | None:
    """What only a real GPU has, if the error says so itself."""
    return next(filter(None, map(_lacking, _causes(error))), None)


def _lacking(error: BaseException) -> str | None:
    if isinstance(error, Unsupported):
        return str(error)
    if lacks_cuda(str(error)) and not _is_a_tests_own(error):
        return str(error).strip().splitlines()[0]
    return None


def _excuse(error: BaseException) -> str | None:
    if isinstance(error, subprocess.CalledProcessError):
        return made_up.reason_of(error.returncode)
    if type(error).__name__ in _REMOTE:
        return processes.BLIND if ended_without_cuda(str(error)) else None
    if why := _lacking(error):
        return why
    condition = conditions.failed(error)
    if condition is None:
        return None
    if comparisons.missed_by_rounding(condition, error):
        return "it missed its tolerance by no more than the CPU's rounding explains"
    return made_up.behind(condition)


def _is_a_tests_own(error: BaseException) -> bool:
    """A test may quote anything. Torch and Triton also assert, when they find no CUDA."""
    stack = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    module = stack[-1].f_globals.get("__name__", "") if stack else ""
    if not (isinstance(error, AssertionError) or module.startswith("_pytest")):
        return False
    return not module.startswith(("torch.", "triton.")) or module.startswith("torch.testing")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that it merely passes on. One that was handled caused nothing."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        handled = error.__context__
        quoted = handled is not None and str(handled) and str(handled) in str(error)
        passed_on = handled if quoted and not conditions.failed(error) else None
        error = error.__cause__ or vars(error).get("inner_exception") or passed_on
