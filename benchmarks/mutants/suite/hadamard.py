"""A Hadamard transform of padded rows. Each butterfly is done in place in global memory."""

import torch
import triton
import triton.language as tl


@triton.jit
def hadamard_kernel(x_ptr, out_ptr, stride_x, stride_out, n, stages, scale, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    out_ptr += row * stride_out
    x = tl.load(x_ptr + row * stride_x + cols, mask=cols < n, other=0.0).to(tl.float32)
    tl.store(out_ptr + cols, x * scale)
    for stage in range(stages):
        bit = 1 << stage
        tl.debug_barrier()
        own = tl.load(out_ptr + cols)
        partner = tl.load(out_ptr + (cols ^ bit))
        tl.debug_barrier()
        tl.store(out_ptr + cols, tl.where((cols & bit) == 0, own + partner, partner - own))


def hadamard(x):
    m, n = x.shape
    size = triton.next_power_of_2(n)
    out = torch.empty(m, size, dtype=torch.float32, device=x.device)
    hadamard_kernel[(m,)](
        x,
        out,
        x.stride(0),
        out.stride(0),
        n,
        size.bit_length() - 1,
        size**-0.5,
        BLOCK=size,
        num_warps=8,
    )
    return out


def test_hadamard():
    torch.manual_seed(0)
    x = torch.randn(11, 400).half()
    out = hadamard(x.cuda())
    matrix = torch.ones(1, 1, dtype=torch.float64)
    for _ in range(9):
        matrix = torch.cat([torch.cat([matrix, matrix], 1), torch.cat([matrix, -matrix], 1)])
    expected = x.double() @ matrix[:400] / 512**0.5
    torch.testing.assert_close(out.cpu(), expected.float(), atol=1e-4, rtol=1e-4)
