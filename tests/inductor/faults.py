"""Faults that only compiled code has. The planted ones do not depend on torch's release."""

import pytest
import torch
import triton
import triton.language as tl
from torch._inductor import lowering

aten = torch.ops.aten


def close(function, *arguments, **options):
    eager = function(*(each.clone() for each in arguments))
    torch.testing.assert_close(torch.compile(function, **options)(*arguments), eager)


def shifted(x):
    return x.tan()  # the user's line


def test_a_generated_kernel_reads_too_far(monkeypatch):
    def one_further(x):
        x.realize()
        layout = x.get_layout()
        moved = type(layout)(layout.device, layout.dtype, layout.size, layout.stride, 1)
        view = lowering.ir.ReinterpretView(data=x.data, layout=moved)
        return lowering.mul(lowering.TensorBox(view), 2)

    monkeypatch.setitem(lowering.lowerings, aten.tan.default, one_further)
    assert torch.compile(shifted)(torch.ones(300, device="cuda"))[0] == 2


def test_a_bad_index():
    torch.compile(lambda x, at: x[at])(torch.ones(8).cuda(), torch.tensor([1, 9]).cuda())


def test_foreach():
    def mirror(x):
        torch._foreach_add_([x], [x.flip(0)])  # pytorch#198033

    torch.compile(mirror)(torch.randn(5000, device="cuda"))


@triton.jit
def scatter(x, at, out):
    lanes = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + tl.load(at + lanes), tl.load(x + lanes))


def test_a_user_s_scatter():
    x = torch.randn(256, device="cuda")
    scatter[(2,)](x, torch.arange(256, device="cuda") % 5, torch.zeros_like(x))


@triton.jit
def helper(x, at):
    return tl.load(x + at)  # the kernel's own line


@triton.jit
def unmasked(x, out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, helper(x, at), at < n)


def test_a_user_s_kernel_reads_too_far():
    def function(x):
        out = torch.empty_like(x)
        unmasked[(1,)](x, out, 100, 128)
        return out

    assert torch.compile(function, fullgraph=True)(torch.ones(100, device="cuda")).sum() == 100


def test_dynamo():
    close(lambda x: x + torch.compiler.is_dynamo_compiling(), torch.ones(4, device="cuda"))


def test_aot_autograd():
    @torch.library.custom_op("faults::bump", mutates_args=())
    def bump(x: torch.Tensor) -> None:
        x.add_(1)  # which it does not declare, so the call is dropped

    bump.register_fake(lambda x: None)
    close(lambda x: (bump(x), x * 2)[1], torch.ones(4, device="cuda"))


def test_inductor(monkeypatch):
    monkeypatch.setitem(lowering.lowerings, aten.tan.default, lowering.lowerings[aten.sin.default])
    close(lambda x: x.tan(), torch.ones(4, device="cuda"))


def test_wrong_either_way():
    assert torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1, device="cuda")) == 3


def test_a_gap_that_is_hushed():
    with torch._dynamo.config.patch(suppress_errors=True):
        torch.compile(lambda x: x - 1, backend=lambda *_: 1 / 0)(torch.ones(1, device="cuda"))


@pytest.mark.parametrize("hushed", [False, True])
def test_a_gap_is_never_a_pass(hushed):
    def backend(graph, inputs):
        torch.cuda.CUDAGraph()

    function = torch.compile(lambda x: x + hushed, backend=backend)
    with torch._dynamo.config.patch(suppress_errors=hushed):
        try:
            function(torch.ones(1, device="cuda"))
        except Exception:
            assert hushed
