"""CUDA's driver with no GPU behind it. Its devices' memory is this process's own."""

import ctypes
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver as real

from passblame_runner.device import digests
from passblame_runner.semantics.spans import PAGE

OK = real.CUresult.CUDA_SUCCESS


class FakeDriver:
    """Stands for `cuda.bindings.driver`, whose types it keeps. Context N + 1 is device N's."""

    def __init__(self, version=13_000, context=0):
        self.version, self.context = version, context
        self.launches = []
        self.status = OK  # of every stream
        self._allocations = []

    def __getattr__(self, name):
        if name.startswith("CU") or name.endswith("_t"):
            return getattr(real, name)
        if name in ("cuEventElapsedTime", "cuFuncGetParamInfo"):
            raise RuntimeError(f'Function "{name}" not found')
        return lambda *arguments: (OK, 0)

    def install(self, monkeypatch):
        monkeypatch.setattr("cuda.bindings.driver", self)
        return self

    def cuDriverGetVersion(self):
        return OK, self.version

    def cuDeviceGet(self, ordinal):
        return OK, ordinal

    def cuDeviceGetPCIBusId(self, size, device):
        return OK, b"0000:0%d:00.0\0" % device

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, device + 1

    def cuCtxGetCurrent(self):
        return OK, self.context

    def cuCtxGetDevice(self):
        return OK, self.context - 1

    def cuCtxSetCurrent(self, context):
        self.context = context
        return (OK,)

    def cuMemAlloc(self, size):
        self._allocations.append(ctypes.create_string_buffer(size))
        return OK, ctypes.addressof(self._allocations[-1])

    def cuMemcpyDtoH(self, host, device, size):
        return self.cuMemcpyHtoD(host, device, size)

    def cuMemcpyHtoD(self, device, host, size):
        if self.status == OK:
            ctypes.memmove(device, host, size)
        return (self.status,)

    def cuStreamQuery(self, stream):
        return (self.status,)

    def cuModuleGetFunction(self, module, name):
        return OK, name

    def cuTensorMapEncodeTiled(self, *arguments):
        address = self.cuMemAlloc(128)[1]
        ctypes.memset(address, 0xFF, 128)
        return OK, SimpleNamespace(getPtr=lambda: address)

    def cuLaunchKernelEx(self, config, function, parameters, extra):
        self.launches.append((config, ctypes.cast(parameters, ctypes.POINTER(ctypes.c_void_p))))
        if function == b"page_digests":
            memory, results = (_words(self.launches[-1][1][at], 1).item() for at in range(2))
            pages = config.gridDimX
            _words(results, pages)[:] = page_digests(_words(memory, pages * PAGE // 8))
        return (OK,)


def _words(address, count):
    return np.ctypeslib.as_array((ctypes.c_uint64 * count).from_address(address))


def page_digests(words):
    """What the kernel in `digests` computes."""
    salt = np.arange(0, PAGE, 8, dtype=np.uint64) * np.uint64(digests.SALT)

    def of_page(page):
        page = page + salt
        for factor in (digests.FIRST_FACTOR, digests.SECOND_FACTOR):
            page = (page ^ page >> 32) * np.uint64(factor)
        return (page ^ page >> 32).sum()

    return np.array(list(map(of_page, words.reshape(-1, PAGE // 8))), np.uint64)


class FakeLibrary:
    """Stands for `libcuda.so.1` and for NVML, as ctypes shows them."""

    def __init__(self, names=("NVIDIA H100",), version=13_000, status=0):
        self.names, self.version, self.status = names, version, status

    def install(self, monkeypatch):
        monkeypatch.setattr(ctypes, "CDLL", lambda name: self)

    def cuInit(self, flags):
        return self.status

    def cuGetErrorName(self, status, name):
        return _answer(name, real.CUresult(status).name.encode())

    def cuDriverGetVersion(self, version):
        return _answer(version, self.version)

    def cuDeviceGetCount(self, count):
        return _answer(count, len(self.names))

    def cuDeviceGet(self, device, ordinal):
        return _answer(device, ordinal)

    def cuDeviceGetName(self, name, size, device):
        return _answer(name, self.names[device].encode())

    def cuDeviceGetAttribute(self, value, which, device):
        name = real.CUdevice_attribute(which).name.rpartition("COMPUTE_CAPABILITY_")[2]
        return _answer(value, {"MAJOR": 9, "MINOR": 0}[name])

    def cuEventElapsedTime(self, milliseconds, start, end):
        return _answer(milliseconds, end.value - start.value)

    def nvmlInit_v2(self):
        return 0

    nvmlShutdown = nvmlInit_v2

    def nvmlSystemGetDriverVersion(self, text, size):
        return _answer(text, b"580.1")


def _answer(place, value):
    getattr(place, "_obj", place).value = value
    return 0
