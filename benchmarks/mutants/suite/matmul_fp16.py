"""An fp16 matmul on tensor cores, with its tiles in grouped order."""

import torch
import triton
import triton.language as tl


@triton.jit
def matmul_kernel(
    a_ptr,
    b_ptr,
    c_ptr,
    m,
    n,
    k,
    stride_am,
    stride_ak,
    stride_bk,
    stride_bn,
    stride_cm,
    stride_cn,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    GROUP: tl.constexpr,
):
    tile = tl.program_id(0)
    in_group = GROUP * tl.cdiv(n, BLOCK_N)
    first = tile // in_group * GROUP
    height = tl.minimum(tl.cdiv(m, BLOCK_M) - first, GROUP)
    rows = (first + tile % in_group % height) * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tile % in_group // height * BLOCK_N + tl.arange(0, BLOCK_N)
    depth = tl.arange(0, BLOCK_K)
    a_ptrs = a_ptr + rows[:, None] * stride_am + depth[None, :] * stride_ak
    b_ptrs = b_ptr + depth[:, None] * stride_bk + cols[None, :] * stride_bn
    total = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for start in range(0, k, BLOCK_K):
        a = tl.load(a_ptrs, mask=(rows[:, None] < m) & (depth[None, :] < k - start), other=0.0)
        b = tl.load(b_ptrs, mask=(depth[:, None] < k - start) & (cols[None, :] < n), other=0.0)
        total += tl.dot(a, b)
        a_ptrs += BLOCK_K * stride_ak
        b_ptrs += BLOCK_K * stride_bk
    c_ptrs = c_ptr + rows[:, None] * stride_cm + cols[None, :] * stride_cn
    tl.store(c_ptrs, total.to(tl.float16), mask=(rows[:, None] < m) & (cols[None, :] < n))


def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    block_m = 64
    block_n = 32
    matmul_kernel[(triton.cdiv(m, block_m) * triton.cdiv(n, block_n),)](
        a,
        b,
        c,
        m,
        n,
        k,
        a.stride(0),
        a.stride(1),
        b.stride(0),
        b.stride(1),
        c.stride(0),
        c.stride(1),
        BLOCK_M=block_m,
        BLOCK_N=block_n,
        BLOCK_K=32,
        GROUP=2,
        num_warps=4,
        num_stages=3,
    )
    return c


def test_matmul_fp16():
    torch.manual_seed(0)
    a, weight = torch.randn(150, 176).half(), torch.randn(75, 176).half()
    c = matmul(a.cuda(), weight.cuda().T)
    torch.testing.assert_close(c.cpu().float(), a.float() @ weight.float().T, atol=1e-2, rtol=1e-2)
