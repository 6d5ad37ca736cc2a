"""A number for each page of the GPU's memory, made on the GPU, to see what a launch changed."""

import ctypes
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passblame_runner.device.gpu import DeviceError, Gpu
from passblame_runner.semantics.model import Storage
from passblame_runner.semantics.spans import PAGE

SMALL = 1 << 20  # bytes that are copied sooner than their pages are told apart
PAGES_AT_ONCE = 1 << 16
# Odd, so that each step can be undone: a change to any one word always changes the sum.
SALT, FIRST_FACTOR, SECOND_FACTOR = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB

# One warp for each page sums its words, each salted with its place and then scrambled.
PTX = f"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry page_digests(.param .u64 memory, .param .u64 digests)
{{
    .reg .pred p;
    .reg .b32 lane, page, offset, step, low, high;
    .reg .b64 base, at, salt, word, other, sum;
    mov.u32 lane, %tid.x;
    mov.u32 page, %ctaid.x;
    ld.param.u64 base, [memory];
    mad.wide.u32 base, page, {PAGE}, base;
    shl.b32 offset, lane, 3;
    mov.u64 sum, 0;
WORDS:
    cvt.u64.u32 other, offset;
    add.u64 at, base, other;
    ld.global.u64 word, [at];
    mul.lo.u64 salt, other, {SALT:#x};
    add.u64 word, word, salt;
    shr.u64 other, word, 32;
    xor.b64 word, word, other;
    mul.lo.u64 word, word, {FIRST_FACTOR:#x};
    shr.u64 other, word, 32;
    xor.b64 word, word, other;
    mul.lo.u64 word, word, {SECOND_FACTOR:#x};
    shr.u64 other, word, 32;
    xor.b64 word, word, other;
    add.u64 sum, sum, word;
    add.u32 offset, offset, 256;
    setp.lt.u32 p, offset, {PAGE};
    @p bra WORDS;
    mov.u32 step, 16;
LANES:
    mov.b64 {{low, high}}, sum;
    shfl.sync.bfly.b32 low, low, step, 31, 0xffffffff;
    shfl.sync.bfly.b32 high, high, step, 31, 0xffffffff;
    mov.b64 other, {{low, high}};
    add.u64 sum, sum, other;
    shr.u32 step, step, 1;
    setp.ne.u32 p, step, 0;
    @p bra LANES;
    ld.param.u64 at, [digests];
    mad.wide.u32 at, page, 8, at;
    setp.eq.u32 p, lane, 0;
    @p st.global.u64 [at], sum;
    ret;
}}
"""


class Digests:
    """Goes round torch, whose count of memory a test may read."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu

    @cached_property
    def _kernel(self) -> tuple[Any, int] | None:
        """With the memory for its results. None on a GPU that is too full for them."""
        try:
            module = self.gpu.call("cuModuleLoadData", PTX.encode() + b"\0")
            function = self.gpu.call("cuModuleGetFunction", module, b"page_digests")
            return function, self.gpu.allocate(8 * PAGES_AT_ONCE, ExitStack())  # never freed
        except DeviceError:
            return None

    def watch(self, storage: Storage) -> bool:
        """Whether it has digests. Any other storage has to be copied whole."""
        return len(storage.data) > SMALL and storage.address % 8 == 0 and self._kernel is not None

    def of(self, storage: Storage) -> NDArray[np.uint64]:
        """Of its whole pages."""
        assert self._kernel
        gpu, (function, results) = self.gpu, self._kernel
        digests = np.empty(len(storage.data) // PAGE, np.uint64)
        config = gpu.api.CUlaunchConfig()  # on the default stream, as the copy after it is
        config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
        config.blockDimX = 32
        for first in range(0, len(digests), PAGES_AT_ONCE):
            part = digests[first : first + PAGES_AT_ONCE]
            config.gridDimX = len(part)
            values = [ctypes.c_uint64(each) for each in (storage.address + first * PAGE, results)]
            pointers = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values))
            gpu.call("cuLaunchKernelEx", config, function, ctypes.addressof(pointers), 0)
            gpu.download(results, part.view(np.uint8))
        return digests
