"""Correct kernels, compiled by a Triton with a fault planted after one of its passes."""

import json
import os

import pytest
import torch
import triton
import triton.language as tl


# `SALT` gives each trial a binary of its own.
@triton.jit
def normalise(x, weight, out, n, SALT: tl.constexpr):
    col = tl.arange(0, 64)
    at = tl.program_id(0) * n + col
    v = tl.load(x + at, mask=col < n, other=0.0) + SALT / 1000
    centred = v - tl.sum(v) / n
    scaled = centred / tl.sqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.store(out + at, scaled * tl.load(weight + col, mask=col < n), mask=col < n)


@triton.jit
def linear(x, weight, out, n, SALT: tl.constexpr):
    i = tl.arange(0, 64)
    k = tl.arange(0, 16)
    acc = tl.zeros([64, 64], tl.float32)
    for at in range(0, n, 16):
        left = tl.load(x + i[:, None] * 64 + (at + k)[None, :])
        acc = tl.dot(left, tl.load(weight + (at + k)[:, None] * 64 + i[None, :]), acc)
    tl.store(out + i[:, None] * 64 + i[None, :], acc * (1.5 + SALT / 1000) + tl.sigmoid(acc))


@triton.jit
def decay(x, weight, out, n, SALT: tl.constexpr):
    col = tl.arange(0, 64)
    state = tl.full([64], SALT / 1000, tl.float32)
    for step in range(n):
        gate = tl.load(weight + step * 64 + col)
        state = state * gate + tl.cumsum(tl.load(x + step * 64 + col), 0) * (1 - gate)
        tl.store(out + step * 64 + col, state)


KERNELS = [(normalise, 8), (linear, 1), (decay, 1)]
with open(os.path.join(os.path.dirname(__file__), "trials.json")) as file:
    TRIALS = json.load(file)


@pytest.mark.parametrize("trial", range(len(TRIALS)))
def test_trial(plant, trial):
    plant(*TRIALS[trial], seed=trial)
    kernel, programs = KERNELS[trial % len(KERNELS)]
    x, weight = torch.randn(64, 64, device="cuda"), torch.rand(64, 64, device="cuda")
    kernel[(programs,)](x, weight, torch.zeros(64, 64, device="cuda"), 48, SALT=trial + 1)
