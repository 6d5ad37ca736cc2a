"""Turn pooled vectors into scores."""

import torch
import triton
import triton.language as tl


@triton.jit
def blend_kernel(x_ptr, y_ptr, out_ptr, weight, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, mask=i < n)
    y = tl.load(y_ptr + i, mask=i < n)
    tl.store(out_ptr + i, x + weight * (y - x), mask=i < n)


@triton.jit
def normalize_kernel(x_ptr, out_ptr, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    x = tl.load(x_ptr + at, mask=column < width, other=0.0)
    tl.store(out_ptr + at, x / tl.sqrt(tl.sum(x * x)), mask=column < width)


@triton.jit
def softmax_kernel(x_ptr, out_ptr, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    x = tl.load(x_ptr + at, mask=column < width, other=-float("inf"))
    e = tl.exp(x - tl.max(x))
    tl.store(out_ptr + at, e / tl.sum(e), mask=column < width)


def blend(x, y, weight):
    out = torch.empty_like(x)
    blend_kernel[(triton.cdiv(x.numel(), 256),)](x, y, out, weight, x.numel(), BLOCK=256)
    return out


def normalize(x):
    return _by_row(normalize_kernel, x)


def softmax(x):
    return _by_row(softmax_kernel, x)


def _by_row(kernel, x):
    rows, width = x.shape
    out = torch.empty_like(x)
    kernel[(rows,)](x, out, width, BLOCK=triton.next_power_of_2(width))
    return out
