"""What suites expect of torch's compilers. It passes on a real GPU too, with plain pytest."""

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch._dynamo.testing import CompileCounter
from torch._inductor.utils import run_and_get_code
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.library import triton_op, wrap_triton
from torch.utils.checkpoint import checkpoint


@pytest.fixture
def x():
    torch.compiler.reset()
    return torch.randn(8, 16, device="cuda")


@triton.jit
def negate(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, -tl.load(x + at, at < n), at < n)


def test_each_memory_takes_its_own_branch(x):
    counter = CompileCounter()

    @torch.compile(backend=counter, fullgraph=True)
    def function(x):
        there = x.is_cuda and x.device.type == "cuda" and (x + 1).get_device() == 0
        return x + 1 if there and torch.cuda.is_available() else x - 1

    for _ in range(2):
        assert torch.equal(function(x), x + 1) and function(x).is_cuda
        assert torch.equal(function(x.cpu()), x.cpu() - 1)
    assert counter.frame_count == 2


def test_graphs_break_where_they_do_on_a_gpu(x):
    def function(x):
        y = x.sin() + torch.cuda.get_device_capability()[0] * 0
        if y.sum() > -1000:
            y = y.cos()
        return y.to(x.device) * torch.ones(16, device="cuda")

    counter = CompileCounter()
    torch.testing.assert_close(torch.compile(function, backend=counter)(x), x.sin().cos())
    assert counter.frame_count == 2
    torch.compiler.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported, match=r"(?i)data.dependent"):
        torch.compile(function, fullgraph=True)(x)


def test_two_memories_do_not_mix(x):
    with pytest.raises(RuntimeError, match=r"(?i)device"):
        torch.compile(lambda a, b: a + b, backend="eager")(x, x.cpu())


