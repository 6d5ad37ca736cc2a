import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

from passblame_runner.standin import Unsupported

CUDA = torch.device("cuda", 0)


@pytest.mark.parametrize("device", ["cuda", "cuda:0", 0, torch.device("cuda"), CUDA])
def test_every_spelling_of_the_device(device):
    for t in (torch.ones(2, device=device), torch.ones(2).to(device), torch.ones(2).cuda(device)):
        assert type(t) is torch.Tensor
        assert (t.device, t.is_cuda, t.is_cpu, t.get_device()) == (CUDA, True, False, 0)
    assert torch.nn.Linear(1, 1).to(device).weight.device == CUDA
    assert torch.device(device).type == "cuda"


def test_a_second_gpu_is_not_judged():
    with pytest.raises(Unsupported, match="cuda:1"):
        torch.ones(1, device="cuda:1")


def test_type_and_text():
    t = torch.ones(2, device="cuda")
    assert t.type() == "torch.cuda.FloatTensor"
    assert repr(t) == f"{t}" == "tensor([1., 1.], device='cuda:0')"
    assert f"{t[0]:.1f}" == "1.0"
    assert isinstance(t, torch.cuda.FloatTensor)
    assert not isinstance(t.cpu(), torch.cuda.FloatTensor)
    assert torch.ones(1).type(torch.cuda.HalfTensor).type() == "torch.cuda.HalfTensor"
    assert t.type("torch.DoubleTensor").type() == "torch.DoubleTensor"
    assert torch.cuda.LongTensor([1, 2]).tolist() == [1, 2]


@pytest.mark.parametrize(
    "op",
    [
        lambda t: t + 1,
        lambda t: 2**t,
        lambda t: torch.tensor(2.0) * t,
        lambda t: t[torch.tensor([0])],
        lambda t: t.T[1:],
        lambda t: t.data,
        lambda t: t.half(),
        lambda t: t.to(torch.float8_e4m3fn).abs().float(),
        lambda t: t.max(0).indices,
        lambda t: torch.cat([t, t]),
        lambda t: torch.add(input=t, other=1),
        lambda t: torch.einsum("ij,jk", t, t),
        lambda t: torch.nn.functional.pad(t, (1, 1)),
        lambda t: torch.ops.aten.add.Tensor(t, t),
        lambda t: t.new_zeros(0),
        lambda t: t.new_tensor([1]),
        lambda t: torch.rand_like(t),
        lambda t: torch.ones(1).type_as(t),
        lambda t: torch.ones(1).to(t),
        lambda t: torch.nn.Parameter(t),
        lambda t: torch._foreach_add([t], 1)[0],
        lambda t: t.to_sparse().to_dense(),
        lambda t: t.to_sparse_csr().to_dense(),
        lambda t: torch.vmap(lambda row: row + torch.ones(2, device=row.device))(t),
        lambda t: next(iter(t)),
        copy.copy,
        copy.deepcopy,
        lambda t: pickle.loads(pickle.dumps(t)),
    ],
)
def test_results_stay_where_their_inputs_are(op):
    assert op(torch.ones(2, 2, device="cuda")).device == CUDA
    assert op(torch.ones(2, 2)).device == torch.device("cpu")


def test_moves_copy():
    array = np.zeros(3, np.float32)
    host = torch.from_numpy(array)
    for moved in (host.cuda(), host.to("cuda"), torch.as_tensor(array, device="cuda")):
        moved += 1
        moved.cpu().add_(1)
        assert moved.tolist() == [1, 1, 1]
        assert moved.to("cuda") is moved
    assert not host.is_cuda
    assert not array.any()
    assert not host.copy_(moved).is_cuda
    assert not torch.zeros_like(moved, device="cpu").is_cuda
    assert not torch.tensor([moved[0], moved[1]]).is_cuda
    assert moved.to("meta").is_meta


def test_numpy_needs_a_copy_first():
    t = torch.ones(1, device="cuda")
    with pytest.raises(TypeError, match=r"Tensor\.cpu"):
        t.numpy()
    assert t.cpu().numpy() == t.numpy(force=True) == 1


def test_modules_move_and_are_saved():
    module = torch.nn.BatchNorm1d(2).to("cuda", torch.bfloat16)
    assert all(t.is_cuda for t in copy.deepcopy(module).state_dict().values())
    for location, on_device in ((None, True), ("cpu", False), ("cuda", True)):
        file = io.BytesIO()
        torch.save(module.state_dict(), file)
        file.seek(0)
        assert {t.is_cuda for t in torch.load(file, location).values()} == {on_device}
    assert not any(t.is_cuda for t in module.cpu().state_dict().values())
    assert torch.nn.Linear(1, 1, device="meta").to_empty(device="cuda").weight.is_cuda


