"""What CUDA accepts and refuses. The same table runs under the stand-in and on a real GPU."""

import copy
import pickle
import re

import numpy as np
import pytest
import torch

MIXED = "RuntimeError: Expected all tensors to be on the same device"

# The start of each outcome, and the calls that have it.
CALLS = {
    "cuda": """
        d + h0
        h0 + d
        d0 + h0
        h0 * d0
        d.add_(h0)
        d > h0
        d ** h0
        h0 ** d
        torch.add(d, d, alpha=h0)
        torch.where(dm, d, h0)
        torch.where(dm, h0, h0)
        torch.where(hm[0], d, d)
        torch.maximum(d, h0)
        d.lerp(d, h0)
        d.addcmul(d, h0)
        d.masked_fill(dm, h0)
        d.fill_(h0)
        d.copy_(h)
        h.to(d)
        h.type_as(d)
        d.view_as(h)
        torch.zeros_like(h, device="cuda")
        torch.full_like(d, h0)
        d.new_tensor(h)
        d.new_full((2,), h0)
        d.new(2)
        torch.arange(hi[1], device="cuda")
        torch.tensor([d0, h0], device="cuda")
        d[hi]
        d[hm]
        d[hi, di]
        d[:, hi]
        d[hi[0]]
        d[[0, 1]]
        d.index_put((hi,), d)
        d.index_put((di,), h0)
        d.tensor_split(hi)
        d.split(list(hi + 1)[:1] * 2)
        nn.Linear(2, 2).cuda()(d)
        F.ctc_loss(d[:, None], di[None, 1:], hi[1:], hi[1:])
        F.ctc_loss(d[:, None], hi[None, 1:], hi[1:], hi[1:])
        rnn.pack_padded_sequence(d, hi + 1, enforce_sorted=False).data
        rnn.pad_packed_sequence(rnn.pack_padded_sequence(d, hi + 1, enforce_sorted=False))[0]
        nn.GRU(2, 2).cuda()(rnn.pack_sequence([d, d[:1]]))[0].data
        rnn.pad_sequence([d, h])
        torch._foreach_mul([d], h0)
        torch._foreach_copy_([d], [h])
        torch._foreach_addcdiv([d], [d], [d], torch.ones(1))
        torch.sparse_coo_tensor(hi[None], d[0], device="cuda")
        torch.randn(2, device="cuda", generator=torch.Generator("cuda"))
        backward_returning(d, d * 2)
        backward_returning(d0, h0)
        d.view(hi[1:], -1)
        d.topk(hi[1:])
        d.bernoulli_(h)
        torch.tensordot(d, d, dims=hi[:, None])
        F.interpolate(d[None], size=list(hi[1:]))
        d.index_fill(0, di, h0)
        F.pad(d, (hi[1], hi[1]))
        d.roll(hi[1], 0)
        d.sum(hi[0])
    """,
    "cpu": """
        torch.add(h, h, alpha=d0)
        h.fill_(d0)
        h.copy_(d)
        d.to(h)
        d.type_as(h)
        h.view_as(d)
        h.expand_as(d)
        h.reshape_as(d)
        h.clone().resize_as_(d)
        torch.broadcast_tensors(d, h[0])[1]
        torch.atleast_3d(d, h)[1]
        torch.zeros_like(d, device="cpu")
        torch.full_like(h, d0)
        h.new_tensor(d)
        h.new_zeros(di[1])
        torch.full((2,), d0)
        torch.arange(di[1])
        torch.zeros(di[1], 2)
        torch.linspace(d0, 2, 3)
        torch.randint(di[1], (2,))
        torch.tensor([d0, h0])
        torch.as_tensor([d0, d0])
        h.view(di[1], -1)
        h.repeat(di[1], 1)
        h.narrow(0, di[0], 1)
        h[di[0]]
        h[: di[1]]
        h[[di[0], di[1]]]
        h.index_put((di,), h)
        rnn.pack_padded_sequence(d, hi + 1, enforce_sorted=False).batch_sizes
        rnn.pad_packed_sequence(rnn.pack_padded_sequence(d, hi + 1, enforce_sorted=False))[1]
        torch.autograd.grad((d * h0.requires_grad_()).sum(), h0)
        torch.arange(di[1])[hi[:1]]
        h.topk(di[1])
    """,
    "accepted": """
        d.is_same_size(h)
        torch.result_type(d, h)
        d[hi] = d * 2
        d[di] = h0
        d[dm] = h0
        d[di] = torch.ones(1)
        d[0] = h[0]
        d[:] = h
        d[hi[0]] = h[0]
        d[di[0]] = h[0]
        h[0] = d[0]
        h[:] = d
        h[di] = h * 2
        h[di] = 1
        h[dm] = 1
        h[hi] = d0
        h[di[0]] = d[0]
        torch.allclose(d0, h0)
        torch.allclose(d, h0)
        torch.testing.assert_close(d, h, check_device=False)
        d.numpy(force=True)
        d.tolist()
        d.data = h
        nn.Linear(2, 2).cuda().load_state_dict(nn.Linear(2, 2).state_dict())
        (d0.requires_grad_() * 2).backward(h0)
        d.grad = d * 2
    """,
    MIXED: """
        d + h
        h + d
        h + d0
        d0 + h
        d.add_(h)
        h.add_(d)
        h.add_(d0)
        h0.add_(d0)
        d @ h
        d == h
        d // h
        1 - d + h
        d + torch.zeros(d.shape)
        d + torch.ones(1)
        d + torch.from_numpy(np.ones(2, "f"))
        d + torch.Tensor([1, 2])
        d + torch.FloatTensor([1, 2])
        d + d.cpu()
        d + (h * 2).T
        d + h.pin_memory()
        d + torch.empty(0, 1, 1)
        torch.add(d, d, out=h)
        torch.add(h, h, out=d)
        torch.ops.aten.add.Tensor(d, h)
        torch.where(dm, d, h)
        torch.where(hm, d, d)
        torch.where(hm, h, d0)
        d.clamp(min=h0)
        d.clamp(h0, h0)
        h.clamp(min=d0)
        torch.cat([d, h])
        torch.cat([h, d])
        torch.cat([d, torch.empty(0)])
        torch.cat([torch.tensor([]), d])
        torch.stack([d0, h0])
        torch.stack([d, h])
        d[hi] = h
        d[di] = h
        d[dm] = h
        d[[0, 1]] = h
        h[hi] = d
        d.index_put((di,), h)
        d.index_select(0, hi)
        h.index_select(0, di)
        d.gather(0, hi[None])
        d.scatter(0, hi[None], d)
        d.index_add(0, hi, d)
        d.repeat_interleave(hi, 0)
        d.repeat_interleave(hi[1], 0)
        torch.searchsorted(d[0], h[0])
        torch.bucketize(d, h[0])
        torch.isin(di, hi)
        torch.einsum("ij,jk", d, h)
        torch.normal(d, h)
        torch.equal(d, h)
        torch.equal(d0, h0)
        torch.allclose(d, h)
        torch.isclose(d, h)
        nn.Linear(2, 2)(d)
        nn.Linear(2, 2).cuda()(h)
        F.linear(d, d, h[0])
        nn.Conv1d(2, 2, 1).cuda()(h)
        nn.Embedding(2, 2)(di)
        nn.Embedding(2, 2).cuda()(hi)
        nn.LayerNorm(2)(d)
        nn.RMSNorm(2)(d)
        nn.BatchNorm1d(2)(d)
        F.cross_entropy(d, hi)
        F.cross_entropy(d, di, h[0])
        F.mse_loss(d, h)
        F.scaled_dot_product_attention(d[None], d[None], d[None], h)
        torch._foreach_add([d], [h])
        torch.sparse_coo_tensor(hi[None], d[0])
        d += h
        di & hi[:, None].sum(1)
        d + copy.deepcopy(h)
        d + pickle.loads(pickle.dumps(h))
        d.sum(0) + torch.arange(di[1] + 1)
        d.index_fill(0, hi, 1)
    """,
    "TypeError: can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy": """
        d + np.ones(2, "f")
        np.testing.assert_allclose(d, h)
        d.numpy()
        np.asarray(d)
    """,
    "RuntimeError: ": """
        torch.sum(d, (0, 1), out=h0)
        h.masked_fill(hm, d0)
        torch.meshgrid(d[0], h[0])
        nn.LSTM(2, 2)(d)[0]
    """,
    "RuntimeError: expected self and mask to be on the same device, but got mask on cpu and": """
        d.masked_fill(hm, 1)
    """,
    "RuntimeError: expected self and mask to be on the same device, but got mask on cuda:0": """
        h.masked_fill(dm, 1)
    """,
    "RuntimeError: indices should be either on cpu or on the same device as the indexed": """
        h[di]
        h[dm]
        h[:, di]
        h[hi, di]
    """,
    "RuntimeError: tensor_split expected tensor_indices_or_sections to be on cpu, but it's": """
        d.tensor_split(di)
    """,
    "AssertionError: The values for attribute 'device' do not match: cuda:0 != cpu.": """
        torch.testing.assert_close(d, h)
        torch.testing.assert_close(d0, h0)
    """,
    "RuntimeError: cannot pin 'torch.cuda.FloatTensor' only dense CPU tensors can be pinned": """
        d.pin_memory()
    """,
    "TypeError: apply_ is only implemented on CPU tensors": """
        d.apply_(abs)
    """,
    'RuntimeError: Attempted to set the storage of a tensor on device "cpu" to a storage on': """
        h.set_(d)
    """,
    'RuntimeError: Attempted to set the storage of a tensor on device "cuda:0" to a storage': """
        d.set_(h)
    """,
    "RuntimeError: Input type (torch.cuda.FloatTensor) and weight type (torch.FloatTensor)": """
        nn.Conv1d(2, 2, 1)(d)
    """,
    "RuntimeError: 'lengths' argument should be a 1D CPU int64 tensor, but got 1D cuda:0": """
        rnn.pack_padded_sequence(d, di.flip(0) + 1)
    """,
    "RuntimeError: Expected a 'cuda' device type for generator but found 'cpu'": """
        torch.randn(2, device="cuda", generator=torch.Generator())
        torch.randperm(2, device="cuda", generator=torch.Generator())
        d.normal_(generator=torch.Generator())
        torch.multinomial(d, 1, generator=torch.Generator())
        nn.init.normal_(d, generator=torch.Generator())
        nn.init.trunc_normal_(d, generator=torch.Generator())
    """,
    "RuntimeError: Expected a 'cpu' device type for generator but found 'cuda'": """
        torch.randn(2, generator=torch.Generator("cuda"))
        h.uniform_(generator=torch.Generator("cuda"))
    """,
    "RuntimeError: Only dense CPU tensors can be pinned": """
        torch.zeros(2, device="cuda", pin_memory=True)
    """,
    "RuntimeError: invalid gradient at index 0 - expected device cuda:0 but got cpu": """
        (d.requires_grad_() * 2).backward(h)
        torch.autograd.grad(d.requires_grad_() * 2, d, h)
    """,
    "RuntimeError: invalid gradient at index 0 - expected device cpu but got cuda:0": """
        (h.requires_grad_() * 2).backward(d)
    """,
    "RuntimeError: Function TwiceBackward returned an invalid gradient at index 0 - expected": """
        backward_returning(d, h)
        backward_returning(h, d)
    """,
    "RuntimeError: attempting to assign a gradient with device type 'cpu' to a tensor with": """
        d.grad = h
    """,
    "RuntimeError: attempting to assign a gradient with device type 'cuda' to a tensor with": """
        h.grad = d
    """,
    "NotImplementedError: ": """
        d.long() @ d.long()
        d.to(torch.float8_e4m3fn) + d.to(torch.float8_e4m3fn)
        d.to(torch.float8_e4m3fn).sum()
        d.to(torch.float8_e4m3fn) - d.to(torch.float8_e4m3fn)
        d.to(torch.float8_e4m3fn) / d.to(torch.float8_e4m3fn)
        d.to(torch.float8_e4m3fn).mean()
        d.to(torch.float8_e4m3fn).exp()
        d.to(torch.float8_e4m3fn).amax()
    """,
    "RuntimeError: linalg.inv: Low precision dtypes not supported. Got Half": """
        torch.linalg.inv(d.half())
    """,
    "OutOfMemoryError: CUDA out of memory. Tried to allocate 4096.00 GiB": """
        d.expand(1 << 20, 1 << 18, 2, 2).contiguous()
    """,
}


