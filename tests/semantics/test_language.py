"""The language as used: each kernel gives numpy's values, in the module after every pass."""

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_array_equal
from triton.language.extra import libdevice

from passblame_runner.semantics import NotJudged, load
from tests.semantics.launching import RELEASE, Launch, empty, integers, normal, read, tensor


@triton.jit
def integer_kernel(x, y, out, N: tl.constexpr):
    i = tl.arange(0, N)
    a, b = tl.load(x + i), tl.load(y + i)
    results = (a + b, a * b, a // b, a % b, a >> (b & 7), a << (b & 7), tl.minimum(a, b), a < b)
    for k in tl.static_range(8):
        tl.store(out + k * N + i, results[k])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_integers_wrap_and_divide_toward_zero(dtype):
    info, random = np.iinfo(dtype), np.random.default_rng(0)
    a = random.integers(info.min + 1, info.max, 64, dtype)
    b = random.integers(max(info.min, -100), 100, 64, dtype) | 1
    out = tensor(np.zeros((8, 64), dtype))
    Launch(integer_kernel, (1,), tensor(a), tensor(b), out, N=64).run_every_module()
    rest = np.fmod(a, b)
    want = [
        a + b,
        a * b,
        (a - rest) // b,
        rest,
        a >> (b & 7),
        a << (b & 7),
        np.minimum(a, b),
        a < b,
    ]
    assert_array_equal(read(out), np.array(want, dtype))


@triton.jit
def upper_half_kernel(x, out):
    i = tl.arange(0, 64)
    tl.store(out + i, ((tl.load(x + i).to(tl.int64) * tl.load(x + 63 - i)).to(tl.uint64) >> 32))


@pytest.mark.skipif(RELEASE < (3, 5), reason="this release crashes on the kernel")
def test_the_upper_half_of_a_product():
    x, out = integers(-(2**31), 2**31, 64), empty(64, "i32")
    Launch(upper_half_kernel, (1,), x, out).run_every_module()
    assert_array_equal(read(out), read(x).astype(np.int64) * read(x)[::-1] >> 32)


@triton.jit
def cast_kernel(x, out, N: tl.constexpr, ROUNDING: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, tl.load(x + i).to(out.dtype.element_ty, fp_downcast_rounding=ROUNDING))


@pytest.mark.parametrize(
    ("dtype", "rounding", "want"),
    [
        ("f8E4M3FN", None, [1.25, -2.75, 448, -448, 0, 448, np.nan, 2**-9]),
        ("f8E5M2", None, [1.25, -2.5, 1024, -57344, 2**-16, 57344, np.nan, 2**-9]),
        ("f8E5M2", "rtz", [1.0, -2.5, 896, -57344, 0, np.inf, np.nan, 2**-9]),
        (
            "f16",
            None,
            [1.2001953125, -2.69921875, 1000, -np.inf, 168 * 2**-24, np.inf, np.nan, 2**-9],
        ),
        ("i32", None, [1, -2, 1000, -(2**31), 0, 2**31 - 1, 0, 0]),
    ],
)
def test_conversions_round_and_saturate(dtype, rounding, want):
    x = tensor([1.2, -2.7, 1000, -1e10, 1e-5, np.inf, np.nan, 2**-9], "f32")
    out = empty(8, dtype)
    Launch(cast_kernel, (1,), x, out, N=8, ROUNDING=rounding).run_every_module()
    assert_array_equal(read(out), want)


@triton.jit
def e4b15_kernel(x, out):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + i).to(tl.float8e4b15).to(tl.float16))


@pytest.mark.filterwarnings("ignore:the use of fp8e4b15")
def test_the_inline_ptx_of_tritons_own_library():
    values = [0, 0.5, -1.25, 1.75, 3, -0.28125, 2**-10, 0.3]
    out = empty(8, "f16")
    Launch(e4b15_kernel, (1,), tensor(values, "f16"), out, arch="sm_80").run_every_module()
    assert_array_equal(read(out), [0, 0.5, -1.25, 1.75, 1.75, -0.28125, 2**-10, 0.3125])


