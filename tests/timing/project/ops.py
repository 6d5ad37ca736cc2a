"""Most of these double their argument. Head changes them, and the tests' names say how."""

import functools

import torch
import triton
import triton.language as tl
from kernels import blocks, scale, scale_and_add, shift, tuned

__all__ = ["scale_and_add"]


def launch(kernel, x, *scalars, warps=4):
    y = torch.empty_like(x)
    kernel[blocks(x)](x, y, *scalars, BLOCK=1024, num_warps=warps)
    return y


def guarded(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


def slow_and_plain(x):
    return x * 2


def unchanged(x):
    return launch(scale, x, 2.0)


def copying(x):
    return launch(scale, x, 2.0)


def twice(x):
    return launch(scale, x, 2.0)


def with_default(x, warps=4):
    return launch(scale, x, 2.0, warps=warps)


@triton.jit
def old_kernel(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at) * 2)


def old_name(x):
    return launch(old_kernel, x)


def split(x):
    return launch(scale, x, 2.0)


def fused(x, other):
    return launch(scale, x, 2.0) + other


def first_half(x):
    return launch(shift, x, 0.0)


def second_half(x):
    return launch(scale, x, 2.0)


def in_place(x):
    scale[blocks(x)](x, x, 2.0, BLOCK=1024)


def waiting(x):
    return launch(scale, x, 2.0 + 0 * x[0, 0].item())


def asking(x):
    return launch(scale, x, 2.0)


def by_torch(x):
    return launch(scale, x, 2.0)


def repeated(x, times):
    for _ in range(times):
        y = launch(scale, x, 2.0)
    return y


def autotuned(x):
    y = torch.empty_like(x)
    tuned[blocks(x)](x, y, 2.0)
    return y


detuned_kernel = triton.autotune(
    [triton.Config({"BLOCK": 1024}, num_warps=warps) for warps in (4, 32)], key=[]
)(shift)


def detuned(x):
    y = torch.empty_like(x)
    detuned_kernel[blocks(x)](x, y, 1.0)
    return y


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return launch(scale, x, 2.0)

    @staticmethod
    def backward(ctx, grad):
        return launch(scale, grad, 2.0)


class Steady(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return launch(scale, grad, 2.0)


@guarded
def differentiable(x):
    return Double.apply(x)


def steady(x):
    return Steady.apply(x)


class Layer(torch.nn.Module):
    def forward(self, x):
        return launch(scale, x, 2.0)
