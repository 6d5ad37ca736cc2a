"""A matmul that is as large as SIZE says."""

import os

import torch
import triton
import triton.language as tl

STAGES = 4


@triton.jit
def gemm(a, b, c, N, BLOCK: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, N, STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(a + rows[:, None] * N + inner[None, :])
        total = tl.dot(left, tl.load(b + inner[:, None] * N + columns[None, :]), total)
    tl.store(c + rows[:, None] * N + columns[None, :], total.to(tl.float16))


@triton.jit
def count(out):
    tl.store(out + tl.arange(0, 128), tl.arange(0, 128))


def test_gemm():
    size, block = int(os.environ["SIZE"]), int(os.environ["BLOCK"])
    a, b = (torch.randn(size, size, device="cuda").half() for _ in range(2))
    c = torch.empty_like(a)
    gemm[size // block, size // block](a, b, c, size, block, block // 2, num_stages=STAGES)
    torch.testing.assert_close(c.float(), a.float() @ b.float(), atol=0.5, rtol=0.01)


def test_count():
    out = torch.zeros(128, dtype=torch.int32, device="cuda")
    count[(1,)](out)
    assert out.tolist() == list(range(128))