def test_the_default_device():
    with torch.device("cuda"):
        assert torch.nn.Linear(1, 1).weight.is_cuda
        assert not torch.ones(1, device="cpu").is_cuda
        with torch.device("meta"):
            assert torch.empty(1).is_meta
    torch.set_default_device("cuda")
    try:
        assert torch.randn(1).device == torch.tensor([1]).device == CUDA
        assert torch.get_default_device() == CUDA
    finally:
        torch.set_default_device(None)
    assert not torch.ones(1).is_cuda


def test_other_threads_see_the_gpu():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: (torch.ones(1, device="cuda") + 1).device).result() == CUDA


def test_pinning():
    assert not torch.ones(1).is_pinned()
    assert torch.ones(1).pin_memory().is_pinned()
    assert torch.empty(2, pin_memory=True)[1:].is_pinned()
    (batch,) = torch.utils.data.DataLoader(torch.ones(2, 2), batch_size=2, pin_memory=True)
    assert batch.is_pinned()


def test_a_wrapper_subclass_sees_the_gpu():
    seen, asked = [], []

    class Boxed(torch.Tensor):
        def __new__(cls, inner):
            return torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=inner.device)

        def __init__(self, inner):
            self.inner = inner

        @classmethod
        def __torch_function__(cls, func, types, args, kwargs=None):
            if func is torch.Tensor.to:
                asked.append(args[1])
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))

        @classmethod
        def __torch_dispatch__(cls, func, types, args, kwargs=None):
            assert func is not torch.ops.aten.clone.default  # few subclasses have every operator
            result = func(*tree_map_only(Boxed, lambda box: box.inner, args), **(kwargs or {}))
            seen.append(result.device)
            return Boxed(result)

    doubled = Boxed(torch.ones(2, device="cuda")) * 2
    assert doubled.device == doubled.inner.device == CUDA
    assert seen == [CUDA]
    assert doubled.to("cuda") is doubled
    assert asked == ["cuda"]
    host = doubled.cpu()
    assert (host.is_cuda, host.inner.is_cuda, doubled.inner.is_cuda) == (False, False, True)
    back = host.cuda()
    assert (back.is_cuda, back.inner.is_cuda, host.inner.is_cuda) == (True, True, False)


def test_tensors_made_from_storages_and_capsules():
    t = torch.ones(2, device="cuda")
    for storage in (t.untyped_storage().clone(), torch.UntypedStorage(8, device="cuda")):
        assert t.new_empty(0).set_(storage).is_cuda
    assert torch.from_dlpack(t).is_cuda
    assert torch.from_dlpack(torch.utils.dlpack.to_dlpack(t)).is_cuda
    assert not torch.from_dlpack(np.ones(2)).is_cuda


def test_a_tensor_that_lost_its_mark_is_never_refused():
    x = torch.ones(2, device="cuda", requires_grad=True)
    y, lost = x.exp(), []
    y.grad_fn.register_hook(lambda gradients, _: lost.append(gradients[0] * 1))
    y.sum().backward()
    with torch._C.DisableTorchFunction():
        lost.append(x.detach() * 2)
    lost.append(torch.ones(2, device=x.untyped_storage().device))
    for t in lost:
        assert not t.is_cuda
        kin = (t, t.sin(), t.new_ones(2), torch.ones(2, device=t.device), torch.ones(2).to(t))
        for each in (*kin, torch.ones(2).to(t.device), x.detach().to(t.device)):
            assert (x + each).is_cuda
        assert t[torch.tensor([0], device="cuda")].shape == (1,)


def test_a_device_generator_serves_the_default_device():
    with torch.device("cuda"):
        assert torch.randn(2, generator=torch.Generator("cuda")).is_cuda


def test_legacy_cpu_types_are_still_types():
    t = torch.LongTensor([1, 2])
    assert (t.dtype, torch.LongTensor.dtype) == (torch.int64, torch.int64)
    assert isinstance(t, torch.LongTensor)
    assert not isinstance(t.cuda(), torch.LongTensor)
    assert t.cuda().type(torch.FloatTensor).type() == "torch.FloatTensor"
