"""Keeps gradients on the device.

Torch's own backward formulas run in C++, out of the mode's sight. So a gradient is marked where
it comes back to Python, with the place of the tensor that it belongs to.
"""

import functools
import inspect
import re
import traceback
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction

from passblame_runner.standin import conditions, refusals, rounding
from passblame_runner.standin.errors import Unsupported
from passblame_runner.standin.memory import (
    holder_of,
    is_device,
    is_host,
    mark,
    mark_host,
    tensors_in,
)
from passblame_runner.standin.mode import (
    CPU,
    CUDA,
    Args,
    Function,
    Kwargs,
    current,
    is_users,
    raise_if_cpu_lacks,
    reentered,
    rule,
)

_NO_16_BITS = re.compile(r"not implemented for '(Half|BFloat16|ComplexHalf)'")


def _mark_gradient(gradient: Any) -> Any:
    """One with no mark yet comes from torch's own formulas, which may sum."""
    if gradient is not None and not is_device(gradient):
        holder_of(gradient)._standin_rounding = rounding.SUMMED
    return mark(gradient)


def _check_gradient(index: int, expected: str | None, gradient: Any, maker: str = "") -> None:
    """The engine moves a gradient of no dimensions to its tensor, and refuses any other."""
    if expected and (found := _known_place(gradient)) not in (None, expected) and gradient.dim():
        places = f"expected device {expected} but got {found}"
        raise RuntimeError(f"{maker}invalid gradient at index {index} - {places}")


def _known_place(value: Any) -> str | None:
    return refusals.where(value) if is_device(value) or is_host(value) else None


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
    holder_of(copy)._standin_rounding = holder_of(tensor)._standin_rounding
    holder_of(copy)._standin_widened_from = holder_of(tensor)._standin_widened_from
    return mark(copy) if on_device else mark_host(copy)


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
        if result is not None and is_host(args[0]):
            return mark_host(result)
        return _mark_gradient(result) if is_device(args[0]) else result
    for tensor, gradient in zip(args[1], result, strict=False):
        if is_device(tensor if isinstance(tensor, torch.Tensor) else args[0][0]):
            _mark_gradient(gradient)
    return result


@rule("__set__")
def _assign(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """A property's setter. `data` may move a tensor, but `grad` must be where its tensor is."""
    if func.__self__.__name__ == "grad" and refusals.apart(*args):  # type: ignore[attr-defined]
        own, given = (refusals.where(tensor).partition(":")[0] for tensor in args)
        raise RuntimeError(
            f"attempting to assign a gradient with device type '{given}' to a tensor with device "
            f"type '{own}'. Please ensure that the gradient and the tensor are on the same device"
        )
    return func(*args, **kwargs)


@rule("register_hook")
def _register_hook(func: Function, args: Args, kwargs: Kwargs) -> Any:
    tensor, hook = args
    if not is_device(tensor):
        return func(tensor, hook)
    return func(tensor, functools.wraps(hook)(lambda gradient: hook(_mark_gradient(gradient))))


def _from_python(error: RuntimeError) -> bool:
    """Whether a custom backward or a hook raised it, whose calls the mode has judged already."""
    return any(conditions.is_users(frame) for frame, _ in traceback.walk_tb(error.__traceback__))


def _patch_engine() -> None:
    run_backward = reentered(torch.autograd.graph._engine_run_backward)

    def run(outputs: Any, gradients: Any, *args: Any, **kwargs: Any) -> Any:
        for index, (output, gradient) in enumerate(zip(outputs, gradients, strict=False)):
            _check_gradient(index, _known_place(output), gradient)
        on_device = any(map(is_device, outputs))
        outer, current.hosts = current.hosts, ([] if on_device else None)
        try:
            return run_backward(outputs, gradients, *args, **kwargs)
        except RuntimeError as error:
            if on_device and not _from_python(error):
                raise_if_cpu_lacks(error)
                if lacking := _NO_16_BITS.search(str(error)):
                    raise Unsupported(
                        f"the CPU lacks a backward kernel for {lacking[1]}"
                    ) from error
            raise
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
                    if cls is not _Transfer:  # whose input may be a conversion, halfway across
                        vars(node).setdefault("_standin_inputs", list(map(_known_place, args)))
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
                _mark_gradient(gradient)
        result = original(node, *args)
        inputs = getattr(node, "_standin_inputs", ())
        returned = result if isinstance(result, tuple) else (result,)
        maker = f"Function {type(node).__name__} returned an "
        for index, checked in enumerate(zip(inputs, returned, strict=False)):
            if node.needs_input_grad[index]:
                _check_gradient(index, *checked, maker)
        return result

    setattr(BackwardCFunction, name, apply)


def install() -> None:
    _patch_engine()
    _patch_forward()
    for name in ("apply", "apply_boxed"):
        if name in vars(BackwardCFunction):
            _patch_backward(name)
