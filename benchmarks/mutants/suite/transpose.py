"""A tiled transpose."""

import torch
import triton
import triton.language as tl


@triton.jit
def transpose_kernel(
    x_ptr,
    out_ptr,
    stride_xm,
    stride_xn,
    stride_out,
    m,
    n,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    x_ptrs = x_ptr + rows[:, None] * stride_xm + cols[None, :] * stride_xn
    tile = tl.load(x_ptrs, mask=(rows[:, None] < m) & (cols[None, :] < n))
    out_ptrs = out_ptr + cols[:, None] * stride_out + rows[None, :]
    tl.store(out_ptrs, tl.trans(tile), mask=(cols[:, None] < n) & (rows[None, :] < m))


def transpose(x):
    m, n = x.shape
    out = x.new_empty(n, m)
    block_m = 32
    block_n = 16
    transpose_kernel[(triton.cdiv(m, block_m), triton.cdiv(n, block_n))](
        x,
        out,
        x.stride(0),
        x.stride(1),
        out.stride(0),
        m,
        n,
        BLOCK_M=block_m,
        BLOCK_N=block_n,
        num_warps=4,
    )
    return out


def test_transpose():
    torch.manual_seed(0)
    wide = torch.randn(83, 70)
    out = transpose(wide.cuda()[:, :57])
    assert torch.equal(out.cpu(), wide[:, :57].T)
