"""Tests that run ahead of their checks, and that depend on their order and their process."""

import os

import pytest
import torch
import triton
import triton.language as tl

SEEN = []


@triton.jit
def copy(x, out, n, ASM: tl.constexpr = ""):
    at = tl.arange(0, 128)
    values = tl.load(x + at, at < n)
    if ASM != "":
        values = tl.inline_asm_elementwise(ASM, "=r,r", [values], tl.float32, True, 1)
    tl.store(out + at, values, at < 64)


def test_first():
    SEEN.append(os.getpid())
    x = torch.randn(64, device="cuda")
    copy[(1,)](x, out := torch.empty_like(x), 65)
    x.zero_(), out.zero_()


@pytest.mark.parametrize("shared", [False, True])
def test_inputs_change_after_the_launch(shared):
    x, out = torch.randn(64, device="cuda"), torch.empty(64, device="cuda")
    if shared:
        torch._C.StorageBase._share_fd_cpu_(x.untyped_storage())
    copy[(1,)](x, out, 64, num_warps=1 + shared)
    x.zero_(), out.zero_()


def test_a_compile_error_reaches_the_test():
    x = torch.randn(64, device="cuda")
    with pytest.raises(triton.runtime.errors.PTXASError):
        copy[(1,)](x, x, 64, ".reg .b32 t; .reg .b32 t; mov.b32 $0, $1;")
    SEEN.append(os.getpid())


def test_last():
    assert [os.getpid()] * 2 == SEEN
