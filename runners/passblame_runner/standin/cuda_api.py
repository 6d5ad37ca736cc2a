"""`torch.cuda`, `torch.accelerator` and the build's flags, as they answer beside one real GPU."""

import collections
import contextlib
import functools
import inspect
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from passblame_runner.gpus import KIB, Gpu
from passblame_runner.standin import made_up, streams
from passblame_runner.standin.errors import Unsupported
from passblame_runner.standin.memory import usage
from passblame_runner.standin.mode import is_cuda

CUDA_VERSION = "12.8"  # the oldest that supports every GPU that the stand-in can be
CUDNN_VERSION = 91_002


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    max_threads_per_multi_processor: int
    L2_cache_size: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    gcnArchName: str
    clock_rate: int
    memory_clock_rate: int
    memory_bus_width: int
    shared_memory_per_block: int = 48 * KIB
    max_threads_per_block: int = 1024
    regs_per_multiprocessor: int = 65_536
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    pci_bus_id: int = 0
    pci_device_id: int = 0
    pci_domain_id: int = 0
    uuid: Any = uuid.UUID(int=0)  # noqa: RUF009


def _properties(gpu: Gpu) -> DeviceProperties:
    return DeviceProperties(
        gpu.name,
        *gpu.capability,
        total_memory=gpu.memory,
        multi_processor_count=gpu.multiprocessors,
        max_threads_per_multi_processor=gpu.threads_per_multiprocessor,
        L2_cache_size=gpu.l2_cache,
        shared_memory_per_block_optin=gpu.shared_per_block,
        shared_memory_per_multiprocessor=gpu.shared_per_block + KIB,  # the driver keeps 1 KiB
        gcnArchName=gpu.name,
        clock_rate=gpu.clocks.multiprocessor_khz,
        memory_clock_rate=gpu.clocks.memory_khz,
        memory_bus_width=gpu.clocks.memory_bus_bits,
    )


