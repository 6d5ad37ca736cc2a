"""The float policy. Two kernels stand for a module before and after a pass."""

import numpy as np
import pytest
import triton
import triton.language as tl
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame_runner.records import Mismatch
from passblame_runner.semantics import Call, Reference, load
from tests.semantics.launching import Launch, empty, integers, normal, read, tensor, view
from tests.semantics.test_pipelines import attention, matmul


def difference(kernel, grid, *args, before="source", after):
    source, other = (Launch(kernel, grid, *args, HOW=how) for how in (before, after))
    return source.reference.compare(load(other.source))


@triton.jit
def row_sum_kernel(x, out, n, HOW: tl.constexpr):
    at = x + tl.program_id(0) * n + tl.arange(0, 64)
    total, parts = 0.0, tl.zeros([64], tl.float32)
    for k in range(0, n, 64):
        v = tl.load(at + k)
        if HOW == "drops a term":
            v = tl.where(k + tl.arange(0, 64) == 100, 0.0, v)
        total += tl.sum(v)
        parts += v
    total = total if HOW == "source" else tl.sum(parts)
    if HOW == "scales":
        total *= 1.001
    tl.store(out + tl.program_id(0), total)


@pytest.fixture(scope="module")
def row_sums():
    hows = ("source", "reorders", "drops a term", "scales")
    arguments = normal(8, 2048), empty(8), 2048
    return {how: load(Launch(row_sum_kernel, (8,), *arguments, HOW=how).source) for how in hows}


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.integers(0, 99), st.integers(-30, 30), st.sampled_from(["noise", "cancels", "equal"]))
def test_a_reordered_sum_is_no_fault_and_a_wrong_one_is_at_any_scale(row_sums, seed, power, kind):
    x = np.random.default_rng(seed).standard_normal((8, 2048))
    if kind == "cancels":
        x += np.tile([1e4, -1e4], 1024)
    elif kind == "equal":
        x[:] = x[:, :1]
    call = Call((8, 1, 1), (tensor(x * 10.0**power, "f32"), empty(8), 2048))
    reference = Reference(row_sums["source"], call)
    assert reference.compare(row_sums["reorders"]) is None
    assert reference.compare(row_sums["drops a term"])
    assert kind == "cancels" or reference.compare(row_sums["scales"])