@triton.jit
def asm_kernel(x, out, ASM: tl.constexpr):
    i = tl.arange(0, 8)
    y = tl.inline_asm_elementwise(ASM, "=r,r", [tl.load(x + i)], tl.float32, is_pure=True, pack=1)
    tl.store(out + i, y)


def test_plain_inline_ptx_is_executed_and_the_rest_is_named():
    x, out = normal(8), empty(8)
    Launch(asm_kernel, (1,), x, out, ASM="tanh.approx.f32 $0, $1;").run()
    assert_allclose(read(out), np.tanh(read(x)), rtol=1e-6)
    with pytest.raises(NotJudged) as refusal:
        load(Launch(asm_kernel, (1,), x, out, ASM="shfl.sync.bfly.b32 $0, $1, 1, 31, -1;").source)
    assert refusal.value.ops == ("inline PTX (shfl.sync.bfly.b32)",)


@triton.jit
def library_kernel(x, out, bits):
    i = tl.arange(0, 64)
    v = tl.load(x + i)
    results = (
        libdevice.tanh(v),
        libdevice.erfinv(tl.erf(v)),
        libdevice.pow(tl.abs(v), v),
        libdevice.log1p(tl.exp(v)),
        libdevice.rsqrt(v * v + 1),
        libdevice.round(v * 3),
        tl.clamp(v, -0.5, 0.5),
        tl.fma(v, v, v),
    )
    for k in tl.static_range(8):
        tl.store(out + k * 64 + i, results[k])
    n = i * 1001
    tl.store(
        bits + i, libdevice.popc(n) + libdevice.clz(n) * 100 + libdevice.float2int_rd(v) * 10000
    )


def test_libdevice():
    x, out, bits = normal(64), empty((8, 64)), empty(64, "i32")
    Launch(library_kernel, (1,), x, out, bits).run_every_module()
    v = read(x).astype(float)
    want = [np.tanh(v), v, abs(v) ** v, np.log1p(np.exp(v)), (v * v + 1) ** -0.5, np.round(v * 3)]
    assert_allclose(read(out), [*want, v.clip(-0.5, 0.5), v * v + v], rtol=2e-4)
    counts = [n.bit_count() + (32 - n.bit_length()) * 100 for n in range(0, 64064, 1001)]
    assert_array_equal(read(bits), counts + np.floor(v) * 10000)


@triton.jit
def linear_step(a1, b1, a2, b2):
    return a1 * a2, b1 * a2 + b2


@triton.jit
def larger_size(a, b):
    if tl.abs(a) > tl.abs(b):
        return a
    return b


@triton.jit
def combiner_kernel(x, y, scans, rows, best):
    at = tl.program_id(0) * 128 + tl.arange(0, 4)[:, None] * 32 + tl.arange(0, 32)[None, :]
    a, b = tl.load(x + at), tl.load(y + at)
    tl.store(scans + at, tl.associative_scan((a, b), 1, linear_step)[1])
    tl.store(scans + 384 + at, tl.cumsum(a, 0, reverse=True))
    tl.store(scans + 768 + at, tl.sort(a, descending=True))
    row = tl.program_id(0) * 4 + tl.arange(0, 4)
    tl.store(rows + row, tl.reduce(a, 1, larger_size))
    tl.store(best + row, tl.argmax(tl.floor(a), 1))


def test_reductions_and_scans_with_their_own_combiners():
    x, y = normal(12, 32), normal(12, 32, seed=1)
    scans, rows, best = empty((3, 12, 32)), empty(12), empty(12, "i32")
    Launch(combiner_kernel, (3,), x, y, scans, rows, best).run_every_module()
    a, recurrence = read(x), read(y).astype(float)
    for k in range(1, 32):
        recurrence[:, k] += recurrence[:, k - 1] * a[:, k]
    backwards = a.reshape(3, 4, 32)[:, ::-1].cumsum(1)[:, ::-1].reshape(12, 32)
    assert_allclose(read(scans), [recurrence, backwards, -np.sort(-a)], atol=1e-4)
    assert_array_equal(read(rows), a[np.arange(12), abs(a).argmax(1)])
    assert_array_equal(read(best), np.floor(a).argmax(1))


