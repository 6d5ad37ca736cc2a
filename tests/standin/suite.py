"""A suite written for a GPU, which `test_standin.py` runs through the whole runner."""

import math

import torch
import triton
import triton.language as tl


@triton.jit
def double_kernel(x_ptr, out_ptr, n):
    for start in range(tl.program_id(0) * 16, n, tl.num_programs(0) * 16):
        at = start + tl.arange(0, 16)
        tl.store(out_ptr + at, 2 * tl.load(x_ptr + at, mask=at < n), mask=at < n)


@torch.library.triton_op("suite::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    programs = torch.cuda.get_device_properties(x.device).multi_processor_count if x.is_cuda else 1
    out = torch.empty_like(x)
    torch.library.wrap_triton(double_kernel)[(programs,)](x, out, x.numel())
    return out


double.register_autograd(lambda ctx, gradient: double(gradient.contiguous()))


def test_both_directions():
    x = torch.randn(100, device="cuda", requires_grad=True)
    torch.compile(double)(x).sum().backward()
    assert x.grad.tolist() == [2] * 100


def test_too_tight():
    x = torch.rand(100, device="cuda")
    torch.testing.assert_close(double(x.exp()), (x + math.log(2)).exp(), rtol=1e-9, atol=0)


def test_wrong():
    x = torch.rand(100, device="cuda")
    torch.testing.assert_close(double(x), 2.001 * x)


def test_graph():
    torch.cuda.CUDAGraph()
