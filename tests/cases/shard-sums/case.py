import torch
import triton
import triton.language as tl


@triton.jit
def sums_kernel(x_ptr, depth_ptr, out_ptr, n_pages, shard, DIM: tl.constexpr):
    d = tl.arange(0, DIM)
    total = tl.zeros([DIM], tl.float32)
    for page in tl.range(0, n_pages, flatten=True):
        depth = tl.load(depth_ptr + shard)
        for row in range(depth):
            total += tl.load(x_ptr + (page * 4 + row) * DIM + d)
    tl.store(out_ptr + d, total)


def sums(n_pages, shard):
    torch.manual_seed(0)
    x = torch.rand(3, 4, 128, device="cuda")
    depth = torch.tensor([4, 2, 3], dtype=torch.int32, device="cuda")
    out = torch.empty(128, device="cuda")
    sums_kernel[(1,)](x, depth, out, n_pages, shard, DIM=128)
    return x, out


def test_assigned_shard():
    x, out = sums(3, 2)
    torch.testing.assert_close(out, x[:, :3].sum((0, 1)))


def test_idle_worker():
    _, out = sums(0, 2**30)
    torch.testing.assert_close(out, torch.zeros_like(out))
