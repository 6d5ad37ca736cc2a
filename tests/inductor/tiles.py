"""Helion's kernels, with no config of their own."""

import helion
import helion.language as hl
import torch


@helion.kernel
def scaled(x):
    out = torch.empty_like(x)
    for tile in hl.tile(x.size()):
        out[tile] = x[tile].sigmoid() * 2
    return out


@helion.kernel
def shift(x):
    for tile in hl.tile(x.size(0) - 1):
        x[tile.index + 1] = x[tile] * 2
    return x


def test_right():
    x = torch.randn(70, 90, device="cuda")
    torch.testing.assert_close(scaled(x), x.sigmoid() * 2)


def test_racing():
    assert shift(torch.randn(5000, device="cuda")).is_cuda
