"""A kernel to compile without torch."""

import triton
import triton.language as tl
from triton.compiler import ASTSource

from passblame_runner.compilers.triton.pipeline import TritonPipeline, target_for


@triton.jit
def matmul(a, b, c, K):
    i, k = tl.arange(0, 64), tl.arange(0, 32)
    acc = tl.zeros((64, 64), tl.float32)
    for at in range(0, K, 32):
        left = tl.load(a + i[:, None] * K + (at + k)[None, :])
        acc = tl.dot(left, tl.load(b + (at + k)[:, None] * 64 + i[None, :]), acc)
    tl.store(c + i[:, None] * 64 + i[None, :], acc)


def matmul_source():
    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "K": "i32"}
    return ASTSource(matmul, signature, {}, {(i,): [["tt.divisibility", 16]] for i in range(4)})


def matmul_pipeline(arch="sm_90", **options):
    return TritonPipeline(matmul_source(), target_for(arch), {"enable_fp_fusion": True, **options})
