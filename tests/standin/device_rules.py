"""What CUDA accepts and refuses. The same table runs under the stand-in and on a real GPU."""

import numpy as np
import torch

MIXED = "RuntimeError: Expected all tensors to be on the same device"

CALLS = """
d + h
h + d
d + h0
h0 + d
h + d0
d0 + h
d0 + h0
h0 * d0
d.add_(h)
d.add_(h0)
h.add_(d)
h.add_(d0)
h0.add_(d0)
d @ h
d == h
d > h0
d ** h0
h0 ** d
d // h
1 - d + h
d + torch.zeros(d.shape)
d + torch.ones(1)
d + torch.from_numpy(np.ones(2, "f"))
d + torch.Tensor([1, 2])
d + torch.FloatTensor([1, 2])
d + d.cpu()
d + (h * 2).T
d + np.ones(2, "f")
d + h.pin_memory()
d + torch.empty(0, 1, 1)
torch.add(d, d, out=h)
torch.add(h, h, out=d)
torch.add(h, h, alpha=d0)
torch.add(d, d, alpha=h0)
torch.sum(d, (0, 1), out=h0)
torch.ops.aten.add.Tensor(d, h)
torch.where(dm, d, h)
torch.where(hm, d, d)
torch.where(dm, d, h0)
torch.where(dm, h0, h0)
torch.where(hm[0], d, d)
torch.where(hm, h, d0)
d.clamp(min=h0)
d.clamp(h0, h0)
h.clamp(min=d0)
torch.maximum(d, h0)
d.lerp(d, h0)
d.addcmul(d, h0)
d.masked_fill(hm, 1)
d.masked_fill(dm, h0)
h.masked_fill(dm, 1)
h.masked_fill(hm, d0)
d.fill_(h0)
h.fill_(d0)
torch.cat([d, h])
torch.cat([h, d])
torch.cat([d, torch.empty(0)])
torch.cat([torch.tensor([]), d])
torch.stack([d0, h0])
torch.stack([d, h])
d.copy_(h)
h.copy_(d)
h.to(d)
d.to(h)
h.type_as(d)
d.type_as(h)
d.view_as(h)
h.view_as(d)
h.expand_as(d)
h.reshape_as(d)
h.clone().resize_as_(d)
d.is_same_size(h)
torch.result_type(d, h)
torch.broadcast_tensors(d, h[0])[1]
torch.atleast_3d(d, h)[1]
torch.meshgrid(d[0], h[0])
torch.zeros_like(h, device="cuda")
torch.zeros_like(d, device="cpu")
torch.full_like(h, d0)
torch.full_like(d, h0)
d.new_tensor(h)
h.new_tensor(d)
d.new_full((2,), h0)
h.new_zeros(di[1])
d.new(2)
torch.full((2,), d0)
torch.arange(di[1])
torch.arange(hi[1], device="cuda")
torch.zeros(di[1], 2)
torch.linspace(d0, 2, 3)
torch.randint(di[1], (2,))
torch.tensor([d0, h0])
torch.as_tensor([d0, d0])
torch.tensor([d0, h0], device="cuda")
h.view(di[1], -1)
h.repeat(di[1], 1)
h.narrow(0, di[0], 1)
d[hi]
d[hm]
d[hi, di]
d[:, hi]
d[hi[0]]
d[[0, 1]]
h[di]
h[dm]
h[:, di]
h[hi, di]
h[di[0]]
h[: di[1]]
h[[di[0], di[1]]]
d[hi] = d * 2
d[hi] = h
d[di] = h
d[dm] = h
d[di] = h0
d[dm] = h0
d[di] = torch.ones(1)
d[0] = h[0]
d[:] = h
d[hi[0]] = h[0]
d[di[0]] = h[0]
d[[0, 1]] = h
h[0] = d[0]
h[:] = d
h[di] = h * 2
h[di] = 1
h[dm] = 1
h[hi] = d
h[hi] = d0
h[di[0]] = d[0]
d.index_put((hi,), d)
d.index_put((di,), h)
d.index_put((di,), h0)
h.index_put((di,), h)
d.index_select(0, hi)
h.index_select(0, di)
d.gather(0, hi[None])
d.scatter(0, hi[None], d)
d.index_add(0, hi, d)
d.repeat_interleave(hi, 0)
d.repeat_interleave(hi[1], 0)
d.tensor_split(hi)
d.tensor_split(di)
d.split(list(hi + 1)[:1] * 2)
torch.searchsorted(d[0], h[0])
torch.bucketize(d, h[0])
torch.isin(di, hi)
torch.einsum("ij,jk", d, h)
torch.normal(d, h)
torch.equal(d, h)
torch.equal(d0, h0)
torch.allclose(d, h)
torch.allclose(d0, h0)
torch.allclose(d, h0)
torch.isclose(d, h)
torch.testing.assert_close(d, h)
torch.testing.assert_close(d0, h0)
torch.testing.assert_close(d, h, check_device=False)
np.testing.assert_allclose(d, h)
d.numpy()
np.asarray(d)
d.numpy(force=True)
d.tolist()
d.pin_memory()
d.apply_(abs)
h.set_(d)
d.set_(h)
d.data = h
nn.Linear(2, 2)(d)
nn.Linear(2, 2).cuda()(h)
nn.Linear(2, 2).cuda()(d)
F.linear(d, d, h[0])
nn.Conv1d(2, 2, 1)(d)
nn.Conv1d(2, 2, 1).cuda()(h)
nn.Embedding(2, 2)(di)
nn.Embedding(2, 2).cuda()(hi)
nn.LayerNorm(2)(d)
nn.RMSNorm(2)(d)
nn.BatchNorm1d(2)(d)
nn.LSTM(2, 2)(d)[0]
F.cross_entropy(d, hi)
F.cross_entropy(d, di, h[0])
F.mse_loss(d, h)
F.scaled_dot_product_attention(d[None], d[None], d[None], h)
F.ctc_loss(d[:, None], di[None, 1:], hi[1:], hi[1:])
F.ctc_loss(d[:, None], hi[None, 1:], hi[1:], hi[1:])
rnn.pack_padded_sequence(d, hi + 1, enforce_sorted=False).data
rnn.pack_padded_sequence(d, hi + 1, enforce_sorted=False).batch_sizes
rnn.pack_padded_sequence(d, di.flip(0) + 1)
rnn.pad_packed_sequence(rnn.pack_padded_sequence(d, hi + 1, enforce_sorted=False))[0]
rnn.pad_packed_sequence(rnn.pack_padded_sequence(d, hi + 1, enforce_sorted=False))[1]
nn.GRU(2, 2).cuda()(rnn.pack_sequence([d, d[:1]]))[0].data
rnn.pad_sequence([d, h])
nn.Linear(2, 2).cuda().load_state_dict(nn.Linear(2, 2).state_dict())
torch._foreach_add([d, h], 1)[1]
torch._foreach_add([d], [h])
torch._foreach_mul([d], h0)
torch._foreach_copy_([d], [h])
torch._foreach_addcdiv([d], [d], [d], torch.ones(1))
torch.sparse_coo_tensor(hi[None], d[0], device="cuda")
torch.sparse_coo_tensor(hi[None], d[0])
torch.randn(2, device="cuda", generator=torch.Generator())
torch.randn(2, generator=torch.Generator("cuda"))
torch.randn(2, device="cuda", generator=torch.Generator("cuda"))
torch.randperm(2, device="cuda", generator=torch.Generator())
d.normal_(generator=torch.Generator())
h.uniform_(generator=torch.Generator("cuda"))
torch.multinomial(d, 1, generator=torch.Generator())
nn.init.normal_(d, generator=torch.Generator())
nn.init.trunc_normal_(d, generator=torch.Generator())
torch.zeros(2, device="cuda", pin_memory=True)
(d.requires_grad_() * 2).backward(h)
(h.requires_grad_() * 2).backward(d)
(d0.requires_grad_() * 2).backward(h0)
torch.autograd.grad(d.requires_grad_() * 2, d, h)
torch.autograd.grad((d * h0.requires_grad_()).sum(), h0)
backward_returning(d, h)
backward_returning(h, d)
backward_returning(d, d * 2)
backward_returning(d0, h0)
d.grad = h
h.grad = d
d.grad = d * 2
d.long() @ d.long()
d.to(torch.float8_e4m3fn) + d.to(torch.float8_e4m3fn)
d.to(torch.float8_e4m3fn).sum()
torch.linalg.inv(d.half())
d.expand(1 << 20, 1 << 18, 2, 2).contiguous()
"""


def backward_returning(x, gradient):
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, _: gradient)

    Twice.apply(x.requires_grad_()).sum().backward()
    return x.grad


def outcome(call):
    """The error, or the device of the first result. `d` is on the device and `h` on the host."""
    names = {"torch": torch, "np": np, "nn": torch.nn, "F": torch.nn.functional}
    names |= {"rnn": torch.nn.utils.rnn, "backward_returning": backward_returning}
    for prefix, device in (("d", "cuda"), ("h", "cpu")):
        names[prefix] = torch.ones(2, 2, device=device)
        names[prefix + "0"] = torch.ones((), device=device)
        names[prefix + "i"] = torch.arange(2, device=device)
        names[prefix + "m"] = torch.ones(2, dtype=torch.bool, device=device)
    try:
        exec(call if " = " in call else f"result = {call}", names)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    result = names.get("result")
    first = result[0] if isinstance(result, (tuple, list)) and result else result
    return first.device.type if isinstance(first, torch.Tensor) else "accepted"
