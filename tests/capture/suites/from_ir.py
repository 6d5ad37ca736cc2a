"""Kernels that are compiled from files of IR."""

import torch
import triton

TTGIR = """
#rows = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>
#pairs = #ttg.blocked<{sizePerThread = [2], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>
module attributes {"ttg.num-warps" = 2 : i32, "ttg.num-ctas" = 1 : i32} {
  tt.func public @fill(%out: !tt.ptr<f32>, %value: f32) {
    %i = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32, #rows>
    %base = tt.splat %out : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>, #rows>
    %at = tt.addptr %base, %i : tensor<128x!tt.ptr<f32>, #rows>, tensor<128xi32, #rows>
    %all = tt.splat %value : f32 -> tensor<128xf32, #pairs>
    %moved = ttg.convert_layout %all : tensor<128xf32, #pairs> -> tensor<128xf32, #rows>
    tt.store %at, %moved : tensor<128x!tt.ptr<f32>, #rows>
    tt.return
  }
}
"""
TTIR = """
tt.func public @increment(%x: !tt.ptr<i64>, %by: i64) {
  %old = tt.load %x : !tt.ptr<i64>
  %new = arith.addi %old, %by : i64
  tt.store %x, %new : !tt.ptr<i64>
  tt.return
}
"""


def compiled(path, text):
    path.write_text(text)
    kernel = triton.compile(str(path))
    path.unlink()
    return kernel


def test_ttgir(tmp_path):
    out, kernel = torch.empty(128, device="cuda"), compiled(tmp_path / "fill.ttgir", TTGIR)
    kernel[(1, 1, 1)](out.data_ptr(), 1.5)
    assert out.tolist() == [1.5] * 128
    assert kernel.metadata.num_warps == 2 and "convert_layout" in kernel.asm["ttgir"]


def test_ttir(tmp_path):
    x = torch.tensor([40], device="cuda")
    compiled(tmp_path / "increment.ttir", f"module {{{TTIR}}}")[(1, 1, 1)](x, 2)
    assert x.item() == 42


def test_too_short(tmp_path):
    compiled(tmp_path / "fill.ttgir", TTGIR)[(1, 1, 1)](torch.empty(256, device="cuda")[:100], 1.5)
