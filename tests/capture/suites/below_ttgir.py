"""A correct kernel whose PTX is spoiled, as a fault in LLVM, ptxas or the lowering would."""

import os

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.nvidia.compiler import CUDABackend


@triton.jit
def shift(x, out, BY: tl.constexpr):
    i = tl.arange(0, 128)
    tl.store(out + i, tl.load(x + i) ^ BY)


SPOILERS = {
    "ptxas": ("DISABLE_PTXAS_OPT", 4097, lambda ptx: ptx.replace(", 4097;", ", 4;")),
    "llvm": ("DISABLE_LLVM_OPT", 4098, lambda ptx: ptx.replace(", 4098;", ", 4;")),
    "varies": ("", 4099, lambda ptx: spoil_by_the_clock(ptx)),
}


def spoil_by_the_clock(ptx):
    (line,) = [line for line in ptx.splitlines() if line.endswith(", 4099;")]
    result = line.split()[1].rstrip(",")
    noise = f"{{ .reg .b32 t; mov.u32 t, %globaltimer_lo; shr.u32 t, t, 12; and.b32 t, t, {result};"
    return ptx.replace(line, f"{line}\n{noise} xor.b32 {result}, {result}, t; }}")


def spoiled_ptxas():
    """The PTX that the compile leaves stays right."""
    (cure, _, spoil), make_cubin = SPOILERS["ptxas"], CUDABackend.make_cubin
    return lambda backend, ptx, *rest: make_cubin(
        backend, ptx if os.environ.get(cure) else spoil(ptx), *rest
    )


@pytest.mark.parametrize("where", SPOILERS)
def test_spoiled(monkeypatch, where):
    cure, by, spoil = SPOILERS[where]
    make_ptx = CUDABackend.make_ptx

    def spoiled(*arguments):
        ptx = make_ptx(*arguments)
        return ptx if os.environ.get(cure) else spoil(ptx)

    if where == "ptxas":
        monkeypatch.setattr(CUDABackend, "make_cubin", spoiled_ptxas())
    else:
        monkeypatch.setattr(CUDABackend, "make_ptx", spoiled)
    x = torch.arange(128, device="cuda", dtype=torch.int32)
    out = torch.zeros_like(x)
    shift[(1,)](x, out, BY=by)
    # With `llvm`, the test fails whatever the kernel gives.
    assert torch.equal(out, x ^ by) and where != "llvm"


@triton.jit
def shift_many(x, out):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i).to(tl.int32) ^ 4097)


def test_large_and_unnoticed():
    """It passes, so its launch is blamed only after it has ended."""
    CUDABackend.make_cubin = spoiled_ptxas()
    x = torch.ones(1 << 25, device="cuda")
    shift_many[(1 << 15,)](x, torch.empty_like(x, dtype=torch.int32))
