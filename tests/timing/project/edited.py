"""Head changes these tests."""

import ops
import torch
from given import ROWS, assert_close, tensor


def test_old_name():
    x = tensor()
    assert_close(ops.old_name(x), x * 2)


def check(function, x):
    assert_close(function(x), x * 2)


def test_same_with_another_reference():
    check(ops.unchanged, tensor())


def test_same_more_often():
    for x in [tensor()]:
        assert_close(ops.unchanged(x), x * 2)


def test_same_with_a_backward():
    x = tensor(requires_grad=True)
    assert_close(ops.steady(x), x * 2)
    assert_close(ops.differentiable(x), torch.mul(x, 2))


def test_alone_on_more_rows():
    x = tensor(ROWS)
    assert_close(ops.unchanged(x), x * 2)


def test_suspected_asked_for_more():
    x = tensor()
    assert_close(ops.repeated(x, 1), x * 2)


def test_faster_in_one_call():
    x = tensor()
    assert_close(ops.second_half(ops.first_half(x)), x * 2)
