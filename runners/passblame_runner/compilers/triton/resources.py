"""The resources of a compile that lies in the cache, measured once and kept beside it."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from passblame_runner.compilers.resources import measure
from passblame_runner.compilers.triton import origin
from passblame_runner.records import Resources

KEPT = "resources.json"


def measured(folder: Path, arch: str) -> Resources | None:
    """`folder` holds a `TritonPipeline`'s outputs. None if the compile left no binary."""
    try:
        return _measured(folder, arch)
    except (OSError, ValueError, KeyError):
        return None


def origin_of(pipeline: Any) -> dict[str, Any]:
    """The fields of its resources that no binary shows."""
    try:
        code = origin.code_identity(pipeline.kernel)
        return {"code": code, "settings": origin.settings(pipeline.kernel, pipeline.options)}
    except Exception:  # libraries subclass Triton's kernels, and that must not fail their tests
        return {}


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