@triton.jit
def shuffle_kernel(x, index, out, counts):
    i = tl.arange(0, 64)
    v, j = tl.load(x + i), tl.load(index + i)
    even, odd = tl.split(tl.reshape(v, (32, 2)))
    tl.store(out + i, tl.reshape(tl.join(odd, even), (64,)))
    tl.store(out + 64 + i, tl.reshape(tl.permute(tl.reshape(v, (2, 4, 8)), (2, 0, 1)), (64,)))
    tl.store(out + 128 + i, tl.gather(v, j, 0))
    tl.store(out + 192 + i, tl.flip(v, 0) + tl.sum(tl.cat(even, odd, can_reorder=True) * 0))
    tl.store(counts + tl.arange(0, 32), tl.histogram(j, 32))


def test_moving_elements():
    x, index, out, counts = normal(64), integers(0, 32, 64), empty((4, 64)), empty(32, "i32")
    Launch(shuffle_kernel, (1,), x, index, out, counts).run_every_module()
    v, j = read(x), read(index)
    want = [v.reshape(32, 2)[:, ::-1].ravel(), v.reshape(2, 4, 8).transpose(2, 0, 1).ravel()]
    assert_array_equal(read(out), [*want, v[j], v[::-1]])
    assert_array_equal(read(counts), np.bincount(j, minlength=32))


@triton.jit
def random_kernel(words, gauss, seed):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(words + i, tl.randint(seed, i))
    tl.store(gauss + i, tl.randn(seed + 1, i))


def test_philox():
    words, gauss = tensor(np.zeros(4096, np.uint32)), empty(4096)
    Launch(random_kernel, (4,), words, gauss, 0).run_every_module()
    assert read(words)[0] == 0x6627E8D5  # Philox4x32-10 of a zero counter and key
    assert abs(read(gauss).mean()) < 0.05
    assert abs(read(gauss).std() - 1) < 0.05


@triton.jit(noinline=True)
def collatz_steps(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@triton.jit
def divergent_kernel(x, out, limit):
    p = tl.program_id(0)
    if p >= limit:
        return
    total = tl.zeros([8], tl.int32)
    row = x + tl.arange(0, 8)
    for k in range(p, 0, -3):
        if k % 2 == 0:
            total += tl.load(row)
            row += 8
        else:
            total -= k
    tl.store(out + p * 8 + tl.arange(0, 8), total + collatz_steps(p + 1))


def test_instances_that_take_different_paths():
    x, out = integers(0, 100, 16, 8), tensor(np.full((40, 8), -1, np.int32))
    Launch(divergent_kernel, (40,), x, out, 37).run_every_module()
    want = np.full((40, 8), -1)
    for p in range(37):
        ks, n, steps = range(p, 0, -3), p + 1, 0
        while n != 1:
            n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
        want[p] = (
            read(x)[: sum(k % 2 == 0 for k in ks)].sum(0) - sum(k for k in ks if k % 2) + steps
        )
    assert_array_equal(read(out), want)


@triton.jit
def atomic_kernel(x, bins, sums, peak, tickets, counter):
    i = tl.program_id(0) * 16 + tl.arange(0, 16)
    v, b = tl.load(x + i), tl.load(bins + i)
    tl.atomic_add(sums + b, v, mask=b != 3)
    tl.atomic_max(peak + b, v)
    tl.store(tickets + i, tl.atomic_add(counter + b, 1))


def test_atomics():
    x, bins = normal(160), integers(0, 4, 160)
    sums, peak = tensor([0] * 4, "f32"), tensor([-9] * 4, "f32")
    tickets, counter = empty(160, "i32"), tensor([0] * 4, "i32")
    Launch(atomic_kernel, (10,), x, bins, sums, peak, tickets, counter).run_every_module()
    for b in range(4):
        mine = read(bins) == b
        assert read(sums)[b] == pytest.approx(read(x)[mine].sum() * (b != 3), abs=1e-4)
        assert read(peak)[b] == read(x)[mine].max()
        assert sorted(read(tickets)[mine]) == list(range(mine.sum()))


@triton.jit
def lock_kernel(x, total, lock, count):
    i = tl.arange(0, 32)
    part = tl.load(x + tl.program_id(0) * 32 + i)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if tl.load(count) == 0:
        tl.atomic_xchg(count, 1)
    else:
        part += tl.load(total + i)
    tl.store(total + i, part)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_a_spin_lock():
    x, total = normal(20, 32), empty(32)
    Launch(lock_kernel, (20,), x, total, tensor([0], "i32"), tensor([0], "i32")).run_every_module()
    assert_allclose(read(total), read(x).sum(0), atol=1e-5)


@triton.jit
def grid_barrier_kernel(parts, out, arrived):
    p, n = tl.program_id(0), tl.num_programs(0)
    for turn in range(2):
        tl.store(parts + turn * n + p, p * 10 + turn)
        tl.atomic_add(arrived, 1)
        while tl.load(arrived, volatile=True) < (turn + 1) * n:
            pass
        tl.store(out + turn * n + p, tl.load(parts + turn * n + (p + 1) % n))


def test_instances_that_wait_for_later_ones():
    out = empty((2, 5), "i32")
    Launch(grid_barrier_kernel, (5,), empty(10, "i32"), out, tensor([0], "i32")).run_every_module()
    assert read(out).tolist() == [[10, 20, 30, 40, 0], [11, 21, 31, 41, 1]]


@triton.jit
def table_kernel(table, out):
    i = tl.arange(0, 16)
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0) * 16 + i, tl.load(row + i))


