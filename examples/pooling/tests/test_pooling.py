import torch
from kernels.pooling import pool


def check(n_events):
    history = torch.rand(3, 8, 128, device="cuda")
    bias = torch.rand(128, device="cuda")
    torch.testing.assert_close(pool(history, bias, n_events), history[:, :n_events].sum((0, 1)))


def test_some_events():
    check(5)


def test_no_events():
    check(0)
