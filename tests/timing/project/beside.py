"""The functions are defined beside their tests."""

import torch
import triton
import triton.language as tl
from given import assert_close, tensor

WARPS = 4


@triton.jit
def negate(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, -tl.load(x + at))


def start(x):
    y = torch.empty_like(x)
    negate[(x.numel() // 1024,)](x, y, BLOCK=1024)
    return y


def negated(x):
    return start(x)


def negated_ref(x):
    return -x


def difference(x):
    return start(x) - negated_ref(x)


def test_slower_function():
    x = tensor()
    assert_close(negated(x), -x)


def test_same_through_a_helper():
    x = tensor()
    assert_close(difference(x), 0 * x)


def test_slower_launch():
    x, y = tensor(), tensor()
    negate[(x.numel() // 1024,)](x, y, BLOCK=1024, num_warps=WARPS)
    assert_close(y, -x)
