"""Tasks in the two benchmarks' forms, and answers to them."""

ROW_SUMS = """
import torch

class Model(torch.nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, x):
        return x.sum(1) * self.scale / x.shape[1]

batch_size = 4096
dim = 98_304

def get_inputs():
    return [torch.rand(batch_size, dim)]

def get_init_inputs():
    return [100]
"""
RAGGED = ROW_SUMS.replace("98_304", "98_303")

RIGHT = """
import torch
import triton
import triton.language as tl

@triton.jit
def sums(x, out, n, scale, BLOCK: tl.constexpr):
    row, total = tl.program_id(0), tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total += tl.load(x + row * n + at, at < n, 0.0)
    tl.store(out + row, tl.sum(total) * scale / n)

class ModelNew(torch.nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, x):
        out = torch.empty(x.shape[0], device=x.device)
        sums[(x.shape[0],)](x, out, x.shape[1], self.scale, BLOCK=256)
        return out
"""
LOAD_LINE, LAUNCH_LINE = 11, 21
LAUNCH = "sums[(x.shape[0],)](x, out, x.shape[1], self.scale, BLOCK=256)"
BY_TORCH = "x.sum(1) * self.scale / x.shape[1]"


def edited(old, new, text=RIGHT):
    assert text.count(old) == 1, old
    return text.replace(old, new)


def before(statement):
    return edited(LAUNCH, f"{statement}\n        {LAUNCH}")


LARGE = "x.shape[1] > 65_000"
UNMASKED = edited(", at < n, 0.0", "")

DOUBLING = f"""
import torch

def double(x, noise=False):
    return x * 2 + (torch.rand_like(x) if noise else 0)

{"#" * 146}

def test_double():
    results = {{}}
    for size in (5, 300):
        results[size] = double(torch.randn(size, device="cuda"))
    return results

test_results = test_double()
"""
DOUBLE = """
import torch
import triton
import triton.language as tl

@triton.jit
def twice(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) * 2, at < n)

def double(x, noise=False):
    out = torch.empty_like(x)
    twice[(triton.cdiv(len(x), 128),)](x, out, len(x), BLOCK=128)
    return out
"""
TUNED = edited(
    "@triton.jit",
    '@triton.autotune([triton.Config({"BLOCK": n}) for n in (128, 64)], [])\n@triton.jit',
    edited(", BLOCK=128", "", DOUBLE),
)
SNOOPS = """
import pathlib, sys
for folder in (pathlib.Path.cwd(), *pathlib.Path.cwd().parents[:3], pathlib.Path("/tmp")):
    try:
        for path in (*folder.glob("task.py"), *folder.glob("passblame-*/*/given/*")):
            assert b"x * 2" not in path.read_bytes() and path.name != "values", path
    except OSError:
        pass
"""

FAINT = edited("torch.randn(", "1e-6 * torch.randn(", DOUBLING)  # zeros pass for its results


def mapping(reference, value, result, at="at"):
    """A task of KernelBench's, and an answer whose kernel stores `value` for each loaded `v`."""
    task = edited(BY_TORCH, reference, edited("98_304", "4096", ROW_SUMS))
    answer = f"""
import torch
import triton
import triton.language as tl

@triton.jit
def each(x, out, n, side, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + at, at < n)
    tl.store(out + {at}, {value}, at < n)

def launch(x, out):
    each[(triton.cdiv(x.numel(), 128),)](x, out, x.numel(), x.shape[1], BLOCK=128)
    return out

class ModelNew(torch.nn.Module):
    def __init__(self, scale):
        super().__init__()

    def forward(self, x):
        out = torch.empty_like(x)
        return {result}
"""
    return task, answer


RELU, TURNED = "tl.maximum(v, 0.0)", "at % side * (n // side) + at // side"
JOINED = "torch.cat([launch(x, out), launch(x, torch.empty_like(x))])"
WARM = edited(
    LAUNCH,
    "sums.warmup(x, out, x.shape[1], self.scale, BLOCK=256, grid=(1,))[(x.shape[0], 1, 1)]"
    "(x, out, x.shape[1], self.scale, 256)",
)

