"""Replays a saved launch in a process of its own, since a fault leaves a CUDA context unusable.

`python -m passblame_runner.device.isolated_launch FOLDER NAME TIMES SECONDS GPU` runs the binary
NAME on fresh inputs TIMES times, and writes what each run left in memory.
"""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from passblame_runner import calls
from passblame_runner.device import runnable
from passblame_runner.device.gpu import DeviceError, Gpu
from passblame_runner.device.kernel import Kernel, relocated

Memory = list[NDArray[np.uint8]]  # one entry for each of `calls.storages`

KERNEL_FAILED = 3
START_SECONDS = 120
SANITIZER_SLOWDOWN = 10


@dataclass(frozen=True)
class Replay:
    results: list[Memory]  # the distinct ones
    fault: str | None = None  # the kernel faulted or hung


def replay(folder: Path, name: str, times: int, seconds: float, gpu: int = 0) -> Replay:
    """Raises DeviceError if the launch could not be started at all."""
    done = _run([], folder, name, times, seconds, gpu)
    last_line = (done.stdout.strip().splitlines() or ["it ended in silence"])[-1]
    if done.returncode not in (0, KERNEL_FAILED):
        raise DeviceError(f"the launch could not be replayed: {last_line}")
    results = []
    for path in sorted(folder.glob(f"{name}-result-*.npz")):
        with np.load(path) as arrays:
            results.append([arrays[f"arr_{at}"] for at in range(len(arrays.files))])
        path.unlink()
    return Replay(results, last_line if done.returncode else None)


def sanitizer_view(folder: Path, name: str, tool: str, seconds: float, gpu: int) -> str | None:
    """What compute-sanitizer says of the launch, where it is installed."""
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
    program = shutil.which("compute-sanitizer", path=path)
    if program is None:
        return None
    prefix = [program, "--tool", tool, "--print-limit", "5", "--show-backtrace", "no"]
    try:
        done = _run(prefix, folder, name, 1, seconds * SANITIZER_SLOWDOWN, gpu)
    except DeviceError as error:
        return f"compute-sanitizer --tool {tool}: {error}"
    lines = [line for line in done.stdout.splitlines() if line.startswith("=====")]
    return "\n".join([f"compute-sanitizer --tool {tool}", *lines])


def _run(
    prefix: list[str], folder: Path, name: str, times: int, seconds: float, gpu: int
) -> "subprocess.CompletedProcess[str]":
    arguments = map(str, (folder, name, times, seconds, gpu))
    command = [*prefix, sys.executable, "-m", __name__, *arguments]
    try:
        return subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=START_SECONDS + times * seconds,
        )
    except subprocess.TimeoutExpired as error:
        raise DeviceError("the replay did not end") from error


def main(folder: Path, name: str, times: int, seconds: float, ordinal: int) -> int:
    launch = runnable.load(folder, name)
    storages = calls.storages(launch.call)
    gpu, owner = Gpu(ordinal), ExitStack()  # never closed: the process ends instead
    addresses = {storage: gpu.allocate(storage.data.size, owner) for storage in storages}
    inputs = [relocated(launch.call, storage, addresses) for storage in storages]
    kernel = Kernel(gpu, launch, addresses, owner)
    seen: list[Memory] = []
    for _ in range(times):
        for storage, data in zip(storages, inputs, strict=True):
            gpu.upload(addresses[storage], data)
        kernel.launch()
        try:
            gpu.wait(seconds)
        except DeviceError as error:
            print(error, flush=True)
            return KERNEL_FAILED
        memory = []
        for storage, data in zip(storages, inputs, strict=True):
            left = gpu.download(addresses[storage], np.empty_like(data))
            memory.append(storage.data if np.array_equal(left, data) else left)
        if not any(all(map(np.array_equal, memory, earlier)) for earlier in seen):
            np.savez(folder / f"{name}-result-{len(seen)}.npz", *memory)
            seen.append(memory)
    return 0


if __name__ == "__main__":
    _, folder, name, times, seconds, ordinal = sys.argv
    status = main(Path(folder), name, int(times), float(seconds), int(ordinal))
    if status:
        os._exit(status)  # an orderly exit would wait for a kernel that hangs
