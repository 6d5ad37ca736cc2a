"""The suite of `benchmarks.calls`. With MORE, the calls of `test_slower` do some 3% more work."""

import itertools

import pytest
import torch
import triton
import triton.language as tl

MORE = False
BLOCK = 2048


@triton.jit
def stream_kernel(x, y, blocks, BLOCK: tl.constexpr):
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at) * 2)


@triton.jit(do_not_specialize=["steps"])
def compute_kernel(x, y, steps, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at).to(tl.float32)
    for _ in range(steps):
        value = tl.sin(value)
    tl.store(y + at, value)


@triton.jit(do_not_specialize=["steps"])
def matmul_kernel(a, b, c, N: tl.constexpr, steps):
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)
    columns = tl.program_id(1) * 128 + tl.arange(0, 128)
    total = tl.zeros((128, 128), tl.float32)
    for step in range(steps):
        inner = step * 64 % N + tl.arange(0, 64)
        left = tl.load(a + rows[:, None] * N + inner[None, :])
        total = tl.dot(left, tl.load(b + inner[:, None] * N + columns[None, :]), total)
    tl.store(c + rows[:, None] * N + columns[None, :], total.to(tl.bfloat16))


def stream(x, more):
    y, blocks = torch.empty_like(x), x.numel() // BLOCK
    stream_kernel[(int(blocks * (1 + more)),)](x, y, blocks, BLOCK)
    return y


def compute(x, more):
    y = torch.empty_like(x)
    compute_kernel[(x.numel() // BLOCK,)](x, y, round(100 * (1 + more)), BLOCK)
    return y


def matmul(x, more):
    y, size = torch.empty_like(x), len(x)
    matmul_kernel[size // 128, size // 128](x, x, y, size, round(100 * (1 + more)), num_warps=8)
    return y


def mixed(x, more):
    """Five launches, of which four are torch's. Triton's takes about a fifth of the time."""
    return stream((x + 1).relu(), 5.5 * more).neg().abs()


class Both(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, more):
        ctx.more = more
        return stream(x, 0)

    @staticmethod
    def backward(ctx, grad):
        return stream(grad, 2 * ctx.more), None


def backward(x, more):
    return Both.apply(x, more)


# With the shape at which each takes 50 µs or a little more on an H200.
SHAPES = {
    stream: (13312, 4096),
    compute: (132, 4096),
    matmul: (1408, 1408),
    mixed: (2816, 4096),
    backward: (6400, 4096),
}


def call(x, function, slowed):
    return function(x, 0.032 * (MORE and slowed))


def run(function, scale, slowed):
    rows, columns = SHAPES[function]
    shape = (int(rows * scale), columns)
    if function is matmul:
        shape = (round(rows * scale**0.5 / 128) * 128,) * 2
    x = torch.randn(shape, device="cuda", dtype=torch.bfloat16, requires_grad=function is backward)
    y = call(x, function, slowed)
    if function is backward:
        y.backward(torch.ones_like(y))


@pytest.mark.parametrize("scales", [(0.125, 2), (0.25, 3), (0.5, 4), (1, 1.5), (1.25, 6)])
def test_equal(scales):
    for function, scale in itertools.product(SHAPES, scales):
        run(function, scale, False)


def test_slower():
    for function, scale in itertools.product(SHAPES, (1, 2, 4)):
        run(function, scale, True)
