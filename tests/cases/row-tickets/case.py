import torch
import triton
import triton.language as tl


@triton.jit
def append_kernel(
    x_ptr, cursor_ptr, queue_ptr, QUEUES: tl.constexpr, DEPTH: tl.constexpr, DIM: tl.constexpr
):
    q = tl.arange(0, QUEUES)
    d = tl.arange(0, DIM)
    slot = tl.atomic_add(cursor_ptr + q, 1)
    x = tl.load(x_ptr + q[:, None] * DIM + d[None, :])
    tl.store(queue_ptr + (q * DEPTH + slot)[:, None] * DIM + d[None, :], x)


def test_append():
    torch.manual_seed(0)
    x = torch.rand(1, 16, device="cuda")
    cursor = torch.tensor([2], dtype=torch.int32, device="cuda")
    queue = torch.zeros(1, 4, 16, device="cuda")
    append_kernel[(1,)](x, cursor, queue, QUEUES=1, DEPTH=4, DIM=16)
    want = torch.zeros_like(queue)
    want[:, 2] = x
    torch.testing.assert_close(queue, want)
