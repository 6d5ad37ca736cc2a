"""A binary loaded on the GPU with its arguments bound, ready to be launched many times."""

import ctypes
import math
import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passblame_runner import calls
from passblame_runner.compilers.cubin import parameter_sizes
from passblame_runner.device.gpu import DeviceError, Gpu
from passblame_runner.device.runnable import Runnable
from passblame_runner.semantics.model import Call, Descriptor, NotJudged, Storage, Tensor
from passblame_runner.semantics.ptx import parameters, tensor_maps

DEFAULT_SHARED_BYTES = 48 << 10
# Triton numbers three TMA element types as the device does, and the driver otherwise.
HOST_TMA_TYPES = {8: 10, 9: 8, 10: 9}
TMA_TF32, TMA_L2_128_BYTES = 11, 2
# Drivers up to this one set a bit in the map of a small tensor that can make TMA fault. Triton's
# launcher clears it from 3.7 on, and a replay must run as the launch did.
LAST_FAULTY_DRIVER, FIRST_MENDING_TRITON = 13_010, (3, 7)
SMALL_TENSOR_BYTES, FAULTY_BIT = 128 << 10, 85


class Kernel:
    def __init__(
        self, gpu: Gpu, runnable: Runnable, addresses: dict[Storage, int], owner: ExitStack
    ) -> None:
        self._gpu = gpu
        metadata, grid = runnable.metadata, runnable.call.grid
        module = gpu.call("cuModuleLoadData", runnable.cubin)
        owner.callback(gpu.api.cuModuleUnload, module)
        self._function = gpu.call("cuModuleGetFunction", module, metadata["name"].encode())
        ctas = metadata.get("num_ctas", 1)
        if metadata["shared"] > DEFAULT_SHARED_BYTES:
            prefer = gpu.api.CUfunc_cache.CU_FUNC_CACHE_PREFER_SHARED
            gpu.call("cuFuncSetCacheConfig", self._function, prefer)
            self._set("MAX_DYNAMIC_SHARED_SIZE_BYTES", metadata["shared"])
        if ctas > 8:
            self._set("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
        scratch = math.prod(grid) * ctas * (metadata.get("global_scratch_size") or 0)
        descriptors = iter(metadata.get("tensordesc_meta") or ())

        def address_of(tensor: Tensor) -> int:
            return addresses[tensor.storage] + tensor.offset if tensor.storage.data.size else 0

        def tensor_map(descriptor: Descriptor) -> bytes:
            about = next(descriptors)
            encoded = _tensor_map(gpu, descriptor, address_of(descriptor.base), about)
            mend = gpu.driver_version <= LAST_FAULTY_DRIVER and _mends_maps(metadata)
            return _mended(encoded, descriptor, about["elem_size"]) if mend else encoded

        sizes = parameter_sizes(runnable.cubin, metadata["name"])
        spare = gpu.allocate(scratch, owner) if scratch else 0
        try:
            packed = parameters.pack(runnable.call.arguments, sizes, address_of, tensor_map, spare)
        except NotJudged as error:
            raise DeviceError(str(error)) from error
        self._values = [ctypes.create_string_buffer(value, len(value)) for value in packed]
        self._pointers = (ctypes.c_void_p * len(packed))(*map(ctypes.addressof, self._values))
        self._config = _config(gpu, metadata, grid)

    def launch(self) -> None:
        pointers = ctypes.addressof(self._pointers)
        self._gpu.call("cuLaunchKernelEx", self._config, self._function, pointers, 0)

    def _set(self, name: str, value: int) -> None:
        which = getattr(self._gpu.api.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        self._gpu.call("cuFuncSetAttribute", self._function, which, value)


def relocated(call: Call, storage: Storage, addresses: dict[Storage, int]) -> NDArray[np.uint8]:
    """The storage's bytes, with any table of pointers in it aimed at the new addresses."""
    if storage not in calls.possible_tables(call):
        return storage.data
    old = calls.words(storage)
    data = storage.data.copy()
    new = data[: old.nbytes].view(np.uint64)
    for target, address in addresses.items():
        inside = (old >= target.address) & (old < target.address + target.data.size)
        new[inside] = old[inside] - np.uint64(target.address) + np.uint64(address)
    return data


def _config(gpu: Gpu, metadata: dict[str, Any], grid: Sequence[int]) -> Any:
    api = gpu.api
    cluster = tuple(metadata.get("cluster_dims") or (metadata.get("num_ctas", 1), 1, 1))
    config = api.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = map(
        math.prod, zip(grid, cluster, strict=True)
    )
    config.blockDimX, config.blockDimY, config.blockDimZ = 32 * metadata["num_warps"], 1, 1
    config.sharedMemBytes, config.hStream = metadata["shared"], gpu.stream
    attributes = []

    def attribute(name: str) -> Any:
        attributes.append(api.CUlaunchAttribute())
        attributes[-1].id = getattr(api.CUlaunchAttributeID, f"CU_LAUNCH_ATTRIBUTE_{name}")
        return attributes[-1].value

    if metadata.get("launch_pdl"):
        attribute("PROGRAMMATIC_STREAM_SERIALIZATION").programmaticStreamSerializationAllowed = 1
    if metadata.get("launch_cooperative_grid"):
        attribute("COOPERATIVE").cooperative = 1
    if cluster != (1, 1, 1):
        size = attribute("CLUSTER_DIMENSION").clusterDim
        size.x, size.y, size.z = cluster
        policy = attribute("CLUSTER_SCHEDULING_POLICY_PREFERENCE")
        spread = api.CUclusterSchedulingPolicy.CU_CLUSTER_SCHEDULING_POLICY_SPREAD
        policy.clusterSchedulingPolicyPreference = spread
    if attributes:
        config.attrs = attributes
    config.numAttrs = len(attributes)
    return config


def _tensor_map(gpu: Gpu, descriptor: Descriptor, address: int, about: dict[str, Any]) -> bytes:
    """The driver lists dimensions from the innermost, and leaves out the innermost stride."""
    api = gpu.api
    shape = list(descriptor.shape)
    shape[-1] *= 2 if about["fp4_padded"] else 1
    kind = (
        TMA_TF32 if descriptor.tf32 else HOST_TMA_TYPES.get(about["elem_type"], about["elem_type"])
    )
    strides = [stride * about["elem_size"] for stride in descriptor.strides[-2::-1]]
    encoded = gpu.call(
        "cuTensorMapEncodeTiled",
        api.CUtensorMapDataType(kind),
        len(shape),
        address,
        [api.cuuint64_t(size) for size in reversed(shape)],
        [api.cuuint64_t(stride) for stride in strides or [0]],
        [api.cuuint32_t(size) for size in reversed(about["block_size"])],
        [api.cuuint32_t(1)] * len(shape),
        api.CUtensorMapInterleave(0),
        api.CUtensorMapSwizzle(about["swizzle"]),
        api.CUtensorMapL2promotion(TMA_L2_128_BYTES),
        api.CUtensorMapFloatOOBfill(int(descriptor.padding == "nan")),
    )
    return ctypes.string_at(encoded.getPtr(), tensor_maps.BYTES)


def _mends_maps(metadata: dict[str, Any]) -> bool:
    release = re.findall(r"\d+", metadata.get("triton_version", ""))[:2]
    return tuple(map(int, release)) >= FIRST_MENDING_TRITON


def _mended(encoded: bytes, descriptor: Descriptor, width: int) -> bytes:
    axes = zip(descriptor.shape, descriptor.strides, strict=True)
    if width * sum((size - 1) * stride for size, stride in axes) + 1 >= SMALL_TENSOR_BYTES:
        return encoded
    bits = int.from_bytes(encoded, "little") & ~(1 << FAULTY_BIT)
    return bits.to_bytes(len(encoded), "little")
