"""Faults that only a GPU shows. `tests/device/test_on_gpu.py` runs this through the runner."""

import torch
import triton
import triton.language as tl


@triton.jit
def poke(x, at):
    tl.store(x + at, 1.0)


def test_illegal_access():
    poke[(1,)](torch.zeros(4, device="cuda"), 1 << 38)
    torch.cuda.synchronize()


def test_illegal_access_by_torch():
    torch.zeros(4, device="cuda")[torch.tensor([9], device="cuda")].cpu()


@triton.jit
def wait_for(flag):
    while tl.atomic_add(flag, 0) == 0:
        pass


def test_hang():
    wait_for[(1,)](torch.zeros(1, device="cuda", dtype=torch.int32))


@triton.jit
def two_strays(x, at):
    tl.store(x, tl.sum(tl.load(x + tl.arange(0, 4))))
    tl.store(x + at, 1.0)


def test_one_of_two_is_illegal():
    two_strays[(1,)](torch.zeros(3, device="cuda"), 1 << 38)


def test_after_the_faults():
    x = torch.zeros(4, device="cuda")
    poke[(1,)](x, 2)
    assert x.tolist() == [0, 0, 1, 0]


def test_torch_compile():
    def gated(x):
        return (x.sigmoid() * x).sum(1)

    x = torch.randn(64, 300, device="cuda")
    torch.testing.assert_close(torch.compile(gated)(x), gated(x), atol=1e-4, rtol=1e-4)


@triton.jit
def square_matmul(a, b, c, N, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    cols = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inner = tl.arange(0, 32)
    acc = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, N, 32):
        left = tl.load(a + rows[:, None] * N + (k + inner)[None, :])
        acc = tl.dot(left, tl.load(b + (k + inner)[:, None] * N + cols[None, :]), acc)
    tl.store(c + rows[:, None] * N + cols[None, :], acc.to(tl.float16))


def test_large_launch():
    a, b, c = (torch.randn(8192, 8192, device="cuda").half() for _ in range(3))
    square_matmul[(64, 64)](a, b, c, 8192, TILE=128)
    torch.testing.assert_close(c, a @ b, atol=1, rtol=0.01)


@triton.jit
def product_by_sum(a, b, c):
    i = tl.arange(0, 32)
    tile = i[:, None] * 32 + i[None, :]
    tl.store(c + tile, tl.sum(tl.load(a + tile)[:, :, None] * tl.load(b + tile)[None, :, :], 1))


def test_sum_that_becomes_a_dot():
    a, b, c = (torch.randn(32, 32, device="cuda") for _ in range(3))
    product_by_sum[(1,)](a, b, c)
    torch.testing.assert_close(c, a @ b, atol=0.1, rtol=0.01)


def test_benchmark_and_graph():
    x = torch.zeros(4, device="cuda")
    assert 0 < triton.testing.do_bench(lambda: poke[(1,)](x, 2)) < 0.1
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        poke[(1,)](x, 3)
    graph.replay()
    assert x[3] == 1


@triton.jit
def through_table(table, out):
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    i = tl.arange(0, 16)
    tl.store(out + tl.program_id(0) * 16 + i, tl.load(source + i))


def test_pointer_table():
    rows = [torch.randn(16, device="cuda") for _ in range(2)]
    out = torch.empty(2, 16, device="cuda")
    through_table[(2,)](torch.tensor([row.data_ptr() for row in rows], device="cuda"), out)
    assert torch.equal(out, torch.stack(rows))
