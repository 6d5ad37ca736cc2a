"""Head leaves this file as it is."""

import ops
import pytest
import torch
import triton
from given import assert_close, tensor


@pytest.fixture
def x():
    return tensor()


@pytest.mark.parametrize(
    "name", ["copying", "twice", "with_default", "split", "asking", "by_torch"]
)
def test_slower(x, name):
    assert_close(getattr(ops, name)(x), x * 2)


@pytest.mark.parametrize("name", ["unchanged", "waiting", "autotuned"])
def test_same(x, name):
    assert_close(getattr(ops, name)(x), ops.slow_and_plain(x))


def test_slower_in_place(x):
    expected = x * 2
    ops.in_place(x)
    assert_close(x, expected)


def test_slower_layer(x):
    assert_close(torch.nn.Sequential(torch.nn.Identity(), ops.Layer())(x), x * 2)


def test_slower_configs(x):
    assert_close(ops.detuned(x), x + 1)


@pytest.mark.parametrize("function", [ops.differentiable, ops.Double.apply], ids=["own", "apply"])
def test_slower_backward(x, function):
    (function(x.requires_grad_()).float() * 3).sum().backward()
    assert_close(x.grad, torch.full_like(x, 6))


def test_same_forward(x):
    assert_close(ops.differentiable(x), x * 2)


def test_slower_bench(x):
    y, grad = ops.differentiable(x.requires_grad_()), torch.ones_like(x)
    assert triton.testing.do_bench(lambda: y.backward(grad, retain_graph=True), 1, 2, [x]) > 0
    triton.testing.do_bench(lambda: ops.slow_and_plain(x), 1, 2)


def test_faster_fused(x):
    other = tensor()
    assert_close(ops.fused(x, other), x * 2 + other)
