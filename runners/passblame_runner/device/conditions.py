"""Clocks, throttling and other users of the GPU, read through NVML while kernels are timed."""

import ctypes
from typing import Any

SM_CLOCK = 1
THROTTLES = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20: "temperature",
    0x40: "temperature",
    0x80: "power brake",
}


class Conditions:
    """Stays empty where the driver has no NVML."""

    def __init__(self, bus: str) -> None:
        self.forget()
        self._handle = ctypes.c_void_p()
        self._nvml: Any = None
        try:
            nvml = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:
            return
        find = nvml.nvmlDeviceGetHandleByPciBusId_v2
        if not nvml.nvmlInit_v2() and not find(bus.encode(), ctypes.byref(self._handle)):
            self._nvml = nvml

    def forget(self) -> None:
        self.clocks: list[int] = []
        self.throttled: set[str] = set()
        self.other_processes = 0

    def sample(self) -> None:
        if self._nvml is None:
            return
        clock, reasons, count = ctypes.c_uint(), ctypes.c_ulonglong(), ctypes.c_uint()
        if not self._nvml.nvmlDeviceGetClockInfo(self._handle, SM_CLOCK, ctypes.byref(clock)):
            self.clocks.append(clock.value)
        self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle, ctypes.byref(reasons))
        self.throttled |= {name for bit, name in THROTTLES.items() if reasons.value & bit}
        # Given no room for the list, it only counts. One of them is this process.
        self._nvml.nvmlDeviceGetComputeRunningProcesses_v3(self._handle, ctypes.byref(count), None)
        self.other_processes = max(self.other_processes, count.value - 1)
