"""Runs an answer with kernels that compute nothing, to see whether it needs them."""

import contextlib
import inspect
import resource
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

from passblame_runner.answers.values import PIECE

SECONDS = 10


@dataclass(frozen=True)
class Skipped:
    """A launch that was not made."""

    function: Any  # the kernel's Python
    arguments: dict[str, Any]
    grid: Any  # None under a tuner, since some config may fit where the first does not


@contextlib.contextmanager
def kernels(instead: Callable[[Skipped], None]) -> Iterator[list[str]]:
    """Gives the names of those that were skipped. An answer may loop until one has worked."""
    from triton.compiler import CompiledKernel
    from triton.runtime import Autotuner, JITFunction

    def give_up(*_: Any) -> None:
        raise TimeoutError

    def skip(function: Any, args: Any, options: dict[str, Any], grid: Any = None) -> None:
        named = dict(zip(inspect.signature(function).parameters, args, strict=False))
        names.append(function.__name__)
        instead(Skipped(function, named | options, grid))

    def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **options: Any) -> Any:
        if warmup:  # it only compiles, and what it gives is launched below
            return real_run(kernel, *args, grid=grid, warmup=True, **options)
        return skip(kernel.fn, args, options, grid)

    def tuned(tuner: Any, grid: Any) -> Callable[..., None]:
        return lambda *args, **options: skip(tuner.base_fn, args, options)

    def compiled(kernel: Any, grid: Any) -> Callable[..., None]:
        return lambda *args, **options: skip(kernel.src.fn.fn, args, options)

    real_run = JITFunction.run
    names: list[str] = []
    stand_ins = {
        (JITFunction, "run"): run,
        (Autotuner, "__getitem__"): tuned,
        (CompiledKernel, "__getitem__"): compiled,
    }
    signal.signal(signal.SIGALRM, give_up)
    with contextlib.ExitStack() as patches:
        for (kind, name), function in stand_ins.items():
            patches.enter_context(mock.patch.object(kind, name, function))
        patches.callback(signal.alarm, 0)
        signal.alarm(SECONDS + int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])))
        yield names


@dataclass
class Finished:
    """Notices a skipped kernel that is handed the finished result, and so has only to copy it."""

    result: Any  # of the real kernels
    is_handed: bool = False
    is_an_input: bool = False  # the task asks for no change, as a ReLU of positive numbers does
    _tells: bool = False

    def start_from(self, inputs: list[torch.Tensor]) -> None:
        """A right answer too may be handed an input, or a constant, that equals the result."""
        self.is_an_input = any(map(self._is_held_by, inputs))
        if inputs and isinstance(self.result, torch.Tensor) and not self.is_an_input:
            values = self.result.reshape(-1)
            is_level = len(values) > 1 and bool((values == values[0]).all())
            self._tells = bool(values.any()) and not is_level

    def look_at(self, launch: Skipped) -> None:
        self.is_handed |= self._tells and any(map(self._is_held_by, launch.arguments.values()))

    def _is_held_by(self, other: Any) -> bool:
        result = self.result
        if not (isinstance(result, torch.Tensor) and isinstance(other, torch.Tensor)):
            return False
        if (other.numel(), other.device) != (result.numel(), result.device):
            return False
        pieces = zip(other.reshape(-1).split(PIECE), result.reshape(-1).split(PIECE), strict=True)
        return all(torch.allclose(x.to(result.dtype), y, atol=0) for x, y in pieces)
