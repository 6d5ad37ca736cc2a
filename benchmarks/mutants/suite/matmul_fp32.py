"""An fp32 matmul at full precision, split along its depth and summed by atomics."""

import torch
import triton
import triton.language as tl


@triton.jit
def split_matmul_kernel(
    a_ptr,
    b_ptr,
    c_ptr,
    m,
    n,
    k,
    stride_am,
    stride_bk,
    stride_cm,
    BLOCK: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), dtype=tl.float32)
    for start in range(tl.program_id(2) * BLOCK_K, k, tl.num_programs(2) * BLOCK_K):
        depth = start + tl.arange(0, BLOCK_K)
        a = tl.load(
            a_ptr + rows[:, None] * stride_am + depth[None, :],
            mask=(rows[:, None] < m) & (depth[None, :] < k),
            other=0.0,
        )
        b = tl.load(
            b_ptr + depth[:, None] * stride_bk + cols[None, :],
            mask=(depth[:, None] < k) & (cols[None, :] < n),
            other=0.0,
        )
        total += tl.dot(a, b, input_precision="ieee")
    c_ptrs = c_ptr + rows[:, None] * stride_cm + cols[None, :]
    tl.atomic_add(c_ptrs, total, mask=(rows[:, None] < m) & (cols[None, :] < n))


def matmul(a, b):
    a, b = a.contiguous(), b.contiguous()
    (m, k), n = a.shape, b.shape[1]
    c = torch.zeros(m, n, dtype=torch.float32, device=a.device)
    block = 32
    split_matmul_kernel[(triton.cdiv(m, block), triton.cdiv(n, block), 3)](
        a,
        b,
        c,
        m,
        n,
        k,
        a.stride(0),
        b.stride(0),
        c.stride(0),
        BLOCK=block,
        BLOCK_K=16,
        num_warps=4,
        num_stages=2,
    )
    return c


def test_matmul_fp32():
    torch.manual_seed(0)
    a, weight = torch.randn(70, 133), torch.randn(45, 133)
    c = matmul(a.cuda(), weight.cuda().T)
    expected = a.double() @ weight.double().T
    torch.testing.assert_close(c.cpu(), expected.float(), atol=1e-4, rtol=1e-4)
