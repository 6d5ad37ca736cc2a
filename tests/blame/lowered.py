"""A suite for `test_lowered.py`: kernels that race, and a compiler whose last stages misbehave."""

import os
import re

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.nvidia.compiler import CUDABackend


@pytest.fixture
def spoil(monkeypatch):
    def spoil(pattern, new, when=lambda: True):
        real = CUDABackend.make_ptx

        def make_ptx(*arguments):
            text = real(*arguments)
            return re.sub(pattern, new, text) if when() else text

        monkeypatch.setattr(CUDABackend, "make_ptx", make_ptx)

    return spoil


def numbers(count):
    return torch.arange(1, count + 1, dtype=torch.int32).cuda()


@triton.jit
def reverse(x, spare, y, N: tl.constexpr, BARRIER: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(spare + i, tl.load(x + i))
    if BARRIER:
        tl.debug_barrier()
    tl.store(y + i, tl.load(spare + N - 1 - i))


def reversing(count, barrier):
    x = numbers(count)
    reverse[(1,)](x, torch.zeros_like(x), torch.zeros_like(x), count, barrier)


def test_with_a_barrier():
    reversing(256, True)


def test_with_no_barrier():
    reversing(256, False)


def test_the_compiler_drops_the_barrier(spoil):
    spoil(r"bar(rier)?\.sync\s+0;", "")
    reversing(512, True)


@triton.jit
def harmless(count, x, places):
    """Every warp loads the count, and several store to one place. Nothing hangs on the order."""
    tl.store(count, tl.load(count) + 1)
    i = tl.arange(0, 256)
    tl.store(x + tl.load(places + i) % 3, i)


def test_harmless():
    harmless[(1,)](numbers(1), numbers(3), numbers(256))


@triton.jit
def total(x, y, N: tl.constexpr):
    block = tl.program_id(0)
    found = tl.sum(tl.load(x + block * N + tl.arange(0, N)), 0)
    tl.store(y + block, found)
    if block == 777:
        tl.store(y + tl.num_programs(0), found ^ 12345)


def summing(count, blocks=1):
    total[(blocks,)](numbers(count * blocks), numbers(blocks + 1), count)


def test_shared_memory_has_no_barrier(spoil):
    spoil(r"bar(rier)?\.sync\s+0;", "")
    summing(512)


def test_the_optimiser_is_wrong(spoil):
    spoil(r"redux\.sync\.add", "redux.sync.max", when=lambda: "DISABLE_LLVM_OPT" not in os.environ)
    summing(256)


def test_one_block_of_many_is_wrong(spoil):
    spoil("12345", "12344")
    summing(128, blocks=1000)


def test_an_unknown_instruction(spoil):
    spoil(r"\bret;", "pmevent 0; ret;")
    summing(64)


@triton.jit
def fetch(x, y, n):
    i = tl.arange(0, 128)
    value = tl.inline_asm_elementwise("ld.global.b32 $0, [$1];", "=r,l", [x + i], tl.int32, True, 1)
    tl.store(y + i, value + n)


@pytest.mark.parametrize("count", [128, 100])
def test_inline_load(count):
    x, y = numbers(count), numbers(128)
    for _ in range(2):
        fetch[(1,)](x, y.zero_(), 5)
        assert torch.equal(y[:count], x + 5)


@triton.jit
def locked(lock, RELEASES: tl.constexpr):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if RELEASES:
        tl.atomic_xchg(lock, 0)


@triton.jit
def neighbours(arrived, x, y):
    block, blocks = tl.program_id(0), tl.num_programs(0)
    tl.store(x + block, block)
    tl.debug_barrier()
    tl.atomic_add(arrived, 1)
    while tl.load(arrived, volatile=True) < blocks:
        pass
    tl.store(y + block, tl.load(x + (block + 1) % blocks))


def test_a_barrier_across_the_grid():
    neighbours[(9,)](numbers(1) * 0, numbers(9), numbers(9))


@triton.jit
def gather_halves(x, parts, flags, y, BARRIER: tl.constexpr):
    block, i = tl.program_id(0), tl.arange(0, 128)
    own = tl.load(x + block * 128 + i)
    if block == 0:
        while tl.atomic_cas(flags, 1, 1) != 1:
            pass
        tl.store(y + i, own + tl.load(parts + i))
    else:
        tl.store(parts + i, own)
        if BARRIER:
            tl.debug_barrier()
        tl.atomic_xchg(flags, 1, sem="relaxed")


@pytest.mark.parametrize("barrier", [True, False])
def test_handing_over(barrier):
    gather_halves[(2,)](numbers(256), numbers(128), numbers(1) * 0, numbers(128), barrier)


@triton.jit
def flip(x, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(x + i, tl.load(x + N - 1 - i) * 0.5)


def test_the_first_values_hide_the_race():
    for make in (torch.zeros, torch.randn):
        flip[(1,)](make(128, device="cuda"), 128)


@triton.jit
def hinted(x, y, N: tl.constexpr):
    i = tl.arange(0, 512)
    tl.store(y + i, tl.load(x + tl.max_contiguous(tl.multiple_of(i % N, 512), 512)))


@pytest.mark.parametrize("count", [256, 250])
def test_false_hint(count):
    hinted[(1,)](numbers(512), numbers(512), count)


@triton.jit
def racy_and_miscompiled(x, y, z):
    i = tl.arange(0, 128)
    tl.store(x + i, tl.load(x + 127 - i))
    tl.store(z + i, tl.load(y + i) ^ 54321)


def test_a_race_and_a_miscompile(spoil):
    spoil("54321", "54320")
    racy_and_miscompiled[(1,)](numbers(128), numbers(128), numbers(128))


@pytest.mark.parametrize("releases", [True, False])
def test_lock(releases):
    locked[(3,)](numbers(1) * 0, releases)
