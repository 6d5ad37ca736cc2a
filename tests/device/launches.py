"""Launches to replay and time, compiled on the CPU by the installed Triton."""

import numpy as np
import triton
import triton.language as tl
from triton.compiler import ASTSource

from passblame_runner.compilers.stepped import Plan
from passblame_runner.compilers.triton.pipeline import TritonPipeline, target_for
from passblame_runner.device import Runnable
from passblame_runner.semantics.model import Call, Descriptor, Storage, Tensor

ALIGNED = [["tt.divisibility", 16]]


@triton.jit
def matmul(a, b, c, N, K, STRIDE):
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)
    cols = tl.program_id(1) * 128 + tl.arange(0, 128)
    inner = tl.arange(0, 32)
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, K, 32):
        left = tl.load(a + rows[:, None] * STRIDE + (k + inner)[None, :])
        acc = tl.dot(left, tl.load(b + (k + inner)[:, None] * N + cols[None, :]), acc)
    tl.store(c + rows[:, None] * N + cols[None, :], acc.to(tl.float16))


@triton.jit
def iterate(x, steps):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    v = tl.load(x + i)
    for _ in range(steps):
        v = tl.exp(-v * v)
    tl.store(x + i, v)


@triton.jit
def double_tile(source, target):
    target.store([tl.program_id(0) * 16, 0], 2 * source.load([tl.program_id(0) * 16, 0]))


def tensor(name, array, dtype):
    storage = Storage(array.ctypes.data, array.reshape(-1).view(np.uint8))
    return Tensor(
        name, storage, 0, dtype, array.shape, tuple(s // array.itemsize for s in array.strides)
    )


def build(kernel, kinds, aligned, arch, **options):
    signature = dict(zip(kernel.arg_names, kinds, strict=True))
    source = ASTSource(kernel, signature, {}, {(at,): ALIGNED for at in range(aligned)})
    options = {"enable_fp_fusion": True, **options}
    built = TritonPipeline(source, target_for(arch), options).compile(Plan())
    return built.outputs["cubin"], built.metadata


def random(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype)


def matmuls(n, depth, arch="sm_90"):
    """A function from how much of the depth is summed to that launch."""
    binary = build(matmul, ["*fp16"] * 3 + ["i32"] * 3, 6, arch)
    shapes = {"a": (n, depth), "b": (depth, n), "c": (n, n)}
    arrays = [tensor(name, random(*s, dtype=np.float16), "f16") for name, s in shapes.items()]
    return lambda k: Runnable(*binary, Call((n // 128, n // 128, 1), (*arrays, n, k, depth)))


def iterations(programs, arch="sm_90", **options):
    """A function from the number of steps to a launch that changes its input."""
    binary = build(iterate, ["*fp32", "i32"], 1, arch, **options)
    x = tensor("x", random(programs * 1024), "f32")
    return lambda steps: Runnable(*binary, Call((programs, 1, 1), (x, steps)))


def descriptors(arch="sm_90"):
    binary = build(double_tile, ["tensordesc<fp32[16, 16]>"] * 2, 0, arch)
    arguments = []
    for name in ("source", "target"):
        arguments += [
            Descriptor(tensor(name, random(32, 16), "f32"), (32, 16), (16, 1)),
            32,
            16,
            16,
            1,
        ]
    return Runnable(*binary, Call((2, 1, 1), tuple(arguments)))
