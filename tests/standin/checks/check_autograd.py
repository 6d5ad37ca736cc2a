import pytest
import torch
from torch.utils.checkpoint import checkpoint


def leaf(*shape, device="cuda"):
    return torch.randn(*shape, device=device, requires_grad=True)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_custom_backward_sees_its_device(device):
    seen = []

    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x + 1)
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, used, unused):
            seen.extend([used, unused, *ctx.saved_tensors, torch.ones(1, device=used.device)])
            return used * 2

    x = leaf(3, device=device)
    Twice.apply(x)[0].sin()[1:].cuda().cpu().sum().backward()
    assert [t.device.type for t in (*seen, x.grad)] == [device] * 5


def test_gradients_cross_back_with_their_tensors():
    host, device = leaf(2, device="cpu"), leaf(2)
    (host.to("cuda", torch.float64) + device).sum().backward()
    assert (host.grad.is_cuda, device.grad.is_cuda) == (False, True)
    assert host.grad.tolist() == [1, 1]
    gradients = torch.autograd.grad((host.cuda() * device).sum(), (host, device))
    assert [g.is_cuda for g in gradients] == [False, True]
    assert torch.autograd.grad(device.to("cpu", torch.float64).sum(), device)[0].is_cuda


def test_hooks_see_device_gradients():
    seen = []
    module, x = torch.nn.Linear(2, 2).cuda(), leaf(2)
    module.register_full_backward_hook(lambda _, into, out: seen.extend([*into, *out]))
    module.bias.register_post_accumulate_grad_hook(lambda p: seen.append(p.grad))
    x.register_hook(seen.append)
    (module(x) * 2).sum().backward()
    assert [t.is_cuda for t in seen] == [True] * 4


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoint_recomputes_on_the_device_with_the_same_random_numbers(reentrant):
    seen = []

    def block(x):
        dropped = torch.nn.functional.dropout(x @ x)
        seen.append((dropped.device.type, dropped.dtype, dropped.tolist()))
        return dropped.sin()

    with torch.autocast("cuda", torch.bfloat16):
        y = checkpoint(block, leaf(8, 8), use_reentrant=reentrant)
    y.sum().backward()
    assert seen[0] == seen[1]
    assert seen[0][:2] == ("cuda", torch.bfloat16)


def test_offloading_saved_tensors():
    x = leaf(2)
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        y = (x * x).sum()
    y.backward()
    torch.testing.assert_close(x.grad, 2 * x)


def test_second_derivatives_and_transforms():
    x = leaf(3).double()
    assert torch.autograd.gradgradcheck(lambda t: (t.cpu() ** 3).cuda(), (x,))
    assert torch.func.grad(lambda t: (t * t).sum())(x).is_cuda


@pytest.mark.parametrize("options", [{}, {"fused": True}])
def test_a_scaled_training_step(options):
    module = torch.nn.Linear(4, 1).cuda()
    before = module.weight.clone()
    optimizer = torch.optim.AdamW(module.parameters(), **options)
    scaler = torch.amp.GradScaler("cuda", init_scale=4.0, growth_interval=1)
    with torch.autocast("cuda"):
        loss = module(leaf(2, 4)).sum()
    scaler.scale(loss).backward()
    torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    assert scaler.get_scale() == 8
    assert not torch.equal(module.weight, before)
    assert optimizer.state[module.weight]["exp_avg"].is_cuda
