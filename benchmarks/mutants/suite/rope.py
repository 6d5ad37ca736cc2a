"""Rotary embedding at given positions, with heads and features that are no powers of two."""

import torch
import triton
import triton.language as tl


@triton.jit
def rope_kernel(
    x_ptr,
    position_ptr,
    cos_ptr,
    sin_ptr,
    out_ptr,
    stride_token,
    stride_head,
    stride_table,
    heads,
    half,
    BLOCK_H: tl.constexpr,
    BLOCK_D: tl.constexpr,
):
    token = tl.program_id(0)
    head = tl.program_id(1) * BLOCK_H + tl.arange(0, BLOCK_H)[:, None]
    dims = tl.arange(0, BLOCK_D)[None, :]
    angles = tl.load(position_ptr + token).to(tl.int32) * stride_table + dims
    cos = tl.load(cos_ptr + angles, mask=dims < half, other=0.0)
    sin = tl.load(sin_ptr + angles, mask=dims < half, other=0.0)
    offsets = token * stride_token + head * stride_head + dims
    inside = (head < heads) & (dims < half)
    low = tl.load(x_ptr + offsets, mask=inside, other=0.0).to(tl.float32)
    high = tl.load(x_ptr + offsets + half, mask=inside, other=0.0).to(tl.float32)
    tl.store(out_ptr + offsets, low * cos - high * sin, mask=inside)
    tl.store(out_ptr + offsets + half, high * cos + low * sin, mask=inside)


def rope(x, positions, cos, sin):
    x = x.contiguous()
    tokens, heads, dim = x.shape
    out = x.new_empty(tokens, heads, dim)
    block_h = 4
    block_d = triton.next_power_of_2(dim // 2)
    rope_kernel[(tokens, triton.cdiv(heads, block_h))](
        x,
        positions,
        cos,
        sin,
        out,
        x.stride(0),
        x.stride(1),
        cos.stride(0),
        heads,
        dim // 2,
        BLOCK_H=block_h,
        BLOCK_D=block_d,
        num_warps=2,
    )
    return out


def test_rope():
    torch.manual_seed(0)
    x = torch.randn(6, 21, 80).half()
    positions = torch.randint(0, 300, (21,))
    angles = torch.arange(300.0)[:, None] * 10000 ** (-torch.arange(40.0) / 40)
    cos, sin = angles.cos(), angles.sin()
    out = rope(x.cuda().transpose(0, 1), positions.cuda(), cos.cuda(), sin.cuda())

    low, high = x.float().transpose(0, 1).chunk(2, dim=2)
    cos, sin = cos[positions, None], sin[positions, None]
    expected = torch.cat([low * cos - high * sin, high * cos + low * sin], dim=2)
    torch.testing.assert_close(out.cpu().float(), expected, atol=1e-3, rtol=1e-3)
