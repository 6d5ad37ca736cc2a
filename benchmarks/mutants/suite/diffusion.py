"""Steps of heat diffusion along rows, between two halves of a scratch buffer in global memory."""

import torch
import triton
import triton.language as tl


@triton.jit
def diffusion_kernel(
    x_ptr,
    scratch_ptr,
    out_ptr,
    stride_row,
    stride_half,
    stride_scratch,
    n,
    steps,
    rate,
    BLOCK: tl.constexpr,
):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    inside = cols < n
    cells = scratch_ptr + row * stride_scratch + cols
    heat = tl.load(x_ptr + row * stride_row + cols, mask=inside, other=0.0)
    for step in range(steps):
        half = cells + step % 2 * stride_half
        tl.store(half, heat, mask=inside)
        tl.debug_barrier()
        left = tl.load(half - 1, mask=inside & (cols >= 1), other=0.0)
        right = tl.load(half + 1, mask=cols + 1 < n, other=0.0)
        heat += rate * (left + right - 2.0 * heat)
    # The result is mirrored, by way of the half that the last step did not read.
    half = cells + steps % 2 * stride_half
    tl.store(half, heat, mask=inside)
    tl.debug_barrier()
    mirrored = tl.load(half + (n - 1 - 2 * cols), mask=inside, other=0.0)
    tl.store(out_ptr + row * stride_row + cols, mirrored, mask=inside)


def diffuse_and_mirror(x, steps, rate):
    m, n = x.shape
    scratch = torch.empty(2, m, n, dtype=torch.float32, device=x.device)
    out = torch.empty_like(x)
    block = triton.next_power_of_2(n)
    diffusion_kernel[(m,)](
        x,
        scratch,
        out,
        x.stride(0),
        scratch.stride(0),
        scratch.stride(1),
        n,
        steps,
        rate,
        BLOCK=block,
        num_warps=8,
    )
    return out


def test_diffusion():
    torch.manual_seed(0)
    x = torch.randn(9, 901)
    out = diffuse_and_mirror(x.cuda(), 7, 0.2)
    expected = x.double()
    for _ in range(7):
        padded = torch.nn.functional.pad(expected, (1, 1))
        expected = expected + 0.2 * (padded[:, :-2] + padded[:, 2:] - 2 * expected)
    torch.testing.assert_close(out.cpu(), expected.flip(1).float(), atol=1e-5, rtol=1e-5)