def test_a_table_of_pointers():
    rows, out = [normal(16, seed=seed) for seed in range(3)], empty((3, 16))
    known = {row.storage.address: row.storage for row in rows}
    launch = Launch(table_kernel, (3,), tensor(list(known), "i64"), out)
    launch.call = type(launch.call)(launch.call.grid, launch.call.arguments, known.get)
    launch.run_every_module()
    assert_array_equal(read(out), [read(row) for row in rows])


@triton.jit
def block_pointer_kernel(x, out, M, N):
    at = (tl.program_id(0) * 16, 0)
    source = tl.make_block_ptr(x, (M, N), (N, 1), at, (16, 16), (1, 0))
    target = tl.make_block_ptr(out, (M, N), (1, M), at, (16, 16), (0, 1))
    for _ in range(0, N, 16):
        tile = tl.load(source, boundary_check=(0, 1), padding_option="zero")
        tl.store(target, tile + tl.sum(tile * 0), boundary_check=(0, 1))
        source, target = tl.advance(source, (0, 16)), tl.advance(target, (0, 16))


@pytest.mark.skipif(RELEASE >= (3, 9), reason="this release has no block pointers")
def test_block_pointers():
    x, out = normal(40, 23), empty((23, 40))
    Launch(block_pointer_kernel, (3,), x, out, 40, 23).run_every_module()
    assert_array_equal(read(out), read(x).T)


@triton.jit
def sort_pair(a, b):
    if a > b:
        return b, a
    return a, b


@triton.jit
def map_kernel(x, out):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)  # a pack for each thread
    tl.store(out + i, tl.map_elementwise(larger_size, tl.load(x + i), tl.load(x + 512 + i)))
    tl.store(out + 512 + i, tl.map_elementwise(sort_pair, tl.load(x + i), pack=2)[0])


@pytest.mark.skipif(not hasattr(tl, "map_elementwise"), reason="this release lacks it")
def test_map_elementwise():
    x, out = normal(2, 512), empty((2, 512))
    Launch(map_kernel, (2,), x, out).run_every_module()
    a, b = read(x)
    want = [np.where(abs(a) > abs(b), a, b), np.sort(a.reshape(256, 2)).ravel()]
    assert_array_equal(read(out), want)


@triton.jit
def relay_kernel(flags, out):
    p = tl.program_id(0)
    tl.atomic_poll(flags + p + 1, 1)
    tl.store(out + p, tl.atomic_load(out + p + 1) + 1)
    tl.atomic_store(flags + p, 1)


@pytest.mark.skipif(not hasattr(tl, "atomic_store"), reason="this release lacks it")
def test_polling():
    out = tensor([0] * 5, "i32")
    Launch(relay_kernel, (4,), tensor([0, 0, 0, 0, 1], "i32"), out).run_every_module()
    assert read(out).tolist() == [4, 3, 2, 1, 0]
