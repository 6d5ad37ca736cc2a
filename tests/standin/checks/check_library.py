import pytest
import torch


def test_a_custom_operator_runs_the_kernel_of_its_device():
    @torch.library.custom_op("checks::where", mutates_args=(), device_types="cuda")
    def where(x: torch.Tensor) -> torch.Tensor:
        return torch.full((1,), float(x.is_cuda) + 1, device=x.device)

    where.register_kernel("cpu")(lambda x: torch.zeros(1))
    where.register_autograd(lambda ctx, gradient: where(gradient))
    x = torch.ones(1, device="cuda", requires_grad=True)
    assert (where(x).item(), where(x).is_cuda, where(x.cpu()).item()) == (2, True, 0)
    (where(x) * 3).backward()
    assert x.grad.item() == 2


def test_an_operator_with_no_tensor_argument():
    @torch.library.custom_op("checks::make", mutates_args=(), device_types="cuda")
    def make(device: torch.device) -> torch.Tensor:
        return torch.ones(1, device=device)

    assert make(torch.device("cuda")).is_cuda


def test_a_kernel_for_cuda_alone_refuses_cpu_tensors():
    with torch.library._scoped_library("checks", "FRAGMENT") as library:
        library.define("double(Tensor x) -> Tensor")
        library.impl("double", lambda x: x * 2, "CUDA")
        assert torch.ops.checks.double(torch.ones(1, device="cuda")).item() == 2
        with pytest.raises(NotImplementedError):
            torch.ops.checks.double(torch.ones(1))


def test_a_library_can_replace_atens_cuda_kernels_for_a_while():
    seen = []

    def kernel(*args, **kwargs):
        seen.append(kwargs.get("device") or args[0].device)
        return torch.full((2, 2), 7.0, device="cuda")

    ops = [
        lambda t: t.cos(),
        lambda t: t @ t,
        lambda t: t + 1,
        lambda t: torch.zeros(2, 2, device=t.device),
        lambda t: torch.isclose(t, t),
    ]
    t = torch.ones(2, 2, device="cuda")
    with torch.library._scoped_library("aten", "IMPL") as library:
        for name in ("cos", "mm", "add.Tensor", "zeros", "isclose"):
            library.impl(name, kernel, "CUDA")
        assert all(op(t)[0, 0] == 7 for op in ops)
        assert not any(op(t.cpu())[0, 0] == 7 for op in ops)
        x = t.clone().requires_grad_()
        x.sin().sum().backward()
        assert x.grad[0, 0] == 7
    assert not any(op(t)[0, 0] == 7 for op in ops)
    assert [device.type for device in seen] == ["cuda"] * 6


def test_scripts_run_eagerly():
    def device_of(x):
        return (x + 1).device.type

    x = torch.ones(2, device="cuda")
    assert torch.jit.script(device_of)(x) == "cuda"
    assert torch.func.jvp(torch.sin, (x,), (x,))[1].is_cuda