def _always(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def _refuse(what: str) -> Callable[..., Any]:
    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise Unsupported(f"it uses {what}")

    return refuse


def _set_device(device: Any) -> int:
    is_cuda(device)  # refuses a second GPU
    return 0


def _memory_stats(device: Any = None) -> dict[str, int]:
    stats: dict[str, int] = collections.defaultdict(int)
    for kind in ("allocated", "reserved", "active", "requested"):
        stats[f"{kind}_bytes.all.current"] = usage.current
        stats[f"{kind}_bytes.all.peak"] = _peak()
    return stats


def _peak(device: Any = None) -> Any:
    reason = "it measured peak memory, and the stand-in does not count torch's temporaries"
    return made_up.number(usage.peak, reason)


def _reset_peak(device: Any = None) -> None:
    usage.peak = usage.current


def _memory_info(device: Any = None) -> tuple[int, int]:
    return usage.capacity - usage.current, usage.capacity


def _shared_functions() -> dict[str, Any]:
    """What `torch.cuda` and `torch.accelerator` have in common."""
    return {
        "is_available": _always(True),
        "device_count": _always(1),
        "synchronize": _always(None),
        "current_stream": streams.current_stream,
        "set_stream": streams.set_stream,
        "empty_cache": _always(None),
        "memory_stats": _memory_stats,
        "memory_allocated": lambda device=None: usage.current,
        "memory_reserved": lambda device=None: usage.current,
        "max_memory_allocated": _peak,
        "max_memory_reserved": _peak,
        "reset_peak_memory_stats": _reset_peak,
        "reset_accumulated_memory_stats": _always(None),
    }


def _cuda_functions(gpu: Gpu) -> dict[str, Any]:
    return {
        "_initialized": True,
        "_lazy_init": _always(None),
        "_exchange_device": _set_device,
        "_maybe_exchange_device": _set_device,
        "_is_in_bad_fork": _always(False),
        "_sleep": _always(None),
        "init": _always(None),
        "is_initialized": _always(True),
        "current_device": _always(0),
        "set_device": _set_device,
        "get_device_properties": _always(_properties(gpu)),
        "get_device_name": _always(gpu.name),
        "get_device_capability": _always(gpu.capability),
        "get_arch_list": lambda: ["sm_{}{}".format(*gpu.capability)],
        "is_bf16_supported": _always(True),
        "is_tf32_supported": _always(True),
        "can_device_access_peer": _always(False),
        "ipc_collect": _always(None),
        "get_sync_debug_mode": _always(0),
        "set_sync_debug_mode": _always(None),
        "mem_get_info": _memory_info,
        "memory_summary": lambda *args, **kwargs: f"{usage.current} bytes allocated",
        "reset_max_memory_allocated": _reset_peak,
        "reset_max_memory_cached": _reset_peak,
        "set_per_process_memory_fraction": _always(None),
        "get_per_process_memory_fraction": _always(1.0),
        "get_allocator_backend": _always("native"),
        "_set_allocator_settings": _always(None),
        "_record_memory_history": _always(None),
        "Stream": streams.Stream,
        "Event": streams.Event,
        "ExternalStream": streams.external_stream,
        "get_stream_from_external": streams.external_stream,
        "StreamContext": streams.StreamContext,
        "default_stream": streams.default_stream,
        "is_current_stream_capturing": _always(False),
        "CUDAGraph": streams.CUDAGraph,
        "graph_pool_handle": _always((0, 0)),
        "make_graphed_callables": _refuse("CUDA graphs"),
        "cudart": _refuse("the CUDA runtime"),
        "current_blas_handle": _refuse("cuBLAS"),
        "caching_allocator_alloc": _refuse("a raw allocation"),
        **dict.fromkeys(
            ("utilization", "memory_usage", "temperature", "power_draw", "clock_rate"),
            _refuse("NVML"),
        ),
    }


def _accelerator_functions() -> dict[str, Any]:
    return {
        "current_accelerator": _always(torch.device("cuda")),
        "current_device_index": _always(0),
        "current_device_idx": _always(0),
        "set_device_index": _set_device,
        "set_device_idx": _set_device,
        "device_index": lambda device: contextlib.nullcontext(),
        "get_memory_info": _memory_info,
    }


def _replace(package: Any, submodules: str, functions: dict[str, Any]) -> None:
    """Replace the names that this release has, in the package and where it got them from."""
    modules = (package, *(getattr(package, name, None) for name in submodules.split()))
    for name, function in functions.items():
        holders = [each for each in modules if hasattr(each, name)]
        if holders and inspect.isfunction(function):
            function = _in_place_of(getattr(holders[0], name), function)
        for module in holders:
            setattr(module, name, function)


def _in_place_of(original: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo knows torch's functions by their identities and files, and would trace into ours."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    functools.update_wrapper(call, original)
    if inspect.isfunction(original):
        call.__code__ = call.__code__.replace(co_filename=original.__code__.co_filename)
    return call


def _claim_cuda_build() -> None:
    built = torch.backends.cuda.is_built()

    def is_built() -> bool:
        # Torch's own modules ask so as to learn which C symbols they can import.
        return built or not sys._getframe(1).f_globals.get("__name__", "").startswith("torch.")

    torch.backends.cuda.is_built = is_built
    torch.backends.cuda.is_flash_attention_available = _always(True)


def _refuse_profiling() -> None:
    profile = torch.autograd.profiler.profile
    original = profile.__init__

    @functools.wraps(original)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("use_device") == "cuda" or kwargs.get("use_cuda"):
            raise Unsupported("it profiles CUDA activity")
        original(self, *args, **kwargs)

    profile.__init__ = init


def _offer_cudnn() -> None:
    cudnn = torch.backends.cudnn
    for module in (cudnn, cudnn.m):  # a proxy, and the module behind it
        module.is_available = _always(True)
        module.version = _always(CUDNN_VERSION)
        module.is_acceptable = _always(False)  # or torch would hand recurrent layers to it
    if not hasattr(torch._C, "_cuda_get_cudnn_benchmark_limit"):
        torch._C._cuda_get_cudnn_benchmark_limit = _always(10)
        torch._C._cuda_set_cudnn_benchmark_limit = _always(None)


def install(gpu: Gpu) -> None:
    _replace(torch.cuda, "memory streams graphs", _shared_functions() | _cuda_functions(gpu))
    _replace(torch.accelerator, "memory", _shared_functions() | _accelerator_functions())
    markers = ("range_push", "range_pop", "range_start", "range_end", "mark")
    _replace(torch.cuda.nvtx, "", dict.fromkeys(markers, _always(0)))
    _replace(torch.cuda.profiler, "", dict.fromkeys(("start", "stop"), _always(None)))
    torch.version.cuda = torch.version.cuda or CUDA_VERSION
    torch.Stream, torch.Event = streams.Stream, streams.Event
    torch._C.Event = streams.Event  # compiled code makes its events so
    _claim_cuda_build()
    _refuse_profiling()
    _offer_cudnn()
    # Libraries call these directly, to save time.
    torch._C._cuda_getCurrentRawStream = lambda device: streams.current_stream().cuda_stream
    _replace(torch._C._dynamo, "utils", {"get_current_stream": streams.current_stream})
    torch._C._cuda_cudaCachingAllocator_is_enabled = _always(True)
    torch._C._cuda_getDevice = _always(0)
    torch._C._cuda_getDeviceCount = _always(1)
    torch._C._cuda_synchronize = torch._C._cuda_clearCublasWorkspaces = _always(None)
    torch._C._get_accelerator = _always(torch.device("cuda"))
