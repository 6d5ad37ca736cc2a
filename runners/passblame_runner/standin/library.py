"""Runs the kernels that a library registers for CUDA through `torch.library`.

The dispatcher sees CPU tensors and would pass such a kernel by, so that the library's tests would
pass without one launch. Each one therefore gets a router, which lives and dies with its library.
"""

import functools
import warnings
import weakref
from numbers import Number
from typing import Any

import torch

from passblame_runner.standin import mode
from passblame_runner.standin.memory import mark
from passblame_runner.standin.mode import Args, Function, Kwargs, current

_Key = torch._C.DispatchKey
_Keys = torch._C.DispatchKeySet

replaced: set[str] = set()  # the operators that have ever had a router


def _lookup(qualified: str) -> Any:
    namespace, _, name = qualified.partition("::")
    packet, _, overload = name.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")


def _user_kernel(kernel: Function) -> Function:
    """The kernel, seeing the GPU, and the temporaries among its arguments as on it."""
    kernel = mode.reentered(kernel)

    @functools.wraps(kernel)
    def run(*args: Any, **kwargs: Any) -> Any:
        if current.hosts is not None:
            mark([*args, *kwargs.values()], current.hosts)
        return kernel(*args, **kwargs)

    return run


def _on_device(qualified: str, args: Args) -> bool:
    if current.hosts is not None:
        return True
    if qualified.startswith("aten::"):
        return False  # the stand-in's own work on device tensors must not reach a user's kernel
    return mode.scan(args, {}) or any(type(a) is torch.device and mode.is_cuda(a) for a in args)


def _router(
    library: Any, qualified: str, key: Any, kernel: Function, with_keyset: bool
) -> Function:
    owner = weakref.ref(library)

    def route(keys: Any, *args: Any, **kwargs: Any) -> Any:
        # Under a dispatch mode torch calls the last kernel registered, though its library is gone.
        if getattr(owner(), "m", None) is not None and _on_device(qualified, args):
            kwargs = mode.as_asked(kwargs)
            return kernel(keys, *args, **kwargs) if with_keyset else kernel(*args, **kwargs)
        return _pass_by(_lookup(qualified), key, keys, args, kwargs)

    return route


def _pass_by(op: Any, key: Any, keys: Any, args: Args, kwargs: Kwargs) -> Any:
    """Give a call on CPU tensors to the kernel that it would reach with no router at `key`."""
    if key != _Key.BackendSelect:
        if _has(op.name(), _Key.CompositeImplicitAutograd):
            return op._op_dk(_Key.CompositeImplicitAutograd, *args, **kwargs)
        below = torch._C._dispatch_keyset_full_after(_Key.AutogradOther)
        return op.redispatch(keys & below, *args, **kwargs)
    keys = keys & torch._C._dispatch_keyset_full_after(key)
    if (device := kwargs.get("device")) is not None or not keys.has(_Key.Dense):  # a factory
        keys = keys | _Keys(_Key.Meta if device and device.type == "meta" else _Key.CPU)
    parameters = zip(op._schema.arguments, args, strict=False)
    if any(str(p.type) == "Tensor" and isinstance(value, Number) for p, value in parameters):
        # As in `x + 1`. `redispatch` takes no number for a tensor.
        backend = _Key.Meta if keys.has(_Key.Meta) else _Key.CPU
        return op._op_dk(torch._ops.resolve_key(op, backend), *args, **kwargs)
    return op.redispatch(keys, *args, **kwargs)


def _has(qualified: str, key: Any) -> bool:
    return bool(
        torch._C._dispatch_has_kernel(qualified)
        and torch._C._dispatch_has_kernel_for_dispatch_key(qualified, key)
    )


def _router_keys(qualified: str, key: str) -> list[Any]:
    if key == "AutogradCUDA":
        return [_Key.AutogradCPU]
    if key != "CUDA":
        return []
    # An operator composed of others is taken apart at the autograd key, before any backend.
    composite = _has(qualified, _Key.CompositeImplicitAutograd)
    return [_Key.BackendSelect, *([_Key.AutogradCPU] if composite else [])]


def install() -> None:
    original = torch.library.Library.impl

    @functools.wraps(original)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
        key = dispatch_key or library.dispatch_key
        if key == "Meta" or fn is torch.library.fallthrough_kernel or not callable(fn):
            return original(library, op_name, fn, dispatch_key, **options)
        name = op_name if isinstance(op_name, str) else op_name.name()
        qualified = name if "::" in name else f"{library.ns}::{name}"
        mode.python_namespaces.add(qualified.partition("::")[0])
        kernel = _user_kernel(fn)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            original(library, op_name, kernel, dispatch_key, **options)
            for at in _router_keys(qualified, key):
                replaced.add(qualified)
                router = _router(library, qualified, at, kernel, options.get("with_keyset", False))
                library.m.impl(qualified, at.name, router, True)
        return None

    torch.library.Library.impl = impl
