"""A Triton kernel with Proton's scopes in it. STEPS sets the length of `compute`."""

import os

import torch
import triton
import triton.language as tl
import triton.profiler.language as pl


@triton.jit
def staged(data, steps, BLOCK: tl.constexpr):
    at = data + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    with pl.scope("whole"):
        x = tl.load(at)
        with pl.scope("compute"):
            for _ in range(steps):
                x = x * 0.5 + 1.0
        with pl.scope("store"):
            tl.store(at, x)


@triton.jit
def unscoped(data, BLOCK: tl.constexpr):
    tl.store(data + tl.arange(0, BLOCK), 0.0)


def test_staged():
    data = torch.empty(128, device="cuda")
    for _ in range(2):
        unscoped[(1,)](data, 128)
        for _ in range(3):
            staged[(2,)](data, int(os.environ.get("STEPS", "200")), 64, num_warps=2)
    assert data.cpu().tolist() == [2.0] * 128


def test_no_scope():
    data = torch.empty(128, device="cuda")
    unscoped[(1,)](data, 128)
    assert not data.cpu().any()
