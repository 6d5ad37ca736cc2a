"""Takes the place of `triton.compile`: isolated compiles, in a cache that is not Triton's."""

import dataclasses
import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triton.compiler import compiler
from triton.runtime.errors import PTXASError

from passblame_runner.blame.by_execution.compiled_kernel import CompiledKernel
from passblame_runner.compilers.stepped import Compilation, Death, Plan, Step
from passblame_runner.compilers.triton.pipeline import TritonPipeline
from passblame_runner.compilers.triton.resources import resources_of
from passblame_runner.records import Resources

INDEX = "index"


@dataclass(frozen=True)
class Compiled:
    key: str
    kernel: CompiledKernel
    folder: Path
    resources: Resources | None  # None for a compile that died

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

    def compile(self, source: Any, target: Any, options: dict[str, Any]) -> Compiled:
        pipeline = TritonPipeline(source, target, options, self._pass_seconds)
        key = pipeline.key()
        if key not in self.by_key:
            folder = self._cache / key
            compilation = _load(folder)
            if compilation is None:
                compilation = pipeline.compile(Plan())
                if not compilation.death:
                    _store(folder, key, pipeline.source, compilation)
            resources = resources_of(pipeline, folder)
            pipeline.release()
            # The other outputs are on disk, and only Triton reads them.
            outputs = {stage: text for stage, text in compilation.outputs.items() if stage == "ptx"}
            lean = dataclasses.replace(compilation, outputs=outputs)
            self.by_key[key] = Compiled(key, CompiledKernel(pipeline, lean), folder, resources)
        return self.by_key[key]


def error_for(death: Death) -> Exception:
    """What the test would have caught. The autotuner passes over a config that ptxas rejects."""
    name = death.run.name if death.run else death.stage
    if name == "ptxas" and not death.hung:
        error: Exception = PTXASError(death.message)
        return error
    return RuntimeError(f"PassManager::run failed in {name}: {death.message}")


def _load(folder: Path) -> Compilation | None:
    if not folder.exists():
        return None
    try:
        index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
        whole = all((folder / name).stat().st_size == size for name, size in index["files"].items())
        steps = tuple(Step.from_row(row) for row in index["steps"])
        if whole:
            metadata = json.loads((folder / "kernel.json").read_bytes())
            outputs = {path.suffix[1:]: path.read_bytes() for path in folder.glob("kernel.ptx")}
            return Compilation(steps, index["last"], None, metadata, outputs)
    except (OSError, ValueError, KeyError, TypeError):
        pass
    shutil.rmtree(folder, ignore_errors=True)
    return None


def _store(folder: Path, key: str, source: str, compilation: Compilation) -> None:
    files = {f"kernel.{stage}": output for stage, output in compilation.outputs.items()}
    files["kernel.source"] = source.encode()
    files["kernel.json"] = json.dumps({**compilation.metadata, "hash": key}).encode()
    index = {
        "files": {name: len(content) for name, content in files.items()},
        "steps": [step.to_row() for step in compilation.steps],
        "last": compilation.last,
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(dir=folder.parent, prefix="partial-"))
    for name, content in {**files, INDEX: json.dumps(index).encode()}.items():
        (partial / name).write_bytes(content)
    try:
        os.rename(partial, folder)
    except OSError:  # another worker stored it first
        shutil.rmtree(partial)
