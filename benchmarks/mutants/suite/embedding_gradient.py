"""The gradient of an embedding table, by atomics, with a padding index."""

import torch
import triton
import triton.language as tl


@triton.jit
def embedding_gradient_kernel(
    dy_ptr,
    index_ptr,
    table_ptr,
    stride_dy,
    stride_table,
    tokens,
    n,
    padding,
    BLOCK_T: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    rows = tl.program_id(0) * BLOCK_T + tl.arange(0, BLOCK_T)
    cols = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    index = tl.load(index_ptr + rows, mask=rows < tokens, other=padding).to(tl.int64)
    kept = (index[:, None] != padding) & (cols[None, :] < n)
    dy = tl.load(dy_ptr + rows[:, None] * stride_dy + cols[None, :], mask=kept, other=0.0)
    table_ptrs = table_ptr + index[:, None] * stride_table + cols[None, :]
    tl.atomic_add(table_ptrs, dy.to(tl.float32), mask=kept)


def embedding_gradient(dy, index, words, padding):
    tokens, n = dy.shape
    table = torch.zeros(words, n, dtype=torch.float32, device=dy.device)
    block_t = 16
    block_n = 32
    embedding_gradient_kernel[(triton.cdiv(tokens, block_t), triton.cdiv(n, block_n))](
        dy,
        index,
        table,
        dy.stride(0),
        table.stride(0),
        tokens,
        n,
        padding,
        BLOCK_T=block_t,
        BLOCK_N=block_n,
        num_warps=4,
    )
    return table


def test_embedding_gradient():
    torch.manual_seed(0)
    wide = torch.randn(203, 80).half()
    index = (150 * torch.rand(203) ** 3).int()
    table = embedding_gradient(wide.cuda()[:, :72], index.cuda(), 150, 2)
    expected = torch.zeros(150, 72).index_add(0, index, wide[:, :72].float())
    expected[2] = 0
    torch.testing.assert_close(table.cpu(), expected, atol=1e-4, rtol=1e-4)