@triton.jit
def tie_kernel(x, levels, best, picked, flags, HOW: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    v = tl.load(x + i)
    y = v * 0.1 * 30.0 if HOW == "source" else v * 3.0
    level = y.to(tl.int32)
    tl.store(levels + i, level + (i == 7) * (HOW == "off by one"))
    tl.store(best + tl.program_id(0), tl.argmax(y - v * 3.0, 0))
    tl.store(picked + i, tl.load(x + level % 256))
    tl.store(flags + i, 1, mask=y >= tl.floor(y + 0.5))


def test_integers_that_hang_on_a_float_tie_are_no_fault_and_others_are_exact():
    x = tensor(np.arange(1024) / 3 + (np.arange(1024) == 7) * 0.1, "f32")
    arguments = x, empty(1024, "i32"), empty(4, "i32"), empty(1024), tensor([0] * 1024, "i8")
    assert difference(tie_kernel, (4,), *arguments, after="folds") is None
    found = difference(tie_kernel, (4,), *arguments, after="off by one")
    assert found.message == "1 of 1,024 values of `levels` differ, first [7]: 7 became 8"


@triton.jit
def rounding_kernel(x, out, HOW: tl.constexpr):
    i = tl.arange(0, 4096)
    v = tl.load(x + i)
    square = v * v
    y = tl.fma(v, v, -square.to(tl.float16).to(tl.float32)) if HOW == "fuses" else square
    if HOW == "source":
        y -= square.to(tl.float16).to(tl.float32)
    elif HOW == "folds":
        y -= square
    elif HOW == "narrows":
        y -= square.to(tl.bfloat16).to(tl.float32)
    tl.store(out + i, y)


@pytest.mark.parametrize(("how", "fault"), [("fuses", False), ("folds", False), ("narrows", True)])
def test_roundings_may_be_skipped_but_not_made_coarser(how, fault):
    assert bool(difference(rounding_kernel, (1,), normal(4096), empty(4096), after=how)) == fault


@triton.jit
def shift_kernel(x, out, HOW: tl.constexpr):
    v = tl.load(x + tl.arange(0, 4))
    tl.store(out + tl.arange(0, 4), v >> v if HOW == "source" else HOW)


def test_a_pass_may_do_as_it_likes_with_a_shift_that_is_too_long():
    arguments = tensor([-9, 3, 40, -1], "i32"), empty(4, "i32")
    assert difference(shift_kernel, (1,), *arguments, after=0) is None
    assert difference(shift_kernel, (1,), *arguments, after=1).values.count == 1


@triton.jit
def ticket_kernel(counts, counter, out, HOW: tl.constexpr):
    p = tl.program_id(0)
    n = tl.load(counts + p)
    for k in range(0 if HOW == "source" else n - 4, n):
        if k >= 0:
            tl.store(out + tl.atomic_add(counter, 2 if HOW == "skips" else 1), p)


def test_the_order_of_atomics_is_no_fault():
    arguments = integers(0, 5, 16), tensor([0], "i32"), tensor([-1] * 200, "i32")
    assert difference(ticket_kernel, (16,), *arguments, after="ends together") is None
    assert difference(ticket_kernel, (16,), *arguments, after="skips")


@triton.jit
def edge_kernel(x, out, HOW: tl.constexpr):
    i = tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8)[None, :]
    v = tl.load(x + i, mask=i < (32 if HOW == "reads on" or HOW == "uses more" else 24), other=0.0)
    if HOW == "wrong":
        v = tl.where(i == 10, 5.0, v)
    if HOW == "uses more":
        v += tl.sum(v * 0)
    stored = (i % 8 < (7 if HOW == "writes beside" else 6)) & (i < 24)
    tl.store(out + i, v, mask=stored | (i == 31) if HOW == "writes on" else stored)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("reads on", "the compiled kernel reads 8 elements past the end of `x`"),
        ("uses more", "the compiled kernel reads 8 elements past the end of `x`"),
        ("writes on", "the compiled kernel writes 1 element past the end of `out`"),
        ("writes beside", "3 values outside `out` differ, first [6]: 0.0 became 1.0"),
        ("wrong", "1 of 18 values of `out` differ, first [1, 2]: 1.0 became 5.0"),
    ],
)
def test_memory_outside_the_sources_reach(how, message):
    out = view(tensor([0] * 24, "f32"), 0, (3, 6), (8, 1))
    found = difference(edge_kernel, (1,), tensor([1] * 24, "f32"), out, after=how)
    assert message in found.message
    if how == "wrong":
        assert found.values.first == (Mismatch((1, 2), "1.0", "5.0"),)


def test_a_dropped_term_of_a_split_dot_shows():
    launch, *_ = matmul("f32", precision="tf32x3", arch="sm_80")
    text = next(text for _, text in launch.modules if "cvt.rna.tf32" in text)
    assert launch.reference.compare(load(text)) is None
    assert launch.reference.compare(load(text.replace("arith.subf", "arith.minimumf", 1)))
    lossless = text.replace("cvt.rna.tf32.f32", "mov.b32")
    assert launch.reference.compare(load(lossless)) is None


def test_a_slightly_wrong_scale_shows_through_bfloat16_attention():
    launch, *_ = attention()
    found = launch.reference.compare(load(launch.source.replace("1.250000e-01", "1.255000e-01")))
    assert found.values.count > 5000


@pytest.mark.parametrize(("precision", "fault"), [("tf32", False), ("ieee", True)])
def test_a_gpu_may_truncate_to_tf32_only_where_the_source_allows_it(precision, fault):
    launch, c, _ = matmul("f32", precision=precision)
    a, b = ((read(m).view(np.int32) & -(2**13)).view(np.float32) for m in launch.call.arguments[:2])
    result = np.ascontiguousarray(a @ b.T).view(np.uint8).ravel()
    assert bool(launch.reference.compare_memory({c.storage: result})) == fault


@triton.jit
def exponential_kernel(x, out):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.exp(tl.load(x + i)))


def test_a_gpu_may_approximate_and_flush_but_not_touch_its_inputs():
    x, out = tensor(np.linspace(-100, 80, 1024), "f32"), empty(1024)
    reference = Launch(exponential_kernel, (1,), x, out).reference
    result = np.exp2(read(x) * np.float32(np.log2(np.e)))
    result[result < 2.0**-126] = 0
    assert (
        reference.compare_memory({x.storage: x.storage.data, out.storage: result.view(np.uint8)})
        is None
    )
    assert reference.compare_memory({out.storage: (result * np.float32(1.0001)).view(np.uint8)})
    assert reference.compare_memory({x.storage: result.view(np.uint8)}).values.buffer == "x"
