"""Writes tvm_tiles.cubin for sm_90a. Needs TVM (0.27 was used) and NVRTC 13.2, and no GPU."""

from pathlib import Path

import tvm
from tvm.backend.cuda.iket import IketProfiler
from tvm.script import tirx as T
from tvm.support.nvcc import compile_cuda


@T.prim_func
def tiles(data: T.Buffer((128,), "float32"), steps: T.int32):
    T.device_entry()
    iket = IketProfiler()
    block = T.cta_id([2])
    thread = T.thread_id([64])
    value = T.alloc_local((1,), "float32")
    value[0] = data[block * 64 + thread]
    iket.range_push("compute")
    for _ in T.serial(steps):
        value[0] = value[0] * T.float32(0.5) + T.float32(1)
    iket.range_pop()
    iket.range_push("store")
    data[block * 64 + thread] = value[0]
    iket.range_pop()


target = tvm.target.Target({"kind": "cuda", "arch": "sm_90a"})
source = IketProfiler().compile(tiles, target).mod.imports[0].inspect_source("cuda")
cubin = compile_cuda(source, "cubin", "sm_90a")
Path(__file__).with_name("tvm_tiles.cubin").write_bytes(cubin)
