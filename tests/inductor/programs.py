"""Right programs for `torch.compile`. Each is a function and its arguments, on the GPU."""

import copy

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint

PROGRAMS = {}


def program(backward=False, tolerance=1e-4, **options):
    def register(make):
        PROGRAMS[make.__name__] = make, backward, tolerance, options
        return make

    return register


def rand(*shape, dtype=torch.float32):
    return torch.randn(*shape).to("cuda", dtype)


@program()
def pointwise():
    return lambda x, y: F.gelu(x * y + 1).tanh(), rand(33, 130), rand(130)


@program()
def softmax():
    return lambda x: (x * 2).softmax(-1), rand(16, 3000)


@program(tolerance=1e-2)
def long_sum():
    return lambda x: x.sum(), rand(1 << 20)


@program()
def column_mean():
    return lambda x: torch.var_mean(x, 0), rand(700, 48)


@program()
def transpose():
    return lambda x, y: (x.T + y).contiguous(), rand(96, 200), rand(200, 96)


@program()
def scan():
    return lambda x: (x + 1).cumsum(1), rand(12, 300)


@program()
def sort():
    return lambda x: (x.sort(1).values, x.argmax(0)), rand(20, 64)


@program()
def in_place():
    return lambda x, y: x.mul_(2).add_(y).sum(1), rand(40, 70), rand(40, 70)


@program()
def concatenation():
    return lambda x, y: F.pad(torch.cat([x.sin(), y], 1), (1, 2)), rand(9, 17), rand(9, 40)


@program()
def constants_and_devices():
    def function(x):
        steps = torch.arange(x.shape[1], device="cuda") * torch.tensor(0.5, device=x.device)
        table = torch.tensor([1.0, 2.0, 3.0] * 4, device="cuda")
        return x.to("cuda").cuda() + steps + table if x.is_cuda else x - 100

    return function, rand(5, 12)


@program(backward=True)
def linear_relu():
    return nn.Sequential(nn.Linear(48, 64), nn.ReLU(), nn.Linear(64, 8)).cuda(), rand(32, 48)


@program(backward=True)
def layer_norm():
    return nn.LayerNorm(200).cuda(), rand(24, 200)


@program(backward=True)
def rms_norm():
    return nn.RMSNorm(128).cuda(), rand(24, 128)


@program(backward=True)
def cross_entropy():
    return F.cross_entropy, rand(16, 500), torch.randint(500, (16,)).cuda()


@program(backward=True)
def embedding():
    def function(table, ids):
        return F.embedding(ids, table).sin()

    return function, rand(50, 32), torch.randint(50, (4, 30)).cuda()


@program(backward=True, tolerance=5e-3)
def convolution_block():
    layers = nn.Conv2d(4, 8, 3, padding=1), nn.BatchNorm2d(8), nn.SiLU(), nn.AvgPool2d(2)
    return nn.Sequential(*layers).cuda(), rand(2, 4, 12, 12)


@program(backward=True, tolerance=5e-2)
def rotary_in_bfloat16():
    def function(x, angles):
        a, b = x.float().chunk(2, -1)
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1).to(x.dtype)

    return function, rand(2, 4, 20, 32, dtype=torch.bfloat16), rand(20, 16)


@program(backward=True, tolerance=5e-2)
def under_autocast():
    def function(x, w):
        with torch.autocast("cuda", torch.float16):
            return F.silu(x @ w).sum(-1)

    return function, rand(16, 32), rand(32, 24) / 4


@program(backward=True, dynamic=True)
def dynamic_shapes():
    return lambda x: (x - x.mean(1, keepdim=True)).relu() * x.shape[0], rand(19, 77)


@program(backward=True)
def checkpointed():
    return lambda x: checkpoint(lambda y: y.sin().exp(), x, use_reentrant=False) * x, rand(10, 50)


@program(backward=True, tolerance=1e-3)
def attention():
    def function(q, k, v):
        return F.scaled_dot_product_attention(q * 2, k, v, is_causal=True).tanh()

    return function, *(rand(2, 2, 24, 32) for _ in range(3))


class Block(nn.Module):
    def __init__(self, width=64, heads=2):
        super().__init__()
        self.heads, self.first, self.second = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 128), nn.GELU(), nn.Linear(128, width))

    def forward(self, x):
        parts = self.qkv(self.first(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*parts.unbind(), is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(self.second(x))


@program(backward=True, tolerance=1e-3)
def transformer_block():
    return Block().cuda(), rand(2, 16, 64)


@program(
    tolerance=5e-2, options={"max_autotune_gemm": True, "max_autotune_gemm_backends": "TRITON"}
)
def matmul_template():
    return lambda a, b: (a @ b).relu(), *(rand(64, 64, dtype=torch.float16) for _ in range(2))


@program(backward=True, tolerance=3e-2)
def flex():
    mask = create_block_mask(lambda b, h, q, k: q >= k, None, None, 128, 128, device="cuda")

    def function(q, k, v):
        return flex_attention(q, k, v, lambda s, b, h, i, j: s + (j - i) / 64, mask)

    return function, *(rand(1, 2, 128, 32, dtype=torch.float16) for _ in range(3))


@triton.jit
def twice(value):
    return value * 2


@triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 256)], key=["n"])
@triton.jit
def double(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, twice(tl.load(x + at, at < n)), at < n)


@program(fullgraph=True)
def own_kernel():
    def function(x):
        out, n = torch.empty_like(x), x.numel()
        double[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x.cos(), out, n)
        return out + 1

    return function, rand(1000)


def results(function, arguments, backward, compile=lambda function: function):
    if isinstance(function, nn.Module):
        function = copy.deepcopy(function)
    arguments = [x.clone().requires_grad_(backward and x.is_floating_point()) for x in arguments]
    result = compile(function)(*arguments)
    if not backward:
        return result, arguments
    leaves = [x for x in (*arguments, *getattr(function, "parameters", list)()) if x.requires_grad]
    weights = torch.linspace(-1, 1, result.numel()).view_as(result).to(result)
    return result, torch.autograd.grad(result, leaves, weights)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    make, backward, tolerance, options = PROGRAMS[name]
    torch.manual_seed(0)
    function, *arguments = make()
    compiled = results(function, arguments, backward, lambda f: torch.compile(f, **options))
    eager = results(function, arguments, backward)
    torch.testing.assert_close(compiled, eager, atol=tolerance, rtol=tolerance)
