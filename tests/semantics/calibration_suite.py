"""Over a thousand launches across ops and types, to hold the executor against a GPU.

Run it through the runner with `--device cuda`. The tests assert nothing themselves: the runner
compares what each launch leaves on the GPU with the executor's result, so every finding is a gap
in the float policy or a fault of the compiler. With `--device cpu` it checks that each is judged.
"""

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

N = 256
WIDE = [torch.float32, torch.float64]
FLOATS = [torch.float16, torch.bfloat16, *WIDE]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FP8 = [torch.float8_e5m2, torch.float8_e4m3fn]
INPUTS = ["ordinary", "extreme"]


def values(dtype, kind, count=N):
    # The runner skips a launch that differs from an earlier one only in its floats.
    count += 16 * (kind == "extreme")
    if dtype == torch.bool:
        return (torch.rand(count) < 0.5).cuda()
    if not dtype.is_floating_point:
        info = torch.iinfo(dtype)
        low, high = (info.min, info.max) if kind == "extreme" else (max(info.min, -20), 20)
        return torch.randint(low, high, (count,), dtype=dtype).cuda()
    x = torch.randn(count, dtype=torch.float64)
    if kind == "extreme":
        x *= 2.0 ** torch.randint(-140, 130, (count,)).double()
        odd = [0.0, -0.0, 0.5, 1.0, -1.0, 2.5, float("inf"), -float("inf"), float("nan")]
        x[torch.randperm(count)[: len(odd)]] = torch.tensor(odd, dtype=torch.float64)
    return x.to(dtype).cuda()


def output(dtype, count=N):
    return torch.empty(count, dtype=dtype, device="cuda")


@triton.jit
def function_kernel(x, y, out, NAME: tl.constexpr, LIBDEVICE: tl.constexpr, ARITY: tl.constexpr):
    i = tl.arange(0, 256)
    a, b = tl.load(x + i), tl.load(y + i)
    if LIBDEVICE:
        f: tl.constexpr = getattr(libdevice, NAME)
    else:
        f: tl.constexpr = getattr(tl, NAME)
    tl.store(out + i, f(a) if ARITY == 1 else f(a, b))


def functions(names, dtypes, from_libdevice, arity):
    return [(name, dtype, from_libdevice, arity) for name in names.split() for dtype in dtypes]


FUNCTIONS = [
    *functions("exp exp2 log log2 sin cos sqrt rsqrt erf floor ceil sigmoid", WIDE, False, 1),
    *functions("abs", FLOATS + INTEGERS, False, 1),
    *functions("minimum maximum", FLOATS + INTEGERS, False, 2),
    *functions(
        "acos acosh asin asinh atan atanh cbrt cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 erf erfc "
        "erfcinv erfcx erfinv exp exp10 exp2 expm1 ilogb isinf isnan lgamma llrint llround log "
        "log10 log1p log2 logb nearbyint normcdf normcdfinv rcbrt rint round rsqrt signbit sin "
        "sinh sinpi sqrt sqrt_rd sqrt_ru tan tanh tgamma trunc rcp_rz",
        WIDE,
        True,
        1,
    ),
    *functions(
        "atan2 copysign fdim fmod hypot nextafter pow remainder add_rz mul_ru div_rd", WIDE, True, 2
    ),
    *functions(
        "fast_expf fast_exp10f fast_logf fast_log2f fast_sinf fast_cosf saturatef float2int_rn",
        [torch.float32],
        True,
        1,
    ),
    *functions("clz popc ffs brev", [torch.int32, torch.int64], True, 1),
    *functions("mulhi mul24 hadd rhadd", [torch.int32], True, 2),
]


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize(("name", "dtype", "from_libdevice", "arity"), FUNCTIONS, ids=str)
def test_function(name, dtype, from_libdevice, arity, kind):
    x, y = values(dtype, kind), values(dtype, kind)
    function_kernel[(1,)](x, y, output(dtype), name, from_libdevice, arity)


