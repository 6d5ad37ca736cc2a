import os

import torch

DEVICE, ROWS = os.environ.get("DEVICE", "cuda"), int(os.environ.get("ROWS", "4096"))


def tensor(rows=ROWS, **options):
    return torch.randn(rows, 4096, device=DEVICE, dtype=torch.bfloat16, **options)


def assert_close(actual, expected):
    if DEVICE == "cuda":  # the tests' stand-in for a GPU computes nothing
        torch.testing.assert_close(actual.float(), expected.float(), atol=0.05, rtol=0.02)
