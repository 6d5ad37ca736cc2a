"""The resources of a compile that lies in the cache, measured once and kept beside it."""

import contextlib
import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from passblame_runner.compilers.resources import measure
from passblame_runner.compilers.triton import origin
from passblame_runner.records import Resources

KEPT = "resources.json"


def resources_of(pipeline: Any, folder: Path) -> Resources | None:
    """`folder` holds the `TritonPipeline`'s outputs. None if the compile left no binary."""
    try:
        resources = _measured(folder, f"sm_{pipeline.target.arch}")
    except (OSError, ValueError, KeyError):
        return None
    try:
        code = origin.code_identity(pipeline.kernel)
        settings = origin.settings(pipeline.kernel, pipeline.options)
    except Exception:  # libraries subclass Triton's kernels, and that must not fail their tests
        return resources
    return dataclasses.replace(resources, code=code, settings=settings)


def _measured(folder: Path, arch: str) -> Resources:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return Resources(**json.loads((folder / KEPT).read_bytes()))
    outputs = {stage: (folder / f"kernel.{stage}").read_bytes() for stage in ("ptx", "cubin")}
    resources = measure(outputs, json.loads((folder / "kernel.json").read_bytes()), arch)
    with contextlib.suppress(OSError):  # a cache that is read-only is only slower
        partial = folder / f".{KEPT}.{os.getpid()}"
        partial.write_text(json.dumps(vars(resources)), encoding="utf-8")
        partial.replace(folder / KEPT)
    return resources
