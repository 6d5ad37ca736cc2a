import triton
import triton.language as tl


def blocks(x):
    return lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)


@triton.jit
def scale(x, y, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at) * factor)


@triton.jit
def shift(x, y, amount, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at) + amount)


@triton.jit
def scale_and_add(x, other, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at) * 2 + tl.load(other + at))


ALIKE = [triton.Config({"BLOCK": block}, num_warps=4) for block in (1024, 2048, 4096)]
tuned = triton.autotune(ALIKE, key=[])(scale)
