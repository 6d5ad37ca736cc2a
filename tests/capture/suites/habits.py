"""What real suites do. `test_suites.py` runs this through the runner and reads the records."""

import os
import random
import types

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


def added(x, y, out=None):
    out = torch.empty_like(x) if out is None else out
    add[(triton.cdiv(x.numel(), 64),)](x, y, out, x.numel(), BLOCK=64)
    return out


def randn(*shape):
    return torch.randn(*shape, device="cuda")


def test_repeats():
    for n in (100, 100, 101):
        x, y = randn(n), randn(n)
        assert torch.equal(added(x, y), x + y)


def test_integer_contents():
    for fill in (1, 1, 2):
        x = torch.full((64,), fill, device="cuda", dtype=torch.int32)
        assert torch.equal(added(x, x, torch.zeros_like(x)), 2 * x)


def test_aliased_views():
    whole = randn(3, 70)
    want = whole.clone()
    want[1] = whole[1] + whole[2]
    added(whole[1], whole[2], whole[1])
    assert torch.equal(whole, want)


def test_launched_again():
    x, out = randn(64), randn(64)
    kernel = add[(1,)](x, x, out, 64, BLOCK=64)
    kernel[(1, 1, 1)](out, x, out, 64, 64)
    torch.testing.assert_close(out, 3 * x)
    assert ".entry add" in kernel.asm["ptx"]
    assert 0 < kernel.n_regs < 256


def test_anything_with_a_data_ptr():
    class Pointer:
        def __init__(self, tensor):
            self.data_ptr, self.dtype = tensor.data_ptr, tensor.dtype

    x, out = randn(64), randn(64)
    add[(1,)](Pointer(x), Pointer(x), Pointer(out), 64, BLOCK=64)
    assert torch.equal(out, 2 * x)


@triton.jit
def backwards(last, out):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.load(last - i))


def test_a_bare_pointer_reaches_its_whole_allocation():
    x, out = randn(16), randn(16)
    last = types.SimpleNamespace(data_ptr=x[15:].data_ptr, dtype=x.dtype, untyped_storage=None)
    backwards[(1,)](last, out)
    assert torch.equal(out, x.flip(0))


def test_cpu_tensors_are_refused():
    with pytest.raises(ValueError, match="cpu tensor"):
        added(torch.ones(64), torch.ones(64))


def test_the_driver_answers_as_an_h100():
    active = triton.runtime.driver.active
    assert active.get_current_target().arch == 90
    assert active.utils.get_device_properties(0)["max_shared_mem"] == 232_448
    assert active.get_active_torch_device().type == "cuda"


@triton.jit
def double_tile(source, target):
    target.store([tl.program_id(0) * 16, 0], 2 * source.load([tl.program_id(0) * 16, 0]))


def test_host_descriptors():
    x, out = randn(32, 16), randn(32, 16)
    double_tile[(2,)](*(TensorDescriptor.from_tensor(t, [16, 16]) for t in (x, out)))
    assert torch.equal(out, 2 * x)


@triton.jit
def pair_sum(pair, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(pair[0] + i) * pair[1])


def test_tuple_arguments():
    x, out = randn(16), randn(16)
    pair_sum[(1,)]((x, 3.0), out, BLOCK=16)
    assert torch.equal(out, 3 * x)


@triton.autotune(
    [triton.Config({"BLOCK": block}) for block in (16, 32, 64, 128, 256)],
    key=["n"],
    reset_to_zero=["total"],
    cache_results=True,
)
@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def tuned_sum(x, total, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + i, mask=i < n, other=0.0)))


def test_autotuned():
    x = randn(300)
    for _ in range(2):
        total = torch.zeros(1, device="cuda")
        tuned_sum[lambda meta: (triton.cdiv(300, meta["BLOCK"]),)](x, total, 300)
        torch.testing.assert_close(total[0], x.sum(), atol=1e-4, rtol=1e-4)
    assert tuned_sum.best_config.kwargs == {"BLOCK": 16}
    cache = os.environ["TRITON_CACHE_DIR"]
    assert not [name for _, _, names in os.walk(cache) for name in names if "autotune" in name]


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 32})], key=[])
@triton.jit
def first_block_only(x, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i))


def test_one_config_is_wrong():
    x, out = randn(64), torch.zeros(64, device="cuda")
    first_block_only[(1,)](x, out)
    assert torch.equal(out, x)


def test_configs_differ_where_nobody_looks():
    x, out = randn(64).half(), torch.zeros(64, device="cuda").half()
    first_block_only[(1,)](x, out)
    assert torch.equal(out[:32], x[:32])


@triton.jit
def big_dot(a, out, N: tl.constexpr, K: tl.constexpr):
    i, k = tl.arange(0, N), tl.arange(0, K)
    tile = tl.load(a + i[:, None] * K + k[None, :])
    other = tl.load(a + k[:, None] * N + i[None, :])
    tl.store(out + i[:, None] * N + i[None, :], tl.dot(tile, other))


def too_big():
    big_dot[(1,)](randn(64, 1024).half(), randn(64, 64), N=64, K=1024, num_warps=8)


def test_over_shared_memory():
    too_big()


def test_falls_back_when_over_shared_memory():
    with pytest.raises(triton.OutOfResources):
        too_big()


@triton.jit
def opaque(x, out):
    i = tl.arange(0, 32)
    y = tl.inline_asm_elementwise(
        "{ .reg .b32 t; mov.u32 t, %clock; add.u32 $0, t, $1; }",
        "=r,r",
        [tl.load(x + i)],
        tl.int32,
        False,
        1,
    )
    tl.store(out + i, y)


@triton.jit
def lookup(table, index, out):
    i = tl.arange(0, 32)
    tl.store(out + i, tl.load(table + tl.load(index + i)))


def test_unknown_op():
    index = torch.empty(32, dtype=torch.int32, device="cuda")
    opaque[(1,)](torch.zeros_like(index), index)
    lookup[(1,)](randn(32), index, randn(32))  # reads what `opaque` never wrote here
    assert index.max() < 32


def test_typo_after_opaque_op():
    index = torch.zeros(32, dtype=torch.int32, device="cuda")
    opaque[(1,)](index, index)
    index.no_such_method()


def test_quick_enough():
    assert triton.testing.do_bench(lambda: added(randn(8), randn(8))) < 1


def test_frontend_error():
    add[(1,)](randn(8), randn(8), randn(8), 8, BLOCK=7)


def test_plain_failure():
    assert added(randn(8), randn(8)).numel() == 9


def test_seeded():
    pytest.skip(f"{random.random()} {torch.rand(1).item()} {randn(1).item()}")


@pytest.fixture
def broken():
    raise OSError("no such fixture data")


def test_broken_fixture(broken):
    pass
