"""Runs the kernels that a library registers for CUDA through `torch.library`.

The dispatcher sees CPU tensors and would pass such a kernel by, so that the library's tests would
pass without one launch. Each one therefore gets a router, which lives and dies with its library.
"""

import functools
import warnings
from typing import Any

import torch

from passblame_runner.capture.standin import mode
from passblame_runner.capture.standin.memory import mark
from passblame_runner.capture.standin.mode import CPU, CUDA, Function, current

_Key = torch._C.DispatchKey
_Keys = torch._C.DispatchKeySet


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


def _on_device(qualified: str, args: Any) -> bool:
    if current.hosts is not None:
        return True
    if qualified.startswith("aten::"):
        return False  # the stand-in's own work on device tensors must not reach a user's kernel
    return mode.scan(args, []) or any(type(a) is torch.device and mode.is_cuda(a) for a in args)


def _router(qualified: str, key: Any, kernel: Function, with_keyset: bool) -> Function:
    def route(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if _on_device(qualified, args):
            if kwargs.get("device") == CPU:
                kwargs["device"] = CUDA
            return kernel(keys, *args, **kwargs) if with_keyset else kernel(*args, **kwargs)
        op = _lookup(qualified)
        if key != _Key.BackendSelect and _has(qualified, _Key.CompositeImplicitAutograd):
            return op._op_dk(_Key.CompositeImplicitAutograd, *args, **kwargs)
        keys = keys & torch._C._dispatch_keyset_full_after(
            key if key == _Key.BackendSelect else _Key.AutogradOther
        )
        if "device" in kwargs or not keys.has(_Key.Dense):  # a factory
            is_meta = getattr(kwargs.get("device"), "type", None) == "meta"
            keys = keys | _Keys(_Key.Meta if is_meta else _Key.CPU)
        return op.redispatch(keys, *args, **kwargs)

    return route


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
                router = _router(qualified, at, kernel, options.get("with_keyset", False))
                library.m.impl(qualified, at.name, router, True)
        return None

    torch.library.Library.impl = impl
