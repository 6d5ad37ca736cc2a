"""Takes the place of `triton.compile`: isolated compiles, in a cache that is not Triton's."""

import contextlib
import dataclasses
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from triton.compiler import compiler
from triton.runtime.errors import PTXASError

from passblame_runner.blame.by_execution.compiled_kernel import CompiledKernel
from passblame_runner.compilers.stepped import Compilation, Death, Plan
from passblame_runner.compilers.triton import cache, resources
from passblame_runner.compilers.triton.pipeline import TritonPipeline
from passblame_runner.compilers.triton.trail import build_of
from passblame_runner.records import Build, Resources


class Compiled:
    """It is compiled when its `kernel` is first asked for."""

    def __init__(self, key: str, pipeline: TritonPipeline, folder: Path) -> None:
        self.key, self.pipeline, self.folder = key, pipeline, folder
        self.source = CompiledKernel(pipeline, Compilation((), None))  # enough to run its source
        # Set once a test has been told that it compiles and fits, and called if that is not so.
        self.break_promise: Callable[[], NoReturn] | None = None
        self.measured: Resources | None = None
        self._origin = resources.origin_of(pipeline)

    @property
    def is_built(self) -> bool:
        return "kernel" in vars(self)

    @cached_property
    def kernel(self) -> CompiledKernel:
        compilation = cache.kept(self.folder, self.pipeline.source, self._compile)
        self.pipeline.release()
        if self.break_promise and (compilation.death or not self.fits()):
            self.break_promise()
        self.measured = resources.measured(self.folder, f"sm_{self.pipeline.target.arch}")
        # The other outputs are on disk, and only Triton reads them.
        outputs = {stage: text for stage, text in compilation.outputs.items() if stage == "ptx"}
        lean = dataclasses.replace(compilation, outputs=outputs, trail=None)
        return dataclasses.replace(self.source, compilation=lean)

    def _compile(self) -> Compilation:
        # A test may have changed a variable or a global since the promise.
        if self.break_promise and not self.pipeline.is_unchanged():
            self.break_promise()
        return self.pipeline.compile(Plan())

    def resources(self) -> Resources | None:
        """None for a compile that died."""
        if self.measured is None and self.kernel.compilation.death:
            return None
        return self.measured and dataclasses.replace(self.measured, **self._origin)

    def build(self, compiler: str | None) -> Build | None:
        resources = self.resources()
        with contextlib.suppress(OSError, ValueError):
            trail = json.loads((self.folder / cache.TRAIL).read_bytes())
            return build_of(trail, resources, compiler) if resources and trail else None
        return None

    def fits(self) -> bool:
        with contextlib.suppress(Exception):  # whatever it is, a launch would raise it too
            self.for_triton(self.pipeline.kernel)._init_handles()
            return True
        return False

    def binary(self) -> tuple[bytes, dict[str, Any]]:
        metadata = json.loads((self.folder / "kernel.json").read_bytes())
        return (self.folder / "kernel.cubin").read_bytes(), metadata

    def for_triton(self, source: Any) -> Any:
        """Triton's own kernel object, which loads and launches through the active driver."""
        files = {path.name: str(path) for path in self.folder.glob("kernel.*")}
        return compiler.CompiledKernel(source, files, self.key)


class Kernels:
    def __init__(self, cache: Path, pass_seconds: float) -> None:
        self._cache, self._pass_seconds = cache, pass_seconds
        self.by_key: dict[str, Compiled] = {}

    def find(self, source: Any, target: Any, options: dict[str, Any]) -> Compiled:
        """Runs the frontend, and no more."""
        pipeline = TritonPipeline(source, target, options, self._pass_seconds)
        key = pipeline.key()
        if key not in self.by_key:
            self.by_key[key] = Compiled(key, pipeline, self._cache / key)
        return self.by_key[key]


def error_for(death: Death) -> Exception:
    """What the test would have caught. The autotuner passes over a config that ptxas rejects."""
    name = death.run.name if death.run else death.stage
    if name == "ptxas" and not death.hung:
        error: Exception = PTXASError(death.message)
        return error
    return RuntimeError(f"PassManager::run failed in {name}: {death.message}")
