"""Two Triton kernels with no annotations, on two streams. STEPS sets the length of `settle`."""

import os

import torch
import triton
import triton.language as tl


@triton.jit
def clear(data):
    tl.store(data + tl.arange(0, 128), 0.0)


@triton.jit
def settle(data, steps):
    x = tl.load(data + tl.arange(0, 128))
    for _ in range(steps):
        x = x * 0.5 + 1.0
    tl.store(data + tl.arange(0, 128), x)


def test_settle():
    data = torch.empty(128, device="cuda")
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            for _ in range(3):
                clear[(1,)](data)
                settle[(1,)](data, 10 * int(os.environ.get("STEPS", "200")))
            assert data.cpu().tolist() == [2.0] * 128
