"""Two dots add to one accumulator. From triton-lang/triton#10821."""

import torch
import triton
import triton.language as tl


@triton.jit
def two_dots_kernel(x, y, u, v, out, K):
    i, total = tl.arange(0, 64), tl.zeros([64, 64], tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        left, right = i[:, None] * K + k[None, :], k[:, None] * 64 + i[None, :]
        total = tl.dot(tl.load(x + left), tl.load(u + right), total)
        total = tl.dot(tl.load(y + left), tl.load(v + right), total)
    tl.store(out + i[:, None] * 64 + i[None, :], total)


def test_two_dots():
    x, y = (torch.randint(-2, 3, (64, 256), device="cuda").bfloat16() for _ in range(2))
    u, v = (torch.randint(-2, 3, (256, 64), device="cuda").bfloat16() for _ in range(2))
    out = torch.empty(64, 64, device="cuda")
    two_dots_kernel[(1,)](x, y, u, v, out, 256)
    torch.testing.assert_close(out, x.float() @ u.float() + y.float() @ v.float())