def backward_returning(x, gradient):
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, _: gradient)

    Twice.apply(x.requires_grad_()).sum().backward()
    return x.grad


def outcome(call):
    """The error, or the device of the first result. `d` is on the device and `h` on the host."""
    names = {"torch": torch, "np": np, "nn": torch.nn, "F": torch.nn.functional}
    names |= {
        "copy": copy,
        "pickle": pickle,
        "rnn": torch.nn.utils.rnn,
        "backward_returning": backward_returning,
    }
    for prefix, device in (("d", "cuda"), ("h", "cpu")):
        names[prefix] = torch.ones(2, 2, device=device)
        names[prefix + "0"] = torch.ones((), device=device)
        names[prefix + "i"] = torch.arange(2, device=device)
        names[prefix + "m"] = torch.ones(2, dtype=torch.bool, device=device)
    try:
        exec(call if re.search(r" \+?= ", call) else f"result = {call}", names)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    result = names.get("result")
    first = result[0] if isinstance(result, (tuple, list)) and result else result
    return first.device.type if isinstance(first, torch.Tensor) else "accepted"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        pytest.param(call, expected, id=call)
        for expected, calls in CALLS.items()
        for call in map(str.strip, calls.strip().splitlines())
    ],
)
def test_a_call_ends_as_on_a_gpu(call, expected):
    assert outcome(call).startswith(expected)