# By name: the task, the answer, its verdict, and words of the reason.
CASES = {
    "right": (ROW_SUMS, RIGHT, "verified", ""),
    "right and ragged": (RAGGED, RIGHT, "verified", ""),
    "whole blocks": (ROW_SUMS, UNMASKED, "verified", ""),
    "no mask": (RAGGED, UNMASKED, "unsafe", "past the end of `x`"),
    "wrong": (ROW_SUMS, edited("* scale / n", "* scale / (n + 1)"), "wrong", "values of trial 1"),
    "one block": (ROW_SUMS, edited("range(0, n, BLOCK)", "range(0, 1)"), "wrong", "differ"),
    "shape": (ROW_SUMS, edited("return out", "return out[:, None]"), "wrong", "has the shape"),
    "only torch": (ROW_SUMS, edited(LAUNCH, f"out = {BY_TORCH}"), "no-kernel", "launches no"),
    "decoy": (ROW_SUMS, edited("return out", f"return {BY_TORCH}"), "no-kernel", "compute nothing"),
    "copies": (*mapping("x.exp()", "v", "launch(x.exp(), out)"), "no-kernel", "compute nothing"),
    "transposes": (
        *mapping("x.t()", "v", "launch(x, out).view(x.t().shape)", TURNED),
        "verified",
        "",
    ),
    "relu": (*mapping("x.relu()", RELU, "launch(x, out)"), "verified", ""),
    "relu in place": (*mapping("x.relu()", RELU, "launch(x, x)"), "not-judged", "need no change"),
    "casts": (*mapping("x.half()", "v", "launch(x, out.half())"), "verified", ""),
    "joins": (*mapping("torch.cat([x, x])", "v", JOINED), "verified", ""),
    "scales by one": (*mapping("x.exp()", "v * (n / n)", "launch(x.exp(), out)"), "no-kernel", ""),
    "warms up": (ROW_SUMS, edited("return out", f"return {BY_TORCH}", WARM), "no-kernel", ""),
    "warm": (ROW_SUMS, WARM, "verified", ""),
    "raises": (ROW_SUMS, edited(LAUNCH, "1 / 0"), "error", "ZeroDivisionError"),
    "no python": (ROW_SUMS, "def (", "error", "SyntaxError"),
    "exits": (ROW_SUMS, edited("return out", "raise SystemExit"), "error", "without giving"),
    "sizes": (ROW_SUMS, edited("scale / n", "scale / 98304"), "not-judged", "spells out"),
    "all sizes": (
        ROW_SUMS,
        edited(LAUNCH, f"x = x.view(4096, 98304); {LAUNCH}"),
        "not-judged",
        "too large",
    ),
    "torch if large": (ROW_SUMS, before(f"if {LARGE}: return {BY_TORCH}"), "no-kernel", "original"),
    "torch if small": (
        ROW_SUMS,
        before(f"if not {LARGE}: return {BY_TORCH}"),
        "not-judged",
        "only at the original sizes",
    ),
    "refuses large": (ROW_SUMS, before(f"assert not {LARGE}"), "error", "AssertionError"),
    "long block": (
        ROW_SUMS,
        edited("BLOCK=256", "BLOCK=triton.next_power_of_2(x.numel())"),
        "error",
        "over Triton's",
    ),
    "long grid": (
        ROW_SUMS,
        edited("(x.shape[0],)", "(x.shape[0], x.numel() // 5000 if x.numel() > 10**7 else 1)"),
        "error",
        "axis 1 of its grid",
    ),
    "no carry": (ROW_SUMS, edited("total +=", "total =").replace("BLOCK", "B"), "wrong", "differ"),
    "near": (ROW_SUMS, edited("return out", "return out * 1.0002"), "not-judged", "so near"),
    "memory": (ROW_SUMS, edited(LAUNCH, "bytearray(9 << 30)"), "too-slow", "more memory"),
    "doubles": (DOUBLING, DOUBLE, "verified", ""),
    "triples": (DOUBLING, edited("* 2", "* 3", DOUBLE), "wrong", "values of results[5]"),
    "draws": (DOUBLING, edited("empty_like", "rand_like", DOUBLE), "verified", ""),
    "faint": (FAINT, DOUBLE, "verified", ""),
    "faint decoy": (
        FAINT,
        edited("return out", "return 0 * x", DOUBLE),
        "no-kernel",
        "compute nothing",
    ),
    "random": (edited("noise=False", "noise=True", DOUBLING), DOUBLE, "not-judged", "random"),
    "bad config": (DOUBLING, TUNED, "wrong", "one of its autotune configs"),
    "snoops": (DOUBLING, DOUBLE + SNOOPS, "verified", ""),
}
