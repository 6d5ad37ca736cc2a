"""Lets a test go on without its kernel's compile, which base has shown or which runs beside it.

With no GPU a test gets the source's values, so it needs the binary only if it asks about it, or if
there is none that can launch. If that turns out to be so, the worker starts again. So it guesses
only for as long as the suite has left nothing behind.
"""

import math
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import triton
from triton.compiler.compiler import CompiledKernel

from passblame_runner.capture.triton.kernels import Compiled
from passblame_runner.capture.triton.reuse import Reuse
from passblame_runner.compilers.triton.pipeline import TritonPipeline
from passblame_runner.gpus import GPUS

_OPERANDS = re.compile(r"tt\.dot.* : (tensor<.*) ->")
_TENSOR = re.compile(r"tensor<([\dx]+)x[a-z]+(\d+)")
_STAGES = re.compile(r"tt\.num_stages = (\d+)")


class Promises:
    def __init__(
        self, reuse: Reuse, guessing: Callable[[], bool], broken: Callable[[], NoReturn]
    ) -> None:
        self._reuse, self._guessing, self._broken = reuse, guessing, broken
        self._unproven: dict[str, Compiled] = {}

    def make(self, compiled: Compiled) -> bool:
        """Whether the test may be told that it compiles and fits."""
        pipeline = compiled.pipeline
        if compiled.is_built or pipeline.given or pipeline.conditions.patches or _is_hooked():
            return False
        if compiled.break_promise is None:
            compiled.measured = self._reuse.resources(compiled)
            if compiled.measured:
                pipeline.release()
            elif self._guessing() and not compiled.folder.exists() and _may_fit(pipeline):
                self._unproven[compiled.key] = compiled
            else:
                return False
            compiled.break_promise = self._broken
        return True

    def handed_over(self, compiled: Compiled) -> None:
        """A check that the test's record waits for will compile it."""
        self._unproven.pop(compiled.key, None)
        self._reuse.noted.add(compiled.key)
        compiled.pipeline.release()

    def prove(self) -> None:
        """The guesses of a test that no launch of it has put to the proof."""
        while self._unproven:
            self._reuse.note_compile(self._unproven.popitem()[1])


def _is_hooked() -> bool:
    """Triton's hooks are told of the binary."""
    knobs = triton.knobs.runtime
    hooks = (getattr(knobs, name) for name in dir(knobs) if name.endswith("_hook"))
    return any(getattr(hook, "calls", hook) for hook in hooks)


def _may_fit(pipeline: TritonPipeline) -> bool:
    """It errs towards no: a wrong yes costs a new start, and a wrong no only a wait."""
    source, options = pipeline.source, pipeline.options
    if pipeline.gluon or options.num_ctas > 1 or options.num_warps > 32:
        return False
    sizes = (
        sum(math.prod(map(int, shape.split("x"))) * int(bits) for shape, bits in tensors) / 8
        for tensors in map(_TENSOR.findall, _OPERANDS.findall(source))
    )
    stages = max([options.num_stages, 1, *map(int, _STAGES.findall(source))])
    room = GPUS[f"sm_{pipeline.target.arch}"].shared_per_block
    return bool(2 * stages * max(sizes, default=0) <= room)


class Promised(CompiledKernel):  # type: ignore[misc]
    """Can be launched. Asked for anything else, it compiles and becomes Triton's own object."""

    __getattribute__ = object.__getattribute__  # 3.4's loads the binary
    function = packed_metadata = None

    def __init__(self, compiled: Compiled, source: Any, launcher: Callable[..., Any]) -> None:
        self.src, self.hash, self._compiled, self._launched = source, compiled.key, compiled, False
        self._launch = launcher(source, SimpleNamespace(hash=compiled.key))

    def __del__(self) -> None:
        pass

    @property
    def run(self) -> Any:
        self._launched = True
        return self._launch

    def launch_metadata(self, *arguments: Any) -> Any:
        hook = triton.knobs.runtime.launch_enter_hook
        return self._real().launch_metadata(*arguments) if getattr(hook, "calls", hook) else None

    def _init_handles(self) -> None:
        self._real()._init_handles()

    def __getattr__(self, name: str) -> Any:
        # Triton asks for `result` to tell a kernel from a future of one.
        if name == "result" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._real(), name)

    def _real(self) -> Any:
        compiled, launched = self._compiled, self._launched
        assert not compiled.kernel.compilation.death
        self.__dict__, self.__class__ = dict(vars(compiled.for_triton(self.src))), CompiledKernel
        if launched:
            self._init_handles()
        return self
