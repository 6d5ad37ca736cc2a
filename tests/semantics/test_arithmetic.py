"""What a test sees loses precision where a GPU does, and only there."""

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_array_equal
from triton.language.extra import libdevice

from passblame_runner import calls
from passblame_runner.semantics import Reference, execute, load
from passblame_runner.semantics.formats import FORMATS
from tests.device import recorder
from tests.semantics.launching import RELEASE, Launch, empty, normal, read, tensor
from tests.semantics.test_pipelines import matmul
from tests.semantics.test_recording import FILES


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize(("name", "tolerance"), [("float32-tf32-2", 3e-5), ("float8_e4m3fn", 0)])
def test_a_dot_gives_what_an_h200_gave(name, tolerance):
    (file,) = (file for file in FILES if file.stem.startswith("dot") and name in file.stem)
    recorded = recorder.load(file)
    execute(load(recorded.module), recorded.call).commit()
    out, left = calls.tensors(recorded.call)[-1], recorded.left
    assert_allclose(read(out)[:4096], left[out.storage].view("f4")[:4096], atol=tolerance, rtol=0)


@triton.jit
def dot_kernel(a, b, c, M: tl.constexpr, PRECISION: tl.constexpr, IMPRECISE: tl.constexpr):
    m, k, n = tl.arange(0, M)[:, None], tl.arange(0, 256), tl.arange(0, 16)
    x, y = tl.load(a + m * 256 + k), tl.load(b + k[:, None] * 16 + n)
    kind: tl.constexpr = c.dtype.element_ty
    z = tl.dot(x, y, input_precision=PRECISION, max_num_imprecise_acc=IMPRECISE, out_dtype=kind)
    tl.store(c + m * 16 + n, z)


def dot(a, b, result="f32", **options):
    c = empty((a.shape[0], 16), result)
    options = {"M": a.shape[0], "PRECISION": None, "IMPRECISE": None} | options
    Launch(dot_kernel, (1,), a, b, c, **options).run()
    return read(c)


@pytest.mark.parametrize(
    ("dtype", "options", "rows", "bits"),
    [
        ("f32", {}, 64, (10, 11)),
        ("f32", {}, 1, (9, 12)),  # small ones are padded for the tensor cores
        ("f32", {"PRECISION": "ieee"}, 64, (20, 24)),
        ("f32", {"PRECISION": "tf32x3"}, 64, (20, 24)),
        ("f32", {"PRECISION": "bf16x3"}, 64, (17, 19)),
        ("f32", {"PRECISION": "bf16x6"}, 64, (20, 24)),
        ("f16", {}, 64, (20, 24)),
        ("f16", {"result": "f16"}, 64, (10, 11)),  # one rounding would leave 12
        ("f8E4M3FN", {}, 64, (11, 13)),
        ("f8E4M3FN", {"IMPRECISE": 32}, 64, (14, 15)),
        ("f8E4M3FN", {"IMPRECISE": 0}, 64, (20, 99)),
        ("f8E4M3FN", {}, 32, (20, 99)),
        ("f8E5M2", {"arch": "sm_80"}, 64, (20, 99)),
    ],
    ids=str,
)
def test_how_many_bits_of_a_dot_are_right(dtype, options, rows, bits):
    if RELEASE < (3, 6) and (rows == 1 or "bf16x" in str(options)):
        pytest.skip("this release does not compile it")
    a, b = normal(rows, 256, dtype=dtype), normal(256, 16, dtype=dtype)
    want = read(a).astype(float) @ read(b)
    error = max(rms(dot(a, b, **options) - want) / rms(want), 2.0**-50)
    assert bits[0] < -np.log2(error) < bits[1]


@pytest.mark.parametrize("dtype", ["f32", "f8E4M3FN"])
def test_a_dot_of_small_integers_is_exact(dtype):
    a, b = (np.random.default_rng(0).integers(-4, 5, shape) for shape in ((64, 256), (256, 16)))
    assert_array_equal(dot(tensor(a, dtype), tensor(b, dtype)), a @ b)


@pytest.mark.parametrize(
    ("dtype", "precision"), [("f32", "tf32"), ("f32", "tf32x3"), ("f8E5M2", None)]
)
def test_infinities_and_nans_pass_through_a_dot(dtype, precision):
    a, b = tensor(np.ones((64, 256)), dtype), tensor(np.ones((256, 16)), dtype)
    format = FORMATS[dtype]
    a.storage.data.view(format.raw)[[0, 256]] = format.encode(np.float32([np.inf, np.nan]))
    assert_array_equal(dot(a, b, PRECISION=precision)[:3, 0], [np.inf, np.nan, 256])


@triton.jit
def sum_kernel(x, out, M: tl.constexpr, N: tl.constexpr, AXIS: tl.constexpr, HOW: tl.constexpr):
    at = tl.program_id(0) * M * N + tl.arange(0, M)[:, None] * N + tl.arange(0, N)
    v = tl.load(x + at)
    if HOW == "sum":
        tl.store(out + at, tl.sum(v, AXIS, keep_dims=True))
    else:
        tl.store(out + at, tl.cumsum(v, AXIS, reverse=HOW == "reverse"))


