"""Tests that fail, some of them of a fault in their kernel. Runs with a GPU and without."""

import contextlib
import itertools

import torch
import triton
import triton.language as tl


def negative(n):
    return -1 - torch.rand(n, device="cuda")


def result(kernel, *arguments, dtype=torch.float32):
    out = torch.zeros(1, device="cuda", dtype=dtype)
    kernel[(1,)](out, *arguments)
    return out[0]


@triton.jit
def total(out, x, n):
    i = tl.arange(0, 16)
    tl.store(out, tl.sum(tl.load(x + i, mask=i < n)))


@triton.jit
def largest(out, x, n):
    i = tl.arange(0, 16)
    tl.store(out, tl.max(tl.load(x + i, mask=i < n)))


def test_innocent_load():
    x = negative(10)
    torch.testing.assert_close(result(total, x, 10), x.mean())


def test_guilty_load():
    x = negative(10)
    assert result(largest, x, 10) == x.max()


def test_guilty_load_of_integers():
    x = -torch.arange(1, 11, device="cuda", dtype=torch.int32)
    assert result(largest, x, 10, dtype=torch.int32) == -1


def test_two_sums_that_infinity_would_make_equal():
    torch.testing.assert_close(result(total, negative(10), 10), result(total, negative(9), 9))


@triton.jit
def max_and_sum(out, x, y, n):
    i = tl.arange(0, 16)
    a = tl.load(x + i, mask=i < n)
    b = tl.load(y + i, mask=i < n)
    tl.store(out, tl.max(a) + tl.sum(b))


def test_guilty_load_beneath_an_innocent_one():
    x, y = negative(10), negative(10)
    torch.testing.assert_close(result(max_and_sum, x, y, 10), x.max() + y.sum())


@triton.jit
def max_of_both(out, x, y, unused, n):
    i = tl.arange(0, 16)
    a = tl.load(x + i, mask=i < n)
    b = tl.load(y + i, mask=i < n)
    c = tl.load(unused + i, mask=i < n)
    tl.store(out, tl.max(tl.maximum(a, b)) + tl.sum(tl.where(c > 0, 1.0, 0.0)))


def test_two_guilty_loads():
    x, y = negative(10), negative(10)
    assert result(max_of_both, x, y, negative(10), 10) == torch.maximum(x, y).max()


RUNS = itertools.count()


def test_fails_only_the_first_time():
    result(largest, negative(10), 10)
    assert next(RUNS)


@triton.jit
def unmasked_total(out, x):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 16))))


def test_read_past_a_view():
    x = negative(16)[:10]
    torch.testing.assert_close(result(unmasked_total, x), x.sum())


@triton.jit
def unmasked_largest(out, x):
    tl.store(out, tl.max(tl.load(x + tl.arange(0, 16))))


def test_read_past_the_storage():
    x = negative(10)
    assert result(unmasked_largest, x) == x.max()


def test_harmless_read_past_the_storage():
    result(unmasked_largest, negative(10))
    assert negative(1) > 0


@triton.jit
def clear(x):
    tl.store(x + tl.arange(0, 16), 0.0)


def test_write_past_a_view():
    whole = negative(16)
    clear[(1,)](whole[:10])
    assert whole[10:].all()


@triton.jit
def count(out):
    tl.atomic_add(out, 1)


def test_unwritten_counter():
    out = torch.empty(1, device="cuda", dtype=torch.int32)
    count[(4,)](out)
    assert out == 4


@triton.jit
def bit(out, n):
    tl.store(out, 1 << n)


def test_long_shift():
    assert result(bit, 32, dtype=torch.int32) == 1


@triton.jit
def swap_pairs(out, x):
    i = tl.arange(0, 512)
    at = tl.max_contiguous(tl.multiple_of(i ^ ((i >> 1) & 1), 4), 4)
    tl.store(out + i, tl.load(x + at))


def test_false_hint():
    x, out = torch.arange(512.0, device="cuda"), torch.zeros(512, device="cuda")
    swap_pairs[(1,)](out, x)
    assert out[:4].tolist() == [0, 1, 3, 2]


@triton.jit
def square(out, x, n):
    i = tl.arange(0, 32)
    tile = i[:, None] * 32 + i[None, :]
    a = tl.load(x + tile, mask=i[:, None] < n)
    tl.store(out + tile, tl.dot(a, a))


def test_tolerance_too_tight_for_tf32():
    x, out = torch.randn(32, 32, device="cuda"), torch.zeros(32, 32, device="cuda")
    x[30:] = 0
    square[(1,)](out, x, 30)
    torch.testing.assert_close(out, (x.double() @ x.double()).float(), atol=1e-4, rtol=0)


@triton.jit
def refused(out):
    asm: tl.constexpr = "no_such_instruction $0;"
    tl.store(out, tl.inline_asm_elementwise(asm, "=r", [], tl.float32, True, 1))


def test_compile_error():
    try:
        result(refused)
    except Exception as error:
        raise ValueError("no kernel") from error


def test_compile_error_that_was_caught():
    with contextlib.suppress(Exception):
        result(refused)
    assert negative(1) > 0


def test_fallback_that_fails():
    try:
        result(refused)
    except Exception:
        assert negative(1) > 0
