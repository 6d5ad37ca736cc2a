"""Causal flash attention, on tensors laid out as (token, head, feature)."""

import torch
import triton
import triton.language as tl


@triton.jit
def attention_kernel(
    q_ptr,
    k_ptr,
    v_ptr,
    out_ptr,
    stride_token,
    stride_head,
    stride_out_token,
    stride_out_head,
    n,
    scale,
    DIM: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    first = tl.program_id(0) * BLOCK_M
    head = tl.program_id(1)
    rows = first + tl.arange(0, BLOCK_M)
    dims = tl.arange(0, DIM)
    features = head * stride_head + dims[None, :]
    q = tl.load(q_ptr + rows[:, None] * stride_token + features, mask=rows[:, None] < n, other=0.0)
    peak = tl.full((BLOCK_M,), float("-inf"), dtype=tl.float32)
    total = tl.zeros((BLOCK_M,), dtype=tl.float32)
    out = tl.zeros((BLOCK_M, DIM), dtype=tl.float32)
    for start in range(0, tl.minimum(first + BLOCK_M, n), BLOCK_N):
        cols = start + tl.arange(0, BLOCK_N)
        offsets = cols[:, None] * stride_token + features
        k = tl.load(k_ptr + offsets, mask=cols[:, None] < n, other=0.0)
        v = tl.load(v_ptr + offsets, mask=cols[:, None] < n, other=0.0)
        scores = tl.dot(q, tl.trans(k)) * scale
        scores = tl.where(rows[:, None] >= cols[None, :], scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, axis=1))
        weights = tl.exp(scores - higher[:, None])
        decay = tl.exp(peak - higher)
        total = total * decay + tl.sum(weights, axis=1)
        out = out * decay[:, None] + tl.dot(weights.to(tl.float16), v)
        peak = higher
    out_ptrs = out_ptr + rows[:, None] * stride_out_token + head * stride_out_head + dims[None, :]
    tl.store(out_ptrs, (out / total[:, None]).to(tl.float16), mask=rows[:, None] < n)


def attention(qkv):
    q, k, v = qkv.unbind(1)
    n, heads, dim = q.shape
    out = q.new_empty(n, heads, dim)
    block = 64
    attention_kernel[(triton.cdiv(n, block), heads)](
        q,
        k,
        v,
        out,
        q.stride(0),
        q.stride(1),
        out.stride(0),
        out.stride(1),
        n,
        dim**-0.5,
        DIM=dim,
        BLOCK_M=block,
        BLOCK_N=32,
        num_warps=4,
        num_stages=2,
    )
    return out


def test_attention():
    torch.manual_seed(0)
    qkv = torch.randn(107, 3, 3, 32).half()
    out = attention(qkv.cuda())
    q, k, v = qkv.float().permute(1, 2, 0, 3)
    scores = q @ k.transpose(1, 2) / 32**0.5 + torch.full((107, 107), float("-inf")).triu(1)
    expected = (scores.softmax(2) @ v).transpose(0, 1)
    torch.testing.assert_close(out.cpu().float(), expected, atol=1e-2, rtol=0)
