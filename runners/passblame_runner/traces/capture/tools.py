"""Checks that a tool is there and new enough, without importing it."""

import re
import sys
from importlib import metadata, util
from pathlib import Path

from passblame_runner.traces.capture.errors import CaptureError
from passblame_runner.traces.model import Tool

# Proton writes timelines, and times scopes inside kernels, from Triton 3.5 on.
MINIMUM = {Tool.IKET: (4, 6), Tool.PROTON: (3, 5), Tool.TORCH: (2, 1)}
_CUTLASS = ("nvidia-cutlass-dsl-libs-base", "nvidia-cutlass-dsl")
# The module to run, and the file in it that shows the profiler was built.
_PROFILERS = {Tool.PROTON: ("triton", "_C/libproton*"), Tool.TORCH: ("torch", "profiler")}
_LAUNCHER = """\
import sys
from importlib.metadata import EntryPoint
folder, value = sys.argv[1:3]
sys.path[0] = folder
sys.argv[:3] = ["run-iket"]
sys.exit(EntryPoint("run-iket", value, "console_scripts").load()())
"""


def check_profiler(tool: Tool) -> None:
    package, part = _PROFILERS[tool]
    spec = util.find_spec(package)
    if not spec or not spec.origin:
        raise CaptureError(f"tracing with {tool} needs {package}, which is not installed")
    # Torch's own builds of Triton have other names, and a source tree has no version at all.
    _check_version(tool, package, f"pytorch-{package}")
    if not any(Path(spec.origin).parent.glob(part)):
        raise CaptureError(f"this {package} was built without its profiler: it has no {part}")


def iket_command() -> list[str]:
    """Starts `run-iket` by its entry point: a wheel that is only unpacked has no script."""
    entry = next(iter(metadata.entry_points(group="console_scripts", name="run-iket")), None)
    version = _check_version(Tool.IKET, *([entry.dist.name] if entry and entry.dist else _CUTLASS))
    if not entry or not entry.dist:
        found = f"the CUTLASS DSL {version} has none" if version else "it is not installed"
        raise CaptureError(
            f"tracing with iket needs `run-iket`, and {found}: "
            f"install {_CUTLASS[0]} (4.6 to 4.8 have it)"
        )
    folder = entry.dist.locate_file("nvidia_cutlass_dsl/dsl_packages")
    return [sys.executable, "-c", _LAUNCHER, str(folder), entry.value]


def _check_version(tool: Tool, *distributions: str) -> str | None:
    for name in distributions:
        try:
            version = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < MINIMUM[tool]:
            least = ".".join(map(str, MINIMUM[tool]))
            raise CaptureError(f"tracing with {tool} needs {name} {least} or newer, not {version}")
        return version
    return None
