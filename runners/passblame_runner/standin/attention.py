"""The fused attention of a GPU, which compiled code calls and the CPU has no kernels for.

Which operator is traced decides the layouts of the generated kernels around it.
"""

import math
from typing import Any

import torch

from passblame_runner.compilers.torch_names import COMPILER
from passblame_runner.imports import when_imported
from passblame_runner.standin import generators, rounding
from passblame_runner.standin.fakes import is_fake_device
from passblame_runner.standin.memory import holder_of, mark
from passblame_runner.standin.mode import Args, Function, Kwargs, name_of, rule

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_HALVES = (torch.float16, torch.bfloat16)
_ALIGNMENT = 8  # elements
_MOST_FOR_FLASH = 256  # of a head's size
_FLASH, _EFFICIENT = (f"_scaled_dot_product_{kind}_attention" for kind in ("flash", "efficient"))


def _traced(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    tensors, mask, scale = (query, key, value), attn_mask, options.get("scale")
    if not all(map(is_fake_device, tensors)) or (is_causal and mask is not None):
        own = aten.scaled_dot_product_attention.default
        return own._op_dk(_COMPOSITE, *tensors, mask, dropout_p, is_causal, **options)
    if mask is not None and mask.dtype is torch.bool:
        zero, never = (
            torch.scalar_tensor(each, dtype=query.dtype, device=query.device)
            for each in (0.0, -math.inf)
        )
        mask = torch.where(mask, zero, never)
    if _can_fuse(*tensors):
        square = not is_causal or query.shape[2] == key.shape[2]
        grouped = options.get("enable_gqa") and query.shape[1] % key.shape[1] == 0
        same = query.shape[1] == key.shape[1] == value.shape[1]
        small = query.shape[3] == value.shape[3] <= _MOST_FOR_FLASH
        if query.dtype in _HALVES and mask is None and square and small and (same or grouped):
            return getattr(aten, _FLASH)(*tensors, dropout_p, is_causal, scale=scale)[0]
        if same:
            mask = mask if mask is None else _aligned(mask).expand(*query.shape[:3], key.shape[2])
            backward = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
            fused = getattr(aten, _EFFICIENT)
            return fused(*tensors, mask, backward, dropout_p, is_causal, scale=scale)[0]
    plain = aten._scaled_dot_product_attention_math
    return plain(*tensors, mask, dropout_p, is_causal, **options)[0]


def _can_fuse(*tensors: Any) -> bool:
    allowed, first = torch.backends.cuda, tensors[0]
    if not (
        allowed.flash_sdp_enabled()
        or allowed.mem_efficient_sdp_enabled()
        or allowed.cudnn_sdp_enabled()
    ):
        return False
    return first.dtype in (*_HALVES, torch.float32) and all(
        each.dim() == 4
        and each.dtype == first.dtype
        and each.shape[0] == first.shape[0]
        and each.stride(3) == 1
        and each.shape[3] * each.element_size() % 16 == 0
        for each in tensors
    )


def _aligned(mask: Any) -> Any:
    *rows, last = mask.stride()
    if last == 1 and all(each % _ALIGNMENT == 0 for each in rows):
        return mask
    size = mask.shape[-1]
    return torch.nn.functional.pad(mask, (0, _ALIGNMENT - size % _ALIGNMENT))[..., :size]


class _Call:
    """In fp32, with the results laid out as the operator's own are."""

    def __init__(self, func: Function, args: Args, kwargs: Kwargs) -> None:
        op = getattr(aten, name_of(func)).default
        names = (each.name for each in op._schema.arguments)
        self.given = given = {**dict(zip(names, args, strict=False)), **kwargs}
        self.results = [_like(each, "cpu") for each in op(**{k: _like(given[k]) for k in given})]
        self.query = given["query"].float()
        self.groups = self.query.shape[1] // given["key"].shape[1]
        self.key, self.value = (
            given[name].float().repeat_interleave(self.groups, 1) for name in ("key", "value")
        )
        self.scale = self.query.shape[3] ** -0.5 if given.get("scale") is None else given["scale"]
        self.scores = self.query @ self.key.mT * self.scale
        if given.get("attn_bias") is not None:
            self.scores += given["attn_bias"]
        if given.get("is_causal"):
            self.scores += torch.full(self.scores.shape[2:], -math.inf, device="cpu").triu(1)
        self.weights = aten._safe_softmax(self.scores, -1)

    def kept(self, seed: int) -> Any:
        """Dropout's factors."""
        if not (rate := self.given.get("dropout_p")):
            return 1.0
        generator = torch.Generator().manual_seed(seed)
        return (torch.rand(self.scores.shape, generator=generator, device="cpu") >= rate) / (
            1 - rate
        )

    def deliver(self, *values: Any) -> tuple[Any, ...]:
        for result, value in zip(self.results, values, strict=False):
            if result is not None:
                holder_of(result.copy_(value))._standin_rounding = rounding.SUMMED
        return tuple(mark(self.results))


def _like(value: Any, device: str = "meta") -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=device)


@rule(_FLASH, _EFFICIENT)
def _forward(func: Function, args: Args, kwargs: Kwargs) -> Any:
    call, seed = _Call(func, args, kwargs), generators.default.peek()
    if call.given.get("dropout_p"):
        generators.default.advance()
    call.results[6 if name_of(func) == _FLASH else 2].view(torch.int64).fill_(seed)
    if (sums := call.results[1]).numel():  # its rows may be padded
        sums.fill_(math.inf)[..., : call.query.shape[2]] = call.scores.logsumexp(-1)
    return call.deliver((call.weights * call.kept(seed)) @ call.value)


@rule(f"{_FLASH}_backward", f"{_EFFICIENT}_backward")
def _backward(func: Function, args: Args, kwargs: Kwargs) -> Any:
    call = _Call(func, args, kwargs)
    gradient = args[0].float()
    kept = call.kept(int(call.given["philox_seed"].view(torch.int64).flatten()[0]))
    weights = gradient @ call.value.mT * kept
    scores = call.weights * (weights - (weights * call.weights).sum(-1, keepdim=True))
    key, value = scores.mT @ call.query * call.scale, (call.weights * kept).mT @ gradient
    folded = (each.unflatten(1, (-1, call.groups)).sum(2) for each in (key, value))
    return call.deliver(scores @ call.key * call.scale, *folded, scores)


def install() -> None:
    op = aten.scaled_dot_product_attention.default
    when_imported(COMPILER, lambda: op.py_impl(_COMPOSITE)(_traced))
