"""One GPU: its context, its memory and its lock. Its settings are never changed."""

import ctypes
import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passblame_runner import cards

# cuda-python 13 binds only the event timer that drivers have from this version on.
NEW_TIMER = 12_080


class NoGpu(RuntimeError):
    pass


class DeviceError(RuntimeError):
    """The driver refused a call, or a kernel faulted or hung."""


class Gpu:
    def __init__(self, ordinal: int | None = None) -> None:
        """By default the one that this thread is using. One that uses none is given the first."""
        try:
            from cuda.bindings import driver
        except ImportError as error:
            raise NoGpu("cuda-python is not installed: `pip install cuda-python`") from error
        self.api = driver
        try:
            self.call("cuInit", 0)
            in_use = int(self.call("cuCtxGetDevice")) if self._has_context() else None
            self.ordinal = (in_use or 0) if ordinal is None else ordinal
            self.device = self.call("cuDeviceGet", self.ordinal)
        except (RuntimeError, OSError) as error:
            raise NoGpu(f"no GPU can be used: {error}") from error
        if in_use != self.ordinal:
            self.call("cuCtxSetCurrent", self.call("cuDevicePrimaryCtxRetain", self.device))
        self.driver_version: int = self.call("cuDriverGetVersion")
        self.bus = self.call("cuDeviceGetPCIBusId", 16, self.device).split(b"\0")[0].decode()
        self.stream = self.call("cuStreamCreate", 0)
        self.l2_bytes: int = self.attribute("L2_CACHE_SIZE")

    def call(self, name: str, *arguments: Any) -> Any:
        if name == "cuEventElapsedTime" and self.driver_version < NEW_TIMER:
            return _elapsed_by_old_timer(*arguments)
        status, *results = getattr(self.api, name)(*arguments)
        if status:
            raise DeviceError(f"{status.name} in {name}")
        return results[0] if len(results) == 1 else results

    def _has_context(self) -> bool:
        return bool(int(self.call("cuCtxGetCurrent")))

    def attribute(self, name: str) -> Any:
        which = getattr(self.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return self.call("cuDeviceGetAttribute", which, self.device)

    def allocate(self, size: int, owner: ExitStack) -> int:
        address = int(self.call("cuMemAlloc", max(size, 1)))
        owner.callback(self.api.cuMemFree, address)
        return address

    def upload(self, address: int, data: NDArray[np.uint8]) -> None:
        if data.size:
            self.call("cuMemcpyHtoD", address, data.ctypes.data, data.size)

    def download(self, address: int, data: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if data.size:
            self.call("cuMemcpyDtoH", data.ctypes.data, address, data.size)
        return data

    def wait(self, seconds: float, stream: Any = None) -> None:
        """Until the stream is idle. The driver's own wait cannot be given up."""
        started = time.monotonic()
        stream = self.stream if stream is None else stream
        busy = self.api.CUresult.CUDA_ERROR_NOT_READY
        while (status := self.api.cuStreamQuery(stream)[0]) == busy:
            waited = time.monotonic() - started
            if waited > seconds:
                raise Hung(f"the kernel hangs: no end after {seconds:g} s")
            time.sleep(min(waited / 20, 0.01))
        if status:
            raise DeviceError(f"the kernel faults on the GPU: {status.name}")


def _elapsed_by_old_timer(start: Any, end: Any) -> float:
    milliseconds, events = ctypes.c_float(), (ctypes.c_void_p(int(each)) for each in (start, end))
    if status := ctypes.CDLL(cards.DRIVER).cuEventElapsedTime(ctypes.byref(milliseconds), *events):
        raise DeviceError(f"error {status} in cuEventElapsedTime")
    return milliseconds.value


class Hung(DeviceError):
    """Whatever frees memory would now wait for ever, so the process has to end."""


@contextmanager
def open_gpu() -> Iterator[Gpu]:
    """Waits until no other job is timing on the GPU."""
    gpu = Gpu()
    # The device file is the one thing that jobs share across users, sandboxes and folders.
    lock = os.open(_device_file(gpu.bus), os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield gpu
    finally:
        os.close(lock)


def _device_file(bus: str) -> str:
    try:
        about = Path("/proc/driver/nvidia/gpus", bus.lower(), "information").read_text()
    except OSError:
        about = ""
    minor = re.search(r"Device Minor:\s*(\d+)", about)
    own = [f"/dev/nvidia{minor[1]}"] if minor else []
    return next(filter(os.path.exists, [*own, "/dev/nvidiactl", "/dev/dxg"]), "/dev/null")
