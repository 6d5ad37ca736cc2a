"""A histogram of each row, which leaves out values beyond its range."""

import torch
import triton
import triton.language as tl


@triton.jit
def histogram_kernel(
    x_ptr,
    counts_ptr,
    stride_x,
    stride_counts,
    n,
    low,
    per_unit,
    BINS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    row = tl.program_id(1)
    cols = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * stride_x + cols, mask=cols < n, other=0.0).to(tl.float32)
    bins = tl.floor((x - low) * per_unit).to(tl.int32)
    counted = (cols < n) & (bins >= 0) & (bins < BINS)
    counts = tl.histogram(tl.where(counted, bins, 0), BINS, mask=counted)
    tl.atomic_add(counts_ptr + row * stride_counts + tl.arange(0, BINS), counts)


def histogram(x, bins, low, high):
    m, n = x.shape
    counts = torch.zeros(m, bins, dtype=torch.int32, device=x.device)
    block = 512
    histogram_kernel[(triton.cdiv(n, block), m)](
        x,
        counts,
        x.stride(0),
        counts.stride(0),
        n,
        low,
        bins / (high - low),
        BINS=bins,
        BLOCK=block,
        num_warps=4,
    )
    return counts


def test_histogram():
    torch.manual_seed(0)
    x = torch.randn(3, 2901).half()
    counts = histogram(x.cuda(), 64, -2.0, 2.0)
    bins = ((x.float() + 2) * 16).floor()
    expected = (bins[:, :, None] == torch.arange(64)).sum(1)
    assert torch.equal(counts.cpu().long(), expected)
