"""A Triton driver that answers as one real GPU and hands each launch to us."""

from collections.abc import Callable
from typing import Any

from triton.backends.nvidia.driver import CudaDriver

from passblame_runner.compilers.cubin import read_cubin
from passblame_runner.compilers.triton.pipeline import target_for
from passblame_runner.gpus import GPUS

REGISTERS_PER_BLOCK = 65_536


class _Utils:
    def __init__(self, arch: str) -> None:
        self._gpu = GPUS[arch]

    def get_device_properties(self, device: Any) -> dict[str, int]:
        return {
            "max_shared_mem": self._gpu.shared_per_block,
            "max_num_regs": REGISTERS_PER_BLOCK,
            "multiprocessor_count": self._gpu.multiprocessors,
            "warpSize": 32,
            "sm_clock_rate": self._gpu.clocks.multiprocessor_khz,
            "mem_clock_rate": self._gpu.clocks.memory_khz,
            "mem_bus_width": self._gpu.clocks.memory_bus_bits,
        }

    def load_binary(self, name: str, cubin: bytes, *_: Any) -> tuple[int, int, int, int, int]:
        """Module, function, registers, spills and most threads. Suites size grids by registers."""
        return 1, 1, read_cubin(cubin).registers or 32, 0, 1024

    def unload_module(self, module: Any) -> None:
        pass

    def set_printf_fifo_size(self, size: int) -> None:
        pass


class StandInDriver(CudaDriver):  # type: ignore[misc]
    def __init__(self, arch: str, launcher: Callable[..., Any]) -> None:
        self._arch = arch
        self.utils = _Utils(arch)
        self.launcher_cls = launcher

    def get_current_target(self) -> Any:
        return target_for(self._arch)

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return GPUS[self._arch].capability

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: Any) -> None:
        pass

    def get_current_stream(self, device: Any = None) -> int:
        return 0


def untimed(function: Callable[[], Any], *_: Any, quantiles: Any = None, **options: Any) -> Any:
    """Takes `do_bench`'s place: runs the function once, and makes up no time."""
    from passblame_runner.standin import made_up  # and so torch, which `do_bench` needs too

    function()
    time = made_up.number(float("nan"), "it checks a time that `do_bench` measures")
    if quantiles is not None and len(quantiles) > 1:
        return [time] * len(quantiles)
    return [time] if options.get("return_mode") == "all" else time