@triton.jit
def operator_kernel(x, y, out, OPERATOR: tl.constexpr):
    i = tl.arange(0, 256)
    a, b = tl.load(x + i), tl.load(y + i)
    if OPERATOR == "+":
        c = a + b
    elif OPERATOR == "*-":
        c = a * b - a
    elif OPERATOR == "/":
        c = a / b
    elif OPERATOR == "%":
        c = a % tl.where(b == 0, 1, b)
    elif OPERATOR == "//":
        c = a // tl.where(b == 0, 1, b)
    elif OPERATOR == "<":
        c = (a < b) + 2 * (a != b) + 4 * (a >= b)
    elif OPERATOR == "shift":
        c = (a << (b & 7)) ^ (a >> (b & 7))
    else:
        c = tl.clamp(a, -tl.abs(b), tl.abs(b))
    tl.store(out + i, c)


OPERATORS = [
    *((name, dtype) for name in ("+", "*-", "/", "%", "<") for dtype in FLOATS),
    *(("clamp", dtype) for dtype in FLOATS[:3]),  # in float64 it does not compile on 3.6
    *((name, dtype) for name in ("+", "*-", "%", "//", "<", "shift") for dtype in INTEGERS),
]


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize(("operator", "dtype"), OPERATORS, ids=str)
def test_operator(operator, dtype, kind):
    operator_kernel[(1,)](values(dtype, kind), values(dtype, kind), output(dtype), operator)


@triton.jit
def cast_kernel(x, out):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.load(x + i).to(out.dtype.element_ty))


PLAIN = [*FLOATS, *INTEGERS, torch.bool]
CASTS = [(a, b) for a in PLAIN for b in PLAIN if a != b]
CASTS += [pair for a in FP8 for b in FLOATS[:3] for pair in ((a, b), (b, a))]


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize(("source", "target"), CASTS, ids=str)
def test_cast(source, target, kind):
    cast_kernel[(1,)](values(source, kind), output(target))