class Subtracting(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return (torch.sub if func is torch.add else func)(*args, **(kwargs or {}))


def test_the_suite_s_own_modes_hold_and_the_gpu_outlasts_them(x):
    @torch.compile(backend="aot_eager")
    def function(x):
        with Subtracting():
            y = torch.add(x, 1)
            torch._dynamo.graph_break()
            return torch.add(y, torch.ones(16, device="cuda"))

    torch.testing.assert_close(function(x), x - 2)
    with torch.device("cuda"):
        assert torch.compile(lambda: torch.ones(3) + 1, backend="aot_eager")().is_cuda
    assert torch.ones(1, device="cuda").is_cuda and not torch.ones(1).is_cuda


def test_a_kernel_past_a_break_is_launched_as_ever(x):
    def function(x):
        out = torch.empty_like(x)
        torch.compiler.disable(lambda: negate[(1,)](x, out, 128, 128), recursive=False)()
        return out + 1

    assert torch.equal(torch.compile(function, backend="eager")(x), 1 - x)


@triton_op("habits::negated", mutates_args=())
def negated(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    wrap_triton(negate)[(triton.cdiv(x.numel(), 128),)](x, out, x.numel(), 128)
    return out


negated.register_autograd(lambda context, gradient: -gradient)


def test_an_operator_passes_all_of_opcheck(x):
    checks = torch.library.opcheck(negated, (x.requires_grad_(),))
    assert set(checks.values()) == {"SUCCESS"} and len(checks) == 4


def test_opcheck_finds_a_wrong_fake(x):
    @torch.library.custom_op("habits::halved", mutates_args=(), device_types="cuda")
    def halved(x: torch.Tensor) -> torch.Tensor:
        return x / 2

    halved.register_fake(lambda x: torch.empty(x.shape))
    with pytest.raises(Exception, match="test_faketensor"):
        torch.library.opcheck(halved, (x,))


class Module(torch.nn.Linear):
    def forward(self, x):
        y = super().forward(x).to(x.device)
        return y + torch.arange(4, device=x.device) if x.is_cuda else y


@pytest.mark.parametrize("strict", [False, True])
def test_export_sees_the_gpu(x, strict):
    module = Module(16, 4).cuda()
    exported = torch.export.export(module, (x,), strict=strict)
    values = (node.meta.get("val") for node in exported.graph.nodes)
    assert {each.device.type for each in values if torch.is_tensor(each)} == {"cuda"}
    assert "cpu" not in exported.graph_module.code
    for each in (exported, exported.run_decompositions()):
        torch.testing.assert_close(each.module()(x), module(x))


def test_fake_tensors_know_their_memory(x):
    with FakeTensorMode() as mode:
        fake = mode.from_tensor(x).requires_grad_()
        made = torch.zeros(16, device="cuda") + torch.tensor([2.0], device="cuda")
        (fake * made).sum().backward()
        assert fake.to("cuda") is fake and not fake.cpu().is_cuda and fake.cpu().cuda().is_cuda
    assert str(fake.grad.device) == str(made.device) == "cuda:0"


def test_generated_code_can_be_read(x):
    _, (code,) = run_and_get_code(torch.compile(lambda x: x.sin() + 1), x)
    assert "@triton.jit" in code and "empty_strided_cuda" in code


@pytest.mark.parametrize("mode", ["reduce-overhead", "max-autotune"])
def test_modes(x, mode):
    function = torch.compile(lambda x: (x * 2).sum(1), mode=mode)
    for _ in range(3):
        torch.testing.assert_close(function(x), (x * 2).sum(1))


def test_dropout_keeps_one_mask_for_both_directions(x):
    def function(x):
        return checkpoint(lambda y: F.dropout(y, 0.5), x, use_reentrant=False)

    y = torch.compile(function)(x.requires_grad_())
    y.sum().backward()
    assert torch.equal(y, x * x.grad) and 0 < (y == 0).sum() < 128


@pytest.mark.parametrize("kind", ["grouped", "masked", "dropout"])
def test_attention(x, kind):
    dtype, heads = (torch.bfloat16, 2) if kind == "grouped" else (torch.float32, 4)
    q, k, v = (torch.randn(1, n, 12, 16, device="cuda", dtype=dtype) for n in (4, heads, heads))
    options = {
        "grouped": {"enable_gqa": True, "is_causal": True},
        "masked": {"attn_mask": torch.ones(12, 12, device="cuda").tril().bool()},
        "dropout": {"dropout_p": 0.5},
    }[kind]

    def both(function):
        leaves = [each.clone().requires_grad_() for each in (q, k, v)]
        out = function(*leaves, **options)
        return out, *torch.autograd.grad(out.sum(), leaves)

    found = both(torch.compile(lambda *a, **k: F.scaled_dot_product_attention(*a, **k)))
    if kind == "dropout":  # the result is linear in the values
        torch.testing.assert_close(found[0].sum(), (found[3] * v).sum(), atol=1e-3, rtol=1e-3)
    else:
        close = dict.fromkeys(("atol", "rtol"), 5e-2 if kind == "grouped" else 1e-4)
        torch.testing.assert_close(found, both(F.scaled_dot_product_attention), **close)


def test_an_optimiser_compiles_once(x):
    weight, counter = torch.nn.Parameter(x.clone()), CompileCounter()
    optimiser = torch.optim.SGD([weight], lr=0.5)
    step = torch.compile(lambda: weight.data.sub_(weight.grad), backend=counter)
    for _ in range(3):
        optimiser.zero_grad()
        weight.sum().backward()
        step()
    torch.testing.assert_close(weight, x - 3)
    assert counter.frame_count == 1


@pytest.mark.parametrize("count", [200, 4096])
def test_an_index_may_be_written_twice(x, count):
    index = torch.arange(count, device="cuda") % 7
    put = torch.compile(lambda x, values: x.flatten().index_put((index,), values))
    assert (put(x, torch.arange(count, device="cuda").float())[:7] % 7 == index[:7]).all()


def test_constants_are_moved_to_the_gpu(x):
    def function(x):
        return (
            x + torch.ones(16).to("cuda") + torch.tensor(2.0).to(x.device) + torch.zeros(1).cuda()
        )

    torch.testing.assert_close(torch.compile(function)(x), x + 3)


def test_an_event_is_made_in_compiled_code(x):
    def function(x):
        event, y = torch.cuda.Event(), x + 1
        event.record()
        event.wait()
        return y * 2

    torch.testing.assert_close(torch.compile(function, backend="aot_eager")(x), 2 * x + 2)


def test_control_flow_and_streams(x):
    def function(x):
        return torch.cond(x.sum() > -1000, lambda y: y + torch.ones(16).cuda(), torch.cos, (x,))

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        y = torch.compile(function, backend="aot_eager", fullgraph=True)(x)
    torch.cuda.synchronize()
    assert torch.equal(y, x + 1)
