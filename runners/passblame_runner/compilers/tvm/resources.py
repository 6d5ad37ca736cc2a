"""What a compile's CUDA kernels ask of the GPU, and whether they could be launched."""

import dataclasses
import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from passblame_runner.compilers.observed import Compile
from passblame_runner.compilers.resources import WARP, measure, resident_blocks
from passblame_runner.gpus import GPUS
from passblame_runner.processes.fork import Parent, isolated
from passblame_runner.records import Kind, Problem, Resources

TOOL_SECONDS = 300
UNDETECTED_ARCH = "sm_50"  # what TVM takes when it is told none and sees no GPU
ENTRY = re.compile(r"\.entry\s+(\w+)")
STATIC_SHARED = re.compile(r"^\s*\.shared\s[^\n]*?(?:\.[bsuf](\d+))\s+\S+?(?:\[(\d+)\])?;", re.M)


@dataclass(frozen=True)
class Kernel:
    name: str
    arch: str
    threads: int
    dynamic: int | None  # bytes of shared memory that its launch asks for
    needed: int  # by its dynamic allocations


@dataclass(frozen=True)
class Measured:
    resources: Resources | None = None
    problems: tuple[Problem, ...] = ()
    note: str | None = None


def measured(compile: Compile, default_arch: str) -> Measured:
    """A compile with several kernels has the most that any asks for, and all their instructions."""
    kernels = [Kernel(**each) for each in compile.facts.get("kernels", ())]
    if not (source := compile.facts.get("cuda")):
        return Measured()
    if not kernels:
        return Measured(note="Some CUDA code was not measured, as no launch of it was found.")
    target = default_arch if kernels[0].arch in ("", UNDETECTED_ARCH) else kernels[0].arch
    arch = target.rstrip("af")
    outputs = _machine_code(source, target)
    static = _static_shared(outputs["ptx"].decode(errors="replace")) if outputs else {}
    shared = max((each.dynamic or 0) + static.get(each.name, 0) for each in kernels)
    warps = min(-(-each.threads // WARP) for each in kernels) or 1
    if outputs:
        resources = measure(outputs, {"num_warps": warps, "shared": shared}, arch)
    else:
        binary = hashlib.sha256(repr((source, warps, shared)).encode()).hexdigest()[:16]
        gpu = GPUS.get(arch, GPUS[default_arch])
        blocks = resident_blocks(gpu, warps, 0, shared)
        occupancy = round(100 * blocks * warps * WARP / gpu.threads_per_multiprocessor)
        resources = Resources(
            binary, warps=warps, shared=shared, blocks=blocks, occupancy=occupancy
        )
    flags = compile.steps[-1].flags if compile.steps else ""
    problems = {p.fault: p for k in kernels for p in _problems(k, static.get(k.name, 0), arch)}
    return Measured(
        dataclasses.replace(resources, code=compile.source, settings=flags),
        tuple(problems.values()),
        None if outputs else "Neither NVRTC nor nvcc built some CUDA code, so it has no registers.",
    )


def _problems(kernel: Kernel, static: int, arch: str) -> Iterator[Problem]:
    if kernel.dynamic is None:
        return
    if kernel.dynamic < kernel.needed:
        message = (
            f"`{kernel.name}` is launched with {kernel.dynamic:,} bytes of dynamic shared memory, "
            f"and its allocations need {kernel.needed:,}"
        )
        yield Problem(Kind.RESOURCES, message, fault="shared-memory-too-small")
    if arch in GPUS and (total := kernel.dynamic + static) > (most := GPUS[arch].shared_per_block):
        message = f"`{kernel.name}` needs {total:,} bytes of shared memory, and {arch} has {most:,}"
        yield Problem(Kind.RESOURCES, message, fault="shared-memory")


def _static_shared(ptx: str) -> dict[str, int]:
    parts = ENTRY.split(ptx)[1:]
    return {
        name: sum(int(bits) // 8 * int(count or 1) for bits, count in STATIC_SHARED.findall(body))
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    }


@functools.lru_cache(maxsize=64)
def _machine_code(source: str, arch: str) -> dict[str, bytes] | None:
    """As TVM itself would build it on a GPU, or else with the other of NVRTC and nvcc."""
    preferred = os.environ.get("TVM_CUDA_COMPILE_MODE", "nvrtc").lower()
    with tempfile.TemporaryDirectory(prefix="passblame-") as folder:
        files = {form: Path(folder, form) for form in ("ptx", "cubin")}
        for tool in dict.fromkeys((preferred, "nvcc", "nvrtc")):
            work = functools.partial(_build, source, arch, tool, files)
            if isolated(work, TOOL_SECONDS, limit_memory=False).error is None:
                return {form: file.read_bytes() for form, file in files.items()}
    return None


def _build(source: str, arch: str, tool: str, files: dict[str, Path], parent: Parent) -> None:
    from tvm.support.nvcc import compile_cuda
    from tvm.target import Target

    with Target({"kind": "cuda", "arch": arch}):
        for form, file in files.items():
            file.write_bytes(compile_cuda(source, target_format=form, arch=arch, compiler=tool))
