"""TVM's entry in the table of fronts."""

import os
import re
import sys

from passblame_runner import tvm_releases
from passblame_runner.capture.front import Context, Front, Hooks, Packages, Rerun
from passblame_runner.records import Compiler, Oracle
from passblame_runner.tvm_releases import FFI, TVM

TITLE = "TVM"
# What TVM says when a test reaches for a GPU that is not there, or passes the stand-in's tensors.
LACKS_GPU = re.compile(
    r"Device API (cuda|cuda_host) is not enabled|device_type[^`]*`[^`]*`,\s+expected cuda"
    r"|CUDA runtime (is )?not|no CUDA-capable device|CUDA_ERROR_(NO_DEVICE|NOT_INITIALIZED)"
    r"|CUDA driver version is insufficient"
)


def _describe(imported: str | None, packages: Packages) -> Compiler:
    # A source tree on the path is no package.
    return Compiler(TVM, TITLE, imported or packages.get(TVM), Oracle.TEST, (FFI,))


def _notes(version: str | None, packages: Packages) -> tuple[str, ...]:
    if conflict := tvm_releases.ffi_conflict(packages):
        pair = f"TVM {version} does not work with {FFI} {conflict.found}"
        return (f"{pair}: install {conflict.wanted}.",)
    if version and not tvm_releases.series(version):
        first, *_, last = tvm_releases.FFI_RELEASES
        unknown = f"TVM {version} is not a release that passblame knows"
        return (f"{unknown} ({first} to {last}); it was tried.",)
    return ()


def _needs_gpu(error: BaseException | None) -> str | None:
    no_gpu = "tvm" in sys.modules and os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    return "it runs CUDA code" if no_gpu and LACKS_GPU.search(str(error)) else None


def _hooks(context: Context) -> Hooks:
    from passblame_runner.capture.tvm.hooks import TvmHooks

    return TvmHooks(context)


def _rerun(context: Context) -> Rerun:
    from passblame_runner.capture.tvm.rerun import TvmRerun

    return TvmRerun(context)


FRONT = Front(TVM, TITLE, "tvm", _describe, _notes, _hooks, needs_gpu=_needs_gpu, rerun=_rerun)
