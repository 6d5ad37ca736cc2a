"""SwiGLU on the two halves of one projection."""

import torch
import triton
import triton.language as tl


@triton.jit
def swiglu_kernel(
    gate_ptr, up_ptr, out_ptr, stride_gate, stride_up, stride_out, n, BLOCK: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = cols < n
    gate = tl.load(gate_ptr + row * stride_gate + cols, mask=inside, other=0.0).to(tl.float32)
    up = tl.load(up_ptr + row * stride_up + cols, mask=inside, other=0.0).to(tl.float32)
    out = gate / (1.0 + tl.exp(-gate)) * up
    tl.store(out_ptr + row * stride_out + cols, out.to(tl.bfloat16), mask=inside)


def swiglu(projected):
    gate, up = projected.chunk(2, dim=1)
    m, n = gate.shape
    out = gate.new_empty(m, n)
    block = 256
    swiglu_kernel[(m, triton.cdiv(n, block))](
        gate, up, out, gate.stride(0), up.stride(0), out.stride(0), n, BLOCK=block, num_warps=4
    )
    return out


def test_swiglu():
    torch.manual_seed(0)
    projected = (2 * torch.randn(23, 1400)).bfloat16()
    out = swiglu(projected.cuda())
    gate, up = projected.float().chunk(2, dim=1)
    expected = torch.nn.functional.silu(gate) * up
    torch.testing.assert_close(out.cpu(), expected.bfloat16())
