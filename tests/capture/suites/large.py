"""Launches too large to execute whole, on a GPU that is made to err. See `test_checking.py`."""

import itertools
import os

import pytest
import torch
import triton
import triton.language as tl

from passblame_runner.checking import plan

plan.LIGHT_BUDGET /= 10  # so that tensors which a test can afford are mostly left out
ROWS, WIDTH, RARE = 6001, 3000, 2777
scales = itertools.count(2.0)  # so that no launch repeats another


@triton.jit
def scale_rows(x, out, to, by, width, stride):
    row, i = tl.program_id(0), tl.arange(0, 4096)
    target = tl.load(to + row)
    if target < 0:
        tl.store(out + row * stride + i, 0.0, i < width)
    else:
        values = tl.load(x + row * width + i, i < width, 0.0)
        tl.store(out + target * stride + i, values * by, i < width)


@pytest.fixture
def scaled(monkeypatch):
    def launch(spoil=None, padding=0, rare=RARE, by=None):
        """`spoil` runs inside the launch, so what it changes seems the kernel's doing."""
        x = torch.arange(ROWS, device="cuda")[:, None] + torch.ones(WIDTH, device="cuda")
        whole = torch.zeros(ROWS, WIDTH + padding, device="cuda")
        to = torch.arange(ROWS, device="cuda")
        to[RARE], by = rare, by or next(scales)
        if spoil:
            monkeypatch.setattr(triton.knobs.runtime, "launch_exit_hook", lambda _: spoil(x, whole))
        scale_rows[(ROWS,)](x, whole[:, :WIDTH], to, by, WIDTH, WIDTH + padding)
        return x * by, whole

    return launch


def test_right(scaled):
    for _ in range(2):
        assert torch.equal(*scaled(by=0.5))


def test_wrong_in_the_last(scaled):
    scaled(lambda x, out: out[-1, -1].add_(64))


def test_no_launch():
    pass


def test_dies():
    os.abort()


def test_wrong_in_the_first(scaled):
    scaled(lambda x, out: out[0, 0].add_(64))


def test_wrong_in_a_rare_branch(scaled):
    scaled(lambda x, out: out[RARE, 5].add_(64), rare=-1)


def test_wild_write_to_an_input(scaled):
    scaled(lambda x, out: x[RARE, 5].zero_())


def test_wild_write_between_rows(scaled):
    scaled(lambda x, out: out[RARE, WIDTH + 1].add_(64), padding=8)


def test_wrong_outside_the_sample_fails(scaled):
    assert torch.equal(*scaled(lambda x, out: out[RARE, 5].add_(64), by=0.25))


def test_one_instance_races(scaled):
    scaled(rare=17)


def test_one_instance_kills_the_gpu(scaled):
    scaled(rare=1 << 27)


def test_after_all_that(scaled):
    assert torch.equal(*scaled())
