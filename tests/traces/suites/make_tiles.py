"""Writes tiles.cubin for sm_90a. Needs the CUTLASS DSL (4.8 was used), and no GPU."""

import os
import shutil
import tempfile
from pathlib import Path

os.environ |= {
    "CUTE_DSL_ARCH": "sm_90a",
    "CUTE_DSL_COMPILER_OPT": "iket",
    "CUTE_DSL_KEEP": "cubin",
    "CUTE_DSL_DUMP_DIR": (DUMP := tempfile.mkdtemp()),
}

import cutlass
import cutlass.cute as cute

BLOCKS, THREADS = 2, 64


@cute.kernel
def tiles(data: cute.Pointer, steps: cutlass.Int32):
    values = cute.make_tensor(data, cute.make_layout(BLOCKS * THREADS))
    at = cute.arch.block_idx()[0] * THREADS + cute.arch.thread_idx()[0]
    cute.experimental.iket.mark("steps", steps)
    whole = cute.experimental.iket.range_start("whole")
    x = values[at]
    values[at] = x
    cute.experimental.iket.range_push("compute")
    for _ in cutlass.range(steps, unroll=1):
        x = x * 0.5 + 1.0
    cute.experimental.iket.range_pop()
    cute.experimental.iket.range_push("store")
    values[at] = x
    cute.experimental.iket.range_pop()
    cute.experimental.iket.range_end(whole)


@cute.jit
def launch(data: cute.Pointer, steps: cutlass.Int32):
    tiles(data, steps).launch(grid=(BLOCKS, 1, 1), block=(THREADS, 1, 1))


null = cute.runtime.make_ptr(cutlass.Float32, 0, cute.AddressSpace.gmem, assumed_align=16)
cute.compile(launch, null, cutlass.Int32(0))
shutil.move(next(Path(DUMP).glob("*.cubin")), Path(__file__).with_name("tiles.cubin"))
shutil.rmtree(DUMP)