def summed(values, dtype, axis, how):
    count, rows, columns = values.shape
    x, out = tensor(values, dtype), empty(values.shape, dtype)
    Launch(sum_kernel, (count,), x, out, M=rows, N=columns, AXIS=axis, HOW=how).run()
    x, axis = read(x).astype(float), axis + 1
    if how == "reverse":
        return read(out), np.flip(np.flip(x, axis).cumsum(axis), axis)
    return read(out), x.cumsum(axis) if how == "scan" else x.sum(axis, keepdims=True)


@pytest.mark.parametrize("how", ["sum", "scan", "reverse"])
@pytest.mark.parametrize(
    ("dtype", "shape", "axis"), [("f16", (1, 4096), 1), ("f16", (64, 64), 0), ("f32", (8, 256), 1)]
)
def test_a_sum_rounds_at_every_step_of_a_tree(dtype, shape, axis, how):
    got, want = summed(np.random.default_rng(0).standard_normal((32, *shape)), dtype, axis, how)
    # One rounding gives 0.2, and 4,096 in a row give 9.
    assert 0.35 < rms(got - want) / rms(want) / FORMATS[dtype].epsilon < 1.2


@pytest.mark.parametrize("how", ["sum", "scan"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((1, 1), 1), ((2, 8), 0), ((256, 2), 0), ((4, 512), 1)]
)
def test_every_term_is_added_once(shape, axis, how):
    got, want = summed(np.random.default_rng(0).integers(-4, 5, (3, *shape)), "f16", axis, how)
    assert (got == want).all()


def test_a_partial_sum_may_overflow():
    values = np.array([[[6e4, -6e4, 6e4, -6e4]]])
    assert np.isnan(summed(values, "f16", 1, "sum")[0]).all()


@triton.jit
def atomic_kernel(out):
    tl.atomic_add(out, tl.full([], 1, out.dtype.element_ty))


def test_narrow_atomics_round_each_time():
    out = tensor([2040], "f16")
    Launch(atomic_kernel, (64,), out).run()
    assert read(out) == 2048


@triton.jit
def function_kernel(x, y, out, NAME: tl.constexpr, LIBDEVICE: tl.constexpr, ARITY: tl.constexpr):
    i = tl.arange(0, 1)
    a, b = tl.load(x + i), tl.load(y + i)
    if LIBDEVICE:
        f: tl.constexpr = getattr(libdevice, NAME)
    else:
        f: tl.constexpr = getattr(tl, NAME)
    tl.store(out + i, f(a) if ARITY == 1 else f(a, b))


@pytest.mark.parametrize(
    ("name", "operands", "want", "tolerance"),
    [
        ("tl.exp", [70], np.exp(70) * (1 + 1.6e-6), 3e-7),
        ("libdevice.exp", [70], np.exp(70), 3e-7),
        ("tl.exp", [-95], np.exp(-95), 1e-3),
        ("libdevice.fast_expf", [-95], 0, 0),
        ("tl.exp2", [-130], 0, 0),
        ("tl.rsqrt", [1e-40], np.inf, 0),
        ("tl.sqrt_rn", [1e-40], 1e-20, 1e-4),
        ("libdevice.fast_logf", [1e-40], -np.inf, 0),
        ("libdevice.fast_powf", [-2, 2], np.nan, 0),
        ("libdevice.fast_dividef", [1e38, 2e38], 0, 0),
        ("tl.fdiv", [1e38, 2e38], 0.5, 0),
        ("tl.fdiv", [41, 41], 1 - 2.0**-24, 0),
        ("tl.div_rn", [41, 41], 1, 0),
    ],
    ids=str,
)
def test_fast_functions(name, operands, want, tolerance):
    library, name = name.split(".")
    x, y, out = tensor(operands[:1], "f32"), tensor(operands[-1:], "f32"), empty(1)
    constants = {"NAME": name, "LIBDEVICE": library == "libdevice", "ARITY": len(operands)}
    Launch(function_kernel, (1,), x, y, out, **constants).run()
    assert_allclose(read(out), want, rtol=tolerance)


def test_a_pass_may_be_more_exact_than_the_source_and_not_wrong():
    launch, c, _ = matmul("f32", precision="tf32")
    program, precise = load(launch.source), matmul("f32", precision="ieee")[0].source
    assert Reference(program, launch.call).compare(load(precise)) is None
    off = tensor(read(launch.call.arguments[0]) @ read(launch.call.arguments[1]).T + 0.5)
    assert Reference(program, launch.call).compare_memory({c.storage: off.storage.data})
    shorter = launch.source.replace("<{value = 32 : i32}>", "<{value = 64 : i32}>")
    assert Reference(program, launch.call).compare(load(shorter))


def test_comparing_leaves_the_test_its_values():
    launch, c, want = matmul("f32", precision="tf32")
    assert launch.reference.compare(load(matmul("f32", precision="ieee")[0].source)) is None
    launch.run()
    assert rms(read(c) - want) > 1e-3
