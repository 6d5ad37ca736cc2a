"""Receives Triton's compiles and launches, and has each judged."""

import inspect
import linecache
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from triton.compiler.compiler import ASTSource
from triton.runtime.driver import driver
from triton.runtime.errors import OutOfResources

from passblame_runner import calls
from passblame_runner.artifacts import one_line
from passblame_runner.blame.judge import Judge, Judgement
from passblame_runner.capture.recorder import OpenLaunch, Recorder
from passblame_runner.capture.triton import arguments
from passblame_runner.capture.triton.kernels import Compiled, Kernels, error_for
from passblame_runner.records import Kind, Location, Problem
from passblame_runner.semantics.model import Call, NotJudged

GRID_LIMITS = (2**31 - 1, 65_535, 65_535)


@dataclass
class Trial:
    """An autotune trial, which must leave the test's memory alone."""

    execute: bool  # False only asks whether the config compiles and fits
    call: Call | None = None  # with the results, if it was executed whole


class Launches:
    def __init__(self, kernels: Kernels, judge: Judge, recorder: Recorder, arch: str) -> None:
        self.kernels, self.judge, self.recorder, self.arch = kernels, judge, recorder, arch
        self.trial: Trial | None = None
        self.after_launch: Callable[[Call], None] | None = None
        self._crashes: dict[str, Problem] = {}
        self._judged: dict[tuple[str, bytes], Judgement] = {}

    @contextmanager
    def open(self, jit: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[OpenLaunch]:
        function = jit
        while not inspect.isfunction(function):
            function = function.fn
        name = f"{function.__module__}.{function.__qualname__}"
        shapes = arguments.shapes(jit.arg_names, args, kwargs)
        with self.recorder.launch(name, _definition(function), shapes) as launch:
            try:
                yield launch
            except OutOfResources as error:
                message = (
                    f"needs {error.required:,} of {error.name}, and {self.arch} has {error.limit:,}"
                ).replace(" of shared", " bytes of shared")
                problem = Problem(Kind.RESOURCES, message, fault=error.name.replace(" ", "-"))
                launch.judgements.append(Judgement(excusable=(problem,), reason=f"it {message}"))
                raise

    def compile(self, source: Any, target: Any = None, options: Any = None, **_: Any) -> Any:
        target = target or driver.active.get_current_target()
        compiled = self.kernels.compile(source, target, options or {})
        death = compiled.subject.compilation.death
        if death is None:
            return compiled.for_triton(source)
        with self.open(source.fn, (), {}) as launch:
            if compiled.key not in self._crashes:
                self._crashes[compiled.key] = self.judge.crash(
                    launch.kernel, compiled.subject, death
                )
            crash, reason = (self._crashes[compiled.key],), "its compile failed"
            # A test can catch an exception, but not an abort.
            launch.judgements.append(
                Judgement(problems=crash, reason=reason)
                if death.fatal
                else Judgement(excusable=crash, reason=reason)
            )
        raise error_for(death)

    def launcher(self, source: Any, metadata: Any) -> Callable[..., None]:
        """Stands for the C launcher that Triton would build for this kernel."""

        def launch(x: int, y: int, z: int, *rest: Any) -> None:
            _, _, _, description, on_enter, on_exit, *values = rest
            grid = (int(x), int(y), int(z))
            if min(grid) <= 0:
                return
            if any(size > limit for size, limit in zip(grid, GRID_LIMITS, strict=True)):
                raise RuntimeError(f"Triton Error [CUDA]: invalid argument (a grid of {grid})")
            if not isinstance(source, ASTSource) or metadata.hash not in self.kernels.by_key:
                self.recorder.incomplete = f"`{metadata.name}` was not compiled from Python source"
                return
            if on_enter:
                on_enter(description)
            if self.trial is None or self.trial.execute:
                self._launch(self.kernels.by_key[metadata.hash], source, grid, values)
            if on_exit:
                on_exit(description)

        return launch

    def _launch(
        self, compiled: Compiled, source: Any, grid: tuple[int, int, int], values: Sequence[Any]
    ) -> None:
        with self.open(source.fn, values, {}) as launch:
            launch.grid = grid
            try:
                call = arguments.make_call(source, grid, values)
            except NotJudged as error:
                judgement = Judgement(reason=str(error), whole=False)
            else:
                call = calls.moved(call, calls.copy_of) if self.trial else call
                judgement = self._judge(launch, compiled, call)
            launch.judgements.append(judgement)
            if self.trial:
                self.trial.call = call if judgement.whole else None
            elif not judgement.whole:
                why = "only sampled" if judgement.sampled else f"not executed: {judgement.reason}"
                name = launch.kernel.rsplit(".", 1)[-1]
                self.recorder.incomplete = self.recorder.incomplete or f"`{name}` was {why}"
            elif self.after_launch:
                self.after_launch(call)

    def _judge(self, launch: OpenLaunch, compiled: Compiled, call: Call) -> Judgement:
        key = (compiled.key, arguments.identity(call))
        try:
            if key in self._judged:
                return self.judge.repeat(compiled.subject, call, self._judged[key])
            judgement = self.judge.launch(launch.kernel, compiled.subject, call)
        except Exception as error:  # our own fault must never read as the test's
            traceback.print_exc()
            reason = one_line(f"passblame failed: {type(error).__name__}: {error}")
            return Judgement(reason=reason, whole=False)
        if not launch.tainted and (judgement.whole or judgement.sampled):
            self._judged[key] = judgement
        return judgement


def _definition(function: Any) -> Location:
    """The `def` line, past the decorators."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename)
    for line in range(code.co_firstlineno, len(lines) + 1):
        if lines[line - 1].lstrip().startswith("def "):
            return Location(code.co_filename, line)
    return Location(code.co_filename, code.co_firstlineno)
