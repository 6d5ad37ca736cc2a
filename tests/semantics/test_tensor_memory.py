"""Dots on sm_100, whose accumulators lie in tensor memory."""

from dataclasses import replace

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose

from passblame_runner.semantics import load
from tests.harness import TESTS, copy_suite, problems_of, run_suite
from tests.semantics.launching import Launch, empty, integers, normal, read, tensor
from tests.semantics.test_pipelines import attention, descriptors, matmul, without

MORE = pytest.mark.full("more types and shapes of one pipeline")


@MORE
def test_two_dots_in_pipelines_of_different_lengths():
    launch, out, want = attention(arch="sm_100")
    launch.run_every_module()
    assert_allclose(read(out), want, atol=0.02)


@MORE
@pytest.mark.parametrize(
    ("dtype", "result", "precision", "tolerance"),
    [
        ("f16", "f16", None, 0.1),
        ("i8", "i32", None, 0),
        ("f8E5M2", "f32", None, 0.1),
        ("f32", "f32", "tf32", 0.1),
        ("f32", "f32", "tf32x3", 1e-4),
    ],
)
def test_matmul(dtype, result, precision, tolerance):
    launch, c, want = matmul(dtype, result, precision=precision, arch="sm_100")
    launch.run_every_module()
    assert_allclose(read(c), want, atol=tolerance, rtol=0)


@MORE
@pytest.mark.parametrize("flatten", [False, True])
def test_a_persistent_matmul(flatten):
    launch, c, _, want = descriptors(flatten, arch="sm_100")
    launch.run_every_module()
    assert_allclose(read(c), want, atol=1e-4)


@triton.jit
def chunked_scales_kernel(a, a_scale, b, b_scale, out):
    i, chunk = tl.arange(0, 128), tl.arange(0, 512)[None, :]
    total = tl.zeros((128, 128), tl.float32)
    for k in range(3):
        left = tl.load(a + i[:, None] * 384 + k * 128 + i)
        right = tl.load(b + i[None, :] * 192 + k * 64 + tl.arange(0, 64)[:, None])
        x = tl.load(a_scale + k * 512 + chunk).reshape(1, 1, 32, 4, 4).trans(0, 3, 2, 1, 4)
        y = tl.load(b_scale + k * 512 + chunk).reshape(1, 1, 32, 4, 4).trans(0, 3, 2, 1, 4)
        x, y = x.reshape(128, 4), y.reshape(128, 4)
        total = tl.dot_scaled(left, x, "e5m2", right, y, "e2m1", total)
    tl.store(out + i[:, None] * 128 + i, total)


@MORE
def test_a_scaled_dot_whose_scales_are_copied_from_shared_memory():
    random = np.random.default_rng(0)
    a, b = normal(128, 384, dtype="f8E5M2"), tensor(random.integers(0, 256, (128, 192), np.uint8))
    x, y = map(tensor, random.integers(122, 130, (2, 1536), np.uint8))
    launch = Launch(chunked_scales_kernel, (1,), a, x, b, y, empty((128, 128)), arch="sm_100")
    assert "ttng.tc_gen5_mma_scaled" in launch.modules[-1][1]
    launch.run_every_module()


@triton.jit
def padded_kernel(a, b, scales, out):
    i, total = tl.arange(0, 128), tl.zeros((128, 128), tl.float32)
    right = tl.make_tensor_descriptor(b, [128, 192], [256, 1], [128, 64])
    scale = tl.load(scales + i[:, None] * 4 + tl.arange(0, 4))
    for k in range(4):
        left = tl.load(a + i[:, None] * 512 + k * 128 + i)
        total = tl.dot_scaled(left, scale, "e5m2", right.load([0, k * 64]).T, scale, "e2m1", total)
    tl.store(out + i[:, None] * 128 + i, total)


@MORE
def test_tma_pads_fp4_beside_fp8():
    b, scales = integers(-128, 128, 128, 256, dtype="i8"), integers(122, 128, 512, dtype="i8")
    arguments = normal(128, 512, dtype="f8E5M2"), *(replace(t, dtype="ui8") for t in (b, scales))
    launch = Launch(padded_kernel, (1,), *arguments, empty((128, 128)), arch="sm_100")
    assert "fp4Padded = true" in launch.modules[-1][1]
    launch.run_every_module()


def test_a_dot_that_is_never_waited_for_shows():
    launch, _, _ = matmul(arch="sm_100")
    text = launch.modules[-1][1]
    assert launch.reference.compare(load(text)) is None
    assert (
        "tensor core" in launch.reference.compare(load(without(text, "ttng.wait_barrier"))).message
    )


@pytest.mark.full("searches the passes of another release")
def test_the_pass_that_forgets_a_wait_is_named(tmp_path):
    folder = copy_suite(TESTS / "capture" / "suites" / "two_dots.py", tmp_path)
    section = run_suite(folder, triton="3.8.0", options=["--arch", "sm_100"])
    (problem,) = problems_of(section, "test_two_dots")
    assert problem.culprit.name == "tritongpu-pipeline" and "tensor core" in problem.message
