"""Instructions that only compute, against Python's integers and fractions."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

from passblame_runner.semantics import NotJudged
from passblame_runner.semantics.ptx.inline import Inline

LETTERS = {16: "h", 32: "r", 64: "l"}


def compute(opcode, result, *sources):
    """Each source is an array, whose items' size is its register's."""
    operands = ", ".join(f"${n}" for n in range(len(sources) + 1))
    letters = [f"={LETTERS[8 * np.dtype(result).itemsize]}"]
    letters += [LETTERS[8 * each.itemsize] for each in sources]
    raw = [each.view(f"u{each.itemsize}") for each in sources]
    with np.errstate(all="ignore"):
        code = Inline(opcode if ";" in opcode else f"{opcode} {operands};", ",".join(letters))
        return code.run(raw, len(sources[0]), 1e9)[0].view(result)


def integers(dtype, seed):
    info = np.iinfo(dtype)
    found = np.random.default_rng(seed).integers(info.min, info.max, 100, dtype, endpoint=True)
    found[50:] >>= np.random.default_rng(seed).integers(0, info.bits, 50).astype(dtype)
    found[:4] = np.roll(np.array([info.min, info.max, 1, -1 if info.min else 2], dtype), seed)
    return found


def towards_zero(a, b):
    return int(Fraction(a, b))


INTEGER = {
    "add": lambda a, b, bits: a + b,
    "mul.lo": lambda a, b, bits: a * b,
    "mul.hi": lambda a, b, bits: a * b >> bits,
    "div": lambda a, b, bits: towards_zero(a, b) if b else -1,
    "rem": lambda a, b, bits: a - b * towards_zero(a, b) if b else -1,
    "min": lambda a, b, bits: min(a, b),
}


@pytest.mark.parametrize("kind", ["s16", "u16", "s32", "u32", "s64", "u64"])
@pytest.mark.parametrize("name", INTEGER)
def test_integer_arithmetic(name, kind):
    bits = int(kind[1:])
    dtype = np.dtype(f"{kind[0].replace('s', 'i')}{bits // 8}")
    a, b = (np.random.default_rng(n).permutation(np.tile(integers(dtype, 0), 3)) for n in (1, 2))
    want = [
        INTEGER[name](x, y, bits) % 2**bits for x, y in zip(a.tolist(), b.tolist(), strict=True)
    ]
    assert compute(f"{name}.{kind}", f"u{bits // 8}", a, b).tolist() == want


def test_a_carry_passes_from_one_instruction_to_the_next():
    a, b = integers(np.uint64, 0), integers(np.uint64, 1)
    halves = (
        "{.reg .b32 a, b, c, d; mov.b64 {a, b}, $1; mov.b64 {c, d}, $2; %s mov.b64 $0, {a, b};}"
    )
    assert (compute(halves % "add.cc.u32 a, a, c; addc.u32 b, b, d;", "u8", a, b) == a + b).all()
    assert (compute(halves % "sub.cc.u32 a, a, c; subc.u32 b, b, d;", "u8", a, b) == a - b).all()


@pytest.mark.parametrize(
    ("opcode", "sources", "want"),
    [
        ("shl.b32", (1, 32), 0),
        ("shr.s32", (-8, 300), -1),
        ("shf.l.wrap.b32", (-1, 1, 36), 0x1F),
        ("shf.r.clamp.b32", (0, 7, 99), 7),
        ("bfe.s32", (0x0F00, 8, 4), -1),
        ("bfe.s32", (0x0700, 8, 4), 7),
        ("bfe.s32", (-1, 8, 0), 0),
        ("bfe.u32", (-1, 28, 8), 15),
        ("bfi.b32", (0xFF, 0, 4, 4), 0xF0),
        ("prmt.b32", (0x00800201, 0x07060504, 0x4A01), 0x04FF0102),
        ("lop3.b32", (0xF0, 0xCC, 0xAA, 0x1A), 0x1A),
        ("bfind.s32", (-5,), 2),
        ("bfind.shiftamt.u32", (0,), -1),
        ("brev.b32", (6,), 0x60000000),
        ("clz.b32", (0,), 32),
        ("popc.b32", (-1,), 32),
        ("bmsk.wrap.b32", (1, 34), 6),
        ("szext.clamp.s32", (0x80, 8), -128),
        ("add.sat.s32", (2**31 - 1, 5), 2**31 - 1),
        ("add.s16x2", (0x0001FFFF, 1), 0x00010000),
        ("dp4a.s32.u32", (0x01FF, 0x02FF, 10), -243),
        ("cvt.sat.u8.s32", (-4,), 0),
        ("cvt.s32.s8", (0x1FE,), -2),
        ("cvt.rzi.s32.f32", (3e10,), 2**31 - 1),
        ("cvt.rni.s32.f32", (2.5,), 2),
        ("cvt.rzi.u32.f32", (math.nan,), 0),
        ("cvt.rn.f16x2.f32", (1.0, -2.0), 0x3C00C000),
        ("cvt.rn.satfinite.e4m3x2.f32", (1e9, math.nan), 0x7E7F),
        ("cvt.rna.tf32.f32", (0x3F801000,), 0x3F802000),
        ("cvt.rp.satfinite.ue8m0x2.f32", (1.5, math.inf), 0x80FE),
        ("cvt.pack.sat.s8.s32.b32", (-300, 5, 0x1234), 0x12348005),
        ("add.s32 $0, $1, (0xf0 & 0xcc) | 1 << 2;", (1,), 0xC5),
        ("{.reg .b16 h; cvt.u16.u32 h, $1; sub.rn.f32.bf16 $0, h, $2;}", (0x4000, 0.5), 1.5),
        ("add.f16x2", (0x3C003C00, 0x4000BC00), 0x42000000),
        ("max.f32", (1.0, math.nan, 3.0), 3.0),
        ("max.f32", (-0.0, 0.0), 0.0),
        ("min.xorsign.abs.f32", (-3.0, 2.0), -2.0),
        ("add.ftz.f32", (1e-40, 1e-40), 0.0),
        ("add.sat.f32", (0.75, 0.5), 1.0),
        ("set.ltu.u32.f32", (math.nan, 1.0), -1),
        ("set.ne.f32.f32", (math.nan, 1.0), 0.0),
    ],
)
def test_an_edge(opcode, sources, want):
    def word(number):
        return np.array([number], np.float32 if isinstance(number, float) else np.int32)

    assert compute(opcode, "i4", *map(word, sources)) == word(want).view("i4")


def exactly_rounded(value, dtype, mode):
    near = dtype(float(value))
    around = [np.nextafter(near, dtype(-np.inf)), near, np.nextafter(near, dtype(np.inf))]
    below = max(each for each in around if Fraction(float(each)) <= value)
    above = min(each for each in around if Fraction(float(each)) >= value)
    if mode == "rn":
        return min(
            (below, above),
            key=lambda x: (abs(Fraction(float(x)) - value), x.view(f"u{x.itemsize}") & 1),
        )
    return below if mode == "rm" or (mode == "rz" and value > 0) else above


EXACT = {
    "add": (2, lambda a, b: a + b),
    "mul": (2, lambda a, b: a * b),
    "div": (2, lambda a, b: a / b),
    "fma": (3, lambda a, b, c: a * b + c),
}


@pytest.mark.parametrize("mode", ["rn", "rz", "rm", "rp"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", EXACT)
def test_floats_are_rounded_once(name, dtype, mode):
    (count, function), draw = EXACT[name], np.random.default_rng(0)
    a, b, c = (draw.standard_normal((3, 120)) * 2.0 ** draw.integers(-30, 30, (3, 120))).astype(
        dtype
    )
    c[:40] = -(a * b)[:40]  # leaves the product's own error
    # Products that lie midway between two floats, with almost nothing to tip them.
    a[40:60], b[40:60], c[40:60] = 1 + np.finfo(dtype).eps, 1.5, c[40:60] * 2.0**-90
    given = (a, b, c)[:count]
    want = [
        exactly_rounded(function(*(Fraction(float(x)) for x in each)), dtype, mode)
        for each in zip(*given, strict=True)
    ]
    assert compute(f"{name}.{mode}.f{8 * a.itemsize}", dtype, *given).tolist() == want


def test_inline_code_may_branch_and_loop():
    code = """{.reg .pred p; .reg .b32 n; mov.b32 n, $1; mov.b32 $0, 0;
        again: setp.eq.s32 p, n, 0; @p bra done; add.s32 $0, $0, n; sub.s32 n, n, 1; bra again;
        done: }"""
    given = np.array([random.Random(n).randrange(20) for n in range(50)], np.int32)
    assert (compute(code, "i4", given) == given * (given + 1) // 2).all()


@pytest.mark.parametrize(
    "code",
    [
        "frob.b32 $0, $1;",
        "add.frob.s32 $0, $1, $1;",
        "add.s32 $0, $1;",
        "add.s32 $0, $1, $1, $1;",
        "max.s32 $0, $1, $1, $1;",
        "add.s64 $0, $1, $1;",
        "add.f32 $0, $1, 1;",
        "add.s32 $0, $1, 7 / 2;",
        "add.s32 $0, $1, 010;",
        "add.s32 $0, $1.h0, 1;",
        "fma.f32 $0, $1, $1, $1;",
        "cvt.rs.f16x2.f32 $0, $1, $1, $1;",
        "mov.u32 $0, %clock;",
        "mov.u32 $0, %laneid;",
        "ld.shared.b32 $0, [$1];",
        "shfl.sync.bfly.b32 $0, $1, 1, 31, -1;",
    ],
)
def test_what_is_not_understood_is_refused(code):
    with pytest.raises(NotJudged) as refusal:
        compute(code, "i4", np.zeros(1, np.int32))
    assert refusal.value.ops
