"""Launches the kernel of make_tiles.py, or with TVM set that of make_tvm_tiles.py.

It goes through the driver, so that it needs neither compiler.
"""

import ctypes
import os
from pathlib import Path

CUBIN, NAME = "tiles.cubin", b"kernel_cutlass_tiles_ptrf32gmemalign16__0"
if os.environ.get("TVM"):
    CUBIN, NAME = "tvm_tiles.cubin", b"tiles_kernel"


def test_tiles():
    library = ctypes.CDLL("libcuda.so.1")

    def call(name, *arguments):
        assert getattr(library, name)(*arguments) == 0, name

    context, module, kernel, data = (ctypes.c_void_p() for _ in range(4))
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    cubin = Path(__file__).with_name(CUBIN).read_bytes()
    call("cuModuleLoadData", ctypes.byref(module), cubin)
    call("cuModuleGetFunction", ctypes.byref(kernel), module, NAME)
    values = (ctypes.c_float * 128)()
    size = ctypes.c_size_t(ctypes.sizeof(values))
    call("cuMemAlloc_v2", ctypes.byref(data), size)
    call("cuMemcpyHtoD_v2", data, values, size)
    steps = ctypes.c_int(int(os.environ.get("STEPS", "200")))
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(data), ctypes.addressof(steps))
    for _ in range(5):
        call("cuLaunchKernel", kernel, 2, 1, 1, 64, 1, 1, 0, None, arguments, None)
    call("cuMemcpyDtoH_v2", values, data, size)
    assert set(values) == {2.0}
