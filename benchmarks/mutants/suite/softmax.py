"""Softmax over rows that fit in one block."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, out_ptr, stride_x, stride_out, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * stride_x + cols, mask=cols < n, other=float("-inf")).to(tl.float32)
    weights = tl.exp(x - tl.max(x, axis=0))
    out = weights / tl.sum(weights, axis=0)
    tl.store(out_ptr + row * stride_out + cols, out.to(tl.float16), mask=cols < n)


def softmax(x):
    m, n = x.shape
    out = x.new_empty(m, n)
    block = triton.next_power_of_2(n)
    softmax_kernel[(m,)](x, out, x.stride(0), out.stride(0), n, BLOCK=block, num_warps=4)
    return out


def test_softmax():
    torch.manual_seed(0)
    wide = (2 * torch.randn(29, 800)).half()
    out = softmax(wide.cuda()[:, :781])
    torch.testing.assert_close(
        out.cpu(), wide[:, :781].float().softmax(1).half(), atol=1e-5, rtol=2e-3
    )
