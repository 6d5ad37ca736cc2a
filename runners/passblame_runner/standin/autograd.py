"""Keeps gradients on the device.

Torch's own backward formulas run in C++, out of the mode's sight. So a gradient is marked where
it comes back to Python, with the place of the tensor that it belongs to.
"""

import functools
import inspect
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction

from passblame_runner.standin.memory import is_device, mark, tensors_in
from passblame_runner.standin.mode import (
    CPU,
    CUDA,
    Args,
    Function,
    Kwargs,
    current,
    is_users,
    reentered,
    rule,
)


def _copy(tensor: Any, on_device: bool) -> Any:
    outer, current.hosts = current.hosts, None
    try:
        if is_users(type(tensor).__torch_dispatch__):  # it moves its own parts
            with torch._C.DisableTorchFunctionSubclass():
                copy = torch.ops.aten._to_copy.default(tensor, device=CUDA if on_device else CPU)
        else:
            with torch._C.DisableTorchFunction():
                copy = tensor.clone()
    finally:
        current.hosts = outer
    return mark(copy) if on_device else copy


class _Transfer(torch.autograd.Function):  # type: ignore[misc]
    """A copy to the other memory. `clone` would hand its gradient back without a copy."""

    generate_vmap_rule = True
    forward = staticmethod(_copy)

    @staticmethod
    def setup_context(ctx: Any, inputs: Args, output: Any) -> None:
        ctx.on_device = inputs[1]

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        current.hosts = None if ctx.on_device else []  # the rest of the graph is over there
        return transfer(gradient, not ctx.on_device), None


def transfer(tensor: Any, on_device: bool) -> Any:
    if tensor.requires_grad and torch.is_grad_enabled():
        return _Transfer.apply(tensor, on_device)
    return _copy(tensor, on_device)


@rule("backward")
def _backward(func: Function, args: Args, kwargs: Kwargs) -> Any:
    return func(*args, **kwargs)


@rule("grad")
def _grad(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Both `Tensor.grad` and `torch.autograd.grad`."""
    result = func(*args, **kwargs)
    if len(args) == 1:
        return mark(result) if is_device(args[0]) else result
    for tensor, gradient in zip(args[1], result, strict=False):
        if is_device(tensor if isinstance(tensor, torch.Tensor) else args[0][0]):
            mark(gradient)
    return result


@rule("register_hook")
def _register_hook(func: Function, args: Args, kwargs: Kwargs) -> Any:
    tensor, hook = args
    if not is_device(tensor):
        return func(tensor, hook)
    return func(tensor, functools.wraps(hook)(lambda gradient: hook(mark(gradient))))


def _patch_engine() -> None:
    run_backward = reentered(torch.autograd.graph._engine_run_backward)

    def run(outputs: Any, gradients: Any, *args: Any, **kwargs: Any) -> Any:
        on_device = any(map(is_device, outputs))
        outer, current.hosts = current.hosts, ([] if on_device else None)
        try:
            return run_backward(outputs, gradients, *args, **kwargs)
        finally:
            current.hosts = outer

    torch.autograd._engine_run_backward = torch.autograd.graph._engine_run_backward = run


def _patch_forward() -> None:
    original = inspect.getattr_static(torch.autograd.Function, "apply")  # in C or in Python

    def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
        result = original.__get__(None, cls)(*args, **kwargs)
        outputs = result if isinstance(result, tuple) else (result,)
        with torch._C.DisableTorchFunction():
            for tensor in tensors_in(outputs):
                if isinstance(node := tensor.grad_fn, BackwardCFunction):
                    vars(node).setdefault("_standin_outputs", [is_device(o) for o in outputs])
        return result

    torch.autograd.Function.apply = classmethod(apply)


def _patch_backward(name: str) -> None:
    original = getattr(BackwardCFunction, name)

    @functools.wraps(original)
    def apply(node: Any, *args: Any) -> Any:
        gradients = args[0] if args and isinstance(args[0], list) else args
        places = getattr(node, "_standin_outputs", None)
        for index, gradient in enumerate(gradients):
            if places[index] if places else current.hosts is not None:
                mark(gradient)
        return original(node, *args)

    setattr(BackwardCFunction, name, apply)


def install() -> None:
    _patch_engine()
    _patch_forward()
    for name in ("apply", "apply_boxed"):
        if name in vars(BackwardCFunction):
            _patch_backward(name)
