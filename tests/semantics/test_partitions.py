"""Loops that the compiler splits among warps."""

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose

from passblame_runner.semantics import Program, load, parse
from tests.semantics.launching import HostDescriptor, Launch, empty, normal, read


@triton.jit
def split_matmul_kernel(a, b, c, M, K):
    left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [128, K], [K, 1], [128, 64])
    out = tl.make_tensor_descriptor(c, [M, 128], [128, 1], [128, 128])
    row, total = tl.program_id(0) * 128, tl.zeros((128, 128), tl.float32)
    for k in tl.range(0, K, 64, warp_specialize=True):
        total = tl.dot(left.load([row, k]), right.load([0, k]).T, total)
    out.store([row, 0], total)


@pytest.fixture(
    scope="module",
    params=["sm_100", pytest.param("sm_90", marks=pytest.mark.full("a second way to split it"))],
)
def split_matmul(request):
    a, b, c = normal(200, 320, dtype="f16"), normal(128, 320, dtype="f16"), empty((200, 128))
    launch = Launch(split_matmul_kernel, (2,), a, b, c, 200, 320, arch=request.param)
    assert "ttg.warp_specialize" in launch.modules[-1][1]
    return launch, c, read(a) @ read(b).T


def with_each_dropped(launch, *names):
    """What differs when one of those ops is taken from the last module."""
    module = parse(launch.modules[-1][1])
    for block in [block for op in module.walk() for region in op.regions for block in region]:
        whole = block.ops
        for op in (op for op in whole if op.name in names):
            block.ops = [each for each in whole if each is not op]
            difference = launch.reference.compare(Program(module))
            yield difference.message if difference else ""
        block.ops = whole


def test_a_dropped_wait_shows(split_matmul):
    launch = split_matmul[0]
    assert launch.reference.compare(load(launch.modules[-1][1])) is None
    found = list(with_each_dropped(launch, "ttng.wait_barrier"))
    assert any(" copy " in message for message in found)
    assert sum(map(bool, found)) >= 3


def test_a_dropped_arrival_is_a_deadlock(split_matmul):
    found = list(with_each_dropped(split_matmul[0], "ttng.barrier_expect"))
    assert found and all("waits for ever at an mbarrier" in message for message in found)


@pytest.mark.full("executes every module")
def test_a_matmul(split_matmul):
    launch, c, want = split_matmul
    launch.run_every_module()
    assert_allclose(read(c), want, atol=1e-3)


@triton.jit
def split_attention_kernel(q, k, v, out):
    row = tl.program_id(0) * 128
    query, total = q.load([row, 0]), tl.zeros([128, 64], tl.float32)
    peak, norm = tl.full([128], -float("inf"), tl.float32), tl.zeros([128], tl.float32)
    for at in tl.range(0, row + 128, 64, warp_specialize=True):
        score = tl.dot(query, k.load([at, 0]).T) * 0.125
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight, decay = tl.exp(score - new_peak[:, None]), tl.exp(peak - new_peak)
        norm, peak = norm * decay + tl.sum(weight, 1), new_peak
        total = tl.dot(weight.to(tl.float16), v.load([at, 0]), total * decay[:, None])
    out.store([row, 0], total / norm[:, None])


@pytest.mark.full("four partitions take seconds to compile and execute")
def test_attention_whose_instances_loop_unequally():
    q, k, v = (normal(384, 64, dtype="f16", seed=seed) for seed in range(3))
    out = empty((384, 64))
    tiles = map(HostDescriptor, (q, k, v, out), [(128, 64), (64, 64), (64, 64), (128, 64)])
    Launch(split_attention_kernel, (3,), *tiles, arch="sm_100").run_every_module()
    block = np.arange(384) // 128
    weights = np.exp(read(q).astype(float) @ read(k).T / 8) * (block[:, None] >= block)
    assert_allclose(read(out), weights / weights.sum(1, keepdims=True) @ read(v), atol=0.01)
