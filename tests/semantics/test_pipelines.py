"""Dots and descriptors, whose loops the compiler pipelines through shared memory."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose

from passblame_runner.semantics import load, parse, to_text
from tests.semantics.launching import (
    RELEASE,
    HostDescriptor,
    Launch,
    empty,
    integers,
    normal,
    read,
    tensor,
    view,
)

both_architectures = pytest.mark.parametrize("arch", ["sm_80", "sm_90"])


@triton.jit
def matmul_kernel(a, b, c, M, K, PRECISION: tl.constexpr):
    rows, columns, inner = (
        tl.program_id(0) * 64 + tl.arange(0, 64),
        tl.arange(0, 64),
        tl.arange(0, 32),
    )
    left, right = a + rows[:, None] * K + inner[None, :], b + columns[None, :] * K + inner[:, None]
    total = tl.zeros((64, 64), c.dtype.element_ty)
    for k in range(0, K, 32):
        x = tl.load(left + k, mask=(rows[:, None] < M) & (k + inner[None, :] < K), other=0.0)
        y = tl.load(right + k, mask=k + inner[:, None] < K, other=0.0)
        total = tl.dot(x, y, total, input_precision=PRECISION, out_dtype=c.dtype.element_ty)
    tl.store(c + rows[:, None] * 64 + columns[None, :], total, mask=rows[:, None] < M)


def matmul(dtype="f16", result="f32", depth=176, precision=None, **options):
    if dtype == "i8":
        a, b = (
            integers(-128, 128, 100, depth, dtype=dtype),
            integers(-128, 128, 64, depth, dtype=dtype),
        )
    else:
        a, b = normal(100, depth, dtype=dtype), normal(64, depth, dtype=dtype)
    c = empty((100, 64), result)
    launch = Launch(matmul_kernel, (2,), a, b, c, 100, depth, PRECISION=precision, **options)
    return launch, c, read(a).astype(float) @ read(b).astype(float).T


@both_architectures
@pytest.mark.parametrize(
    ("dtype", "result", "precision", "tolerance"),
    [
        ("f16", "f32", None, 1e-4),
        ("f16", "f16", None, 0.1),
        ("i8", "i32", None, 0),
        ("f8E5M2", "f32", None, 0.03),
        ("f32", "f32", "tf32x3", 1e-4),
        ("f32", "f32", "bf16x3" if RELEASE >= (3, 6) else "ieee", 1e-3),
    ],
)
def test_matmul(arch, dtype, result, precision, tolerance):
    launch, c, want = matmul(dtype, result, precision=precision, arch=arch)
    launch.run_every_module()
    assert_allclose(read(c), want, atol=tolerance, rtol=0)


@both_architectures
@pytest.mark.parametrize("depth", [0, 16])
def test_a_loop_shorter_than_its_pipeline(arch, depth):
    a, b, c = normal(100, 16, dtype="f16"), normal(64, 16, dtype="f16"), empty((100, 64))
    launch = Launch(
        matmul_kernel, (2,), a, b, c, 100, depth, PRECISION=None, arch=arch, num_stages=4
    )
    launch.run_every_module()
    assert_allclose(read(c), read(a)[:, :depth] @ read(b)[:, :depth].T, atol=1e-4)


@triton.jit
def attention_kernel(q, k, v, out):
    first, i = tl.program_id(0) * 64, tl.arange(0, 64)
    tile = i[:, None] * 64 + i[None, :]
    query = tl.load(q + first * 64 + tile)
    peak, norm = tl.full([64], -float("inf"), tl.float32), tl.zeros([64], tl.float32)
    total = tl.zeros([64, 64], tl.float32)
    for at in range(0, first + 64, 64):
        score = tl.dot(query, tl.trans(tl.load(k + at * 64 + tile))) * 0.125
        score = tl.where((first + i)[:, None] >= (at + i)[None, :], score, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight, decay = tl.exp(score - new_peak[:, None]), tl.exp(peak - new_peak)
        norm, peak = norm * decay + tl.sum(weight, 1), new_peak
        total = tl.dot(weight.to(tl.bfloat16), tl.load(v + at * 64 + tile), total * decay[:, None])
    tl.store(out + first * 64 + tile, total / norm[:, None])


def attention(**options):
    q, k, v = (normal(320, 64, dtype="bf16", seed=seed) for seed in range(3))
    out = empty((320, 64), "bf16")
    weights = np.tril(np.exp(read(q).astype(float) @ read(k).T / 8))
    want = weights / weights.sum(1, keepdims=True) @ read(v)
    return Launch(attention_kernel, (5,), q, k, v, out, **options), out, want


@both_architectures
def test_pipelines_of_different_lengths_in_one_batch(arch):
    launch, out, want = attention(arch=arch)
    launch.run_every_module()
    assert_allclose(read(out), want, atol=0.02)


@triton.jit
def descriptor_kernel(a, b, c, sums, M, K, FLATTEN: tl.constexpr):
    right = tl.make_tensor_descriptor(b, [K, 64], [64, 1], [32, 64])
    totals = tl.make_tensor_descriptor(sums, [64, 64], [64, 1], [64, 64])
    for row in tl.range(tl.program_id(0) * 64, M, tl.num_programs(0) * 64, flatten=FLATTEN):
        out = tl.make_tensor_descriptor(c + row * 64, [M - row, 64], [64, 1], [64, 64])
        total = tl.zeros((64, 64), tl.float32)
        for k in range(0, K, 32):
            total = tl.dot(a.load([row, k]), right.load([k, 0]), total)
        out.store([0, 0], total)
    totals.atomic_add([0, 0], tl.full((64, 64), 1, tl.float32))


def descriptors(flatten=False, **options):
    a, b, c = normal(300, 144, dtype="f16"), normal(144, 64, dtype="f16"), empty((300, 64))
    sums = tensor(np.zeros((64, 64), np.float32))
    arguments = HostDescriptor(a, (64, 32)), b, c, sums, 300, 144
    launch = Launch(descriptor_kernel, (2,), *arguments, FLATTEN=flatten, **options)
    return launch, c, sums, read(a) @ read(b)


@both_architectures
@pytest.mark.parametrize("flatten", [False, True])
def test_descriptors_built_on_the_host_and_on_the_device(arch, flatten):
    launch, c, sums, want = descriptors(flatten, arch=arch)
    launch.run_every_module()
    assert_allclose(read(c), want, atol=1e-4)
    assert (read(sums) == 2).all()


@triton.jit
def plane_kernel(source, out):
    tile = source.load([tl.program_id(0), -4, 16]).reshape(16, 32)
    tl.store(out + tl.program_id(0) * 512 + tl.arange(0, 16)[:, None] * 32 + tl.arange(0, 32), tile)


@both_architectures
@pytest.mark.parametrize("tf32", [False, True][: 1 + (RELEASE >= (3, 8))])
def test_a_descriptor_pads_and_drops_leading_axes(arch, tf32):
    x, out = normal(3, 16, 32), empty((3, 16, 32))
    Launch(
        plane_kernel, (3,), HostDescriptor(x, (1, 16, 32), tf32), out, arch=arch
    ).run_every_module()
    want = np.pad(read(x)[:, :12, 16:], [(0, 0), (4, 0), (0, 16)])
    assert_allclose(read(out), want, rtol=2**-11 * tf32)
    assert (read(out).view(np.uint32) % 2**13).any() != tf32


@triton.jit
def scaled_kernel(a, a_scale, b, b_scale, out):
    i, half, groups = tl.arange(0, 64), tl.arange(0, 32), tl.arange(0, 2)
    left, right = tl.load(a + i[:, None] * 32 + half), tl.load(b + i[:, None] * 64 + i)
    at = i[:, None] * 2 + groups
    y = tl.dot_scaled(left, tl.load(a_scale + at), "e2m1", right, tl.load(b_scale + at), "e5m2")
    tl.store(out + i[:, None] * 64 + i, y)


@both_architectures
def test_a_scaled_dot_of_fp4_and_fp8(arch):
    random = np.random.default_rng(0)
    packed, b = random.integers(0, 256, (64, 32), np.uint8), normal(64, 64, dtype="f8E5M2")
    scales, out = random.integers(120, 130, (2, 64, 2), np.uint8), empty((64, 64))
    arguments = tensor(packed), tensor(scales[0]), b, tensor(scales[1]), out
    Launch(scaled_kernel, (1,), *arguments, arch=arch).run_every_module()
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(64, 64)
    a = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * np.where(codes & 8, -1, 1)
    factors = (2.0 ** (scales - 127.0)).repeat(32, -1)
    assert_allclose(read(out), a * factors[0] @ (read(b) * factors[1].T), rtol=1e-5, atol=1e-3)


def without(text, name):
    module = parse(text)
    for op in module.walk():
        for block in (block for region in op.regions for block in region):
            block.ops = [inner for inner in block.ops if inner.name != name]
    return to_text(module)


@pytest.mark.parametrize(
    ("arch", "count", "complaint"),
    [
        ("sm_80", "num", " copy "),
        ("sm_90", "num", " copy "),
        ("sm_90", "pendings = 1", "that a dot is still reading"),
    ],
)
def test_a_wait_that_lets_too_much_stay_pending_shows(arch, count, complaint):
    launch, _, _ = matmul(arch=arch)
    pattern = count if "=" in count else rf"{count} = \d+"
    lax = re.sub(pattern, f"{count.split()[0]} = 9", launch.modules[-1][1])
    assert complaint in launch.reference.compare(load(lax)).message


@pytest.mark.parametrize("wait", ["ttng.wait_barrier", "ttng.async_tma_store_wait"])
def test_a_missing_wait_for_tma_shows(wait):
    launch, *_ = descriptors()
    text = launch.modules[-1][1]
    if wait == "ttng.async_tma_store_wait" and not re.search(r"local_store", text):
        pytest.skip("this release gives each store a buffer of its own")
    assert "shared memory" in launch.reference.compare(load(without(text, wait))).message


def test_printing_keeps_what_triton_reads():
    launch, *_ = descriptors()
    for text in (launch.source, launch.modules[-1][1]):
        printed = to_text(parse(text))
        assert launch.pipeline.readable(printed) == launch.pipeline.readable(text)


@pytest.mark.parametrize("options", [{"num_ctas": 2}, {"arch": "sm_120"}], ids=str)
def test_clusters_and_newer_architectures(options):
    launch, c, want = matmul(**options)
    launch.run_every_module()
    assert_allclose(read(c), want, atol=1e-4)


@triton.jit
def batched_kernel(a, b, c):
    i = tl.arange(0, 16)
    at = tl.arange(0, 4)[:, None, None] * 256 + i[None, :, None] * 16 + i[None, None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


def test_a_batched_dot():
    a, b, c = normal(4, 16, 16), normal(4, 16, 16, seed=1), empty((4, 16, 16))
    Launch(batched_kernel, (1,), a, b, c).run_every_module()
    assert_allclose(read(c), read(a) @ read(b), atol=0.02)


@triton.jit
def row_shuffle_kernel(source, target, rows):
    i = tl.arange(0, 8)
    target.scatter(source.gather(tl.load(rows + i), 0), 7 - i, 0)


@pytest.mark.parametrize("arch", ["sm_80", "sm_100"])
def test_gathering_and_scattering_rows(arch):
    x, out, rows = normal(20, 32), empty((8, 32)), integers(0, 20, 8)
    ends = HostDescriptor(x, (1, 32)), HostDescriptor(out, (1, 32))
    Launch(row_shuffle_kernel, (1,), *ends, rows, arch=arch).run_every_module()
    assert (read(out)[::-1] == read(x)[read(rows)]).all()


def test_a_dots_result_may_be_used_before_its_wait():
    launch, _, _ = matmul()
    early = launch.modules[-1][1].replace("pendings = 0", "pendings = 9")
    assert launch.reference.compare(load(early)) is None


def test_a_barrier_that_nothing_arrives_at_is_a_difference():
    launch, *_ = descriptors()
    stuck = load(without(launch.modules[-1][1], "ttng.barrier_expect"))
    assert "waits for ever at an mbarrier" in launch.reference.compare(stuck).message


@pytest.mark.skipif(RELEASE < (3, 8), reason="earlier releases crash on it or cannot reread it")
def test_tma_in_a_cluster():
    x, out = normal(3, 16, 32), empty((3, 16, 32))
    Launch(plane_kernel, (3,), HostDescriptor(x, (1, 16, 32)), out, num_ctas=2).run_every_module()
    assert (read(out)[:, 4:, :16] == read(x)[:, :12, 16:]).all()


@triton.jit
def ones_kernel(target):
    target.store([0, 0], tl.full((8, 16), 1, tl.float32))


@pytest.mark.parametrize(("written", "fault"), [(5, False), (8, False), (9, True)])
def test_a_gpus_tma_store_may_fill_the_last_16_bytes_of_a_row(written, fault):
    out = view(tensor(np.zeros((8, 16)), "f32"), 0, (8, 5), (16, 1))
    left = np.tile(np.arange(16) < written, 8).astype(np.float32).view(np.uint8)
    reference = Launch(ones_kernel, (1,), HostDescriptor(out, (8, 16))).reference
    assert bool(reference.compare_memory({out.storage: left})) == fault