@triton.jit
def along_kernel(x, out, NAME: tl.constexpr, AXIS: tl.constexpr):
    at = tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32)[None, :]
    f: tl.constexpr = getattr(tl, NAME)
    y = f(tl.load(x + at), AXIS)
    tl.store(out + at, y if len(y.shape) == 2 else tl.expand_dims(y, AXIS))


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [*FLOATS, torch.int8, torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("name", ["sum", "max", "min", "argmax", "cumsum", "cumprod"])
def test_reduction(name, dtype, axis, kind):
    along_kernel[(1,)](values(dtype, kind), output(dtype), name, axis)


@triton.jit
def dot_kernel(x, y, out, K, PRECISION: tl.constexpr):
    i = tl.arange(0, 64)
    tile = i[:, None] * 64 + i[None, :]
    total = tl.zeros((64, 64), out.dtype.element_ty)
    for k in range(K):
        a, b = tl.load(x + k * 4096 + tile), tl.load(y + k * 4096 + tile)
        total = tl.dot(a, b, total, input_precision=PRECISION, out_dtype=out.dtype.element_ty)
    tl.store(out + tile, total)


DOTS = [
    *((torch.float32, torch.float32, precision) for precision in ("ieee", "tf32", "tf32x3")),
    *((dtype, torch.float32, None) for dtype in (torch.float16, torch.bfloat16, *FP8)),
    (torch.float16, torch.float16, None),
    (torch.int8, torch.int32, None),
]


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("steps", [0, 2, 3, 7, 15, 33])
@pytest.mark.parametrize(("dtype", "result", "precision"), DOTS, ids=str)
def test_dot(dtype, result, precision, steps, positive):
    x, y = (values(dtype, "ordinary", steps * 4096).float() for _ in range(2))
    x, y = ((m.abs() if positive else m).to(dtype) for m in (x, y))
    dot_kernel[(1,)](x, y, output(result, 4096 + 16 * positive), steps, precision, num_stages=2)


@triton.jit
def atomic_kernel(x, out, places, NAME: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    f: tl.constexpr = getattr(tl, NAME)
    f(out + i % places, tl.load(x + i))


ATOMICS = [
    *functions("atomic_add", [*FLOATS, torch.int32, torch.int64], False, 2),
    *functions("atomic_max atomic_min", [*WIDE, torch.int32, torch.int64], False, 2),
    *functions("atomic_and atomic_or atomic_xor atomic_xchg", [torch.int32], False, 2),
]


@pytest.mark.parametrize("places", [3, 255])
@pytest.mark.parametrize(("name", "dtype"), [atomic[:2] for atomic in ATOMICS], ids=str)
def test_atomic(name, dtype, places):
    atomic_kernel[(8,)](values(dtype, "ordinary", 8 * N), values(dtype, "ordinary"), places, name)


@triton.jit
def random_kernel(out, seed, NAME: tl.constexpr):
    i = tl.arange(0, 256)
    f: tl.constexpr = getattr(tl, NAME)
    tl.store(out + i, f(seed, i))


@pytest.mark.parametrize("seed", [0, 12345, 2**40 + 3])
@pytest.mark.parametrize("name", ["rand", "randn", "randint"])
def test_random(name, seed):
    random_kernel[(1,)](output(torch.float64), seed, name)


@triton.jit
def moving_kernel(x, index, out, NAME: tl.constexpr):
    i = tl.arange(0, 256)
    v, j = tl.load(x + i), tl.load(index + i)
    if NAME == "sort":
        y = tl.sort(v)
    elif NAME == "flip":
        y = tl.flip(v, 0)
    elif NAME == "gather":
        y = tl.gather(v, j & 255, 0)
    else:
        y = tl.histogram(j & 255, 256)
    tl.store(out + i, y)


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int32], ids=str)
@pytest.mark.parametrize("name", ["sort", "flip", "gather", "histogram"])
def test_moving(name, dtype, kind):
    moving_kernel[(1,)](values(dtype, kind), values(torch.int32, kind), output(dtype), name)


@triton.jit
def scaled_kernel(x, scale, y, out, FORMAT: tl.constexpr, WIDTH: tl.constexpr):
    i = tl.arange(0, 64)
    a = tl.load(x + i[:, None] * WIDTH + tl.arange(0, WIDTH))
    factor, tile = tl.load(scale + i[:, None] * 2 + tl.arange(0, 2)), i[:, None] * 64 + i
    tl.store(out + tile, tl.dot_scaled(a, factor, FORMAT, tl.load(y + tile), None, "bf16"))


@pytest.mark.parametrize("spread", [2, 20, 100])
@pytest.mark.parametrize("format", ["e2m1", "e4m3", "e5m2"])
def test_scaled_dot(format, spread):
    x = torch.randint(0, 256, (4096,), dtype=torch.uint8) & (255 if format == "e2m1" else 0xBF)
    scale = torch.randint(127 - spread, 127 + spread, (128,), dtype=torch.uint8)
    y, out = values(torch.bfloat16, "ordinary", 4096), output(torch.float32, 4096)
    scaled_kernel[(1,)](x.cuda(), scale.cuda(), y, out, format, 32 if format == "e2m1" else 64)


@triton.jit
def descriptor_kernel(source, target, ADDS: tl.constexpr):
    tile = source.load([tl.program_id(0) * 16 - 3, 0])
    if ADDS:
        target.atomic_add([tl.program_id(0) * 8, 0], tile)
    else:
        target.store([tl.program_id(0) * 16, 0], tile)


@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize("width", [21, 32])
@pytest.mark.parametrize("dtype", [*FLOATS[:3], torch.int32], ids=str)
def test_descriptor(dtype, width, adds):
    ends = (values(dtype, "ordinary", 40 * 32).view(40, 32)[:, :width] for _ in range(2))
    descriptor_kernel[(3,)](*(TensorDescriptor.from_tensor(end, [16, 32]) for end in ends), adds)
