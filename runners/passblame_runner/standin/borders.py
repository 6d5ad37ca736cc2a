"""The places where torch would run the user's code without the mode."""

import functools
import threading
from typing import Any

import torch
from torch.utils._device import DeviceContext, _device_constructors

from passblame_runner.standin import mode
from passblame_runner.standin.memory import holder_of, mark_holder
from passblame_runner.standin.mode import CPU, Args, Function, Kwargs, is_cuda, reentered


def _patch_threads() -> None:
    """The stack of modes belongs to a thread."""
    thread: Any = threading.Thread
    bootstrap = thread._bootstrap_inner

    def start(self: threading.Thread) -> None:
        mode.install()
        try:
            bootstrap(self)
        finally:
            while torch._C._len_torch_function_stack():
                torch._C._pop_torch_function_stack()

    thread._bootstrap_inner = start


def _patch_default_device() -> None:
    """Torch keeps the default device's mode below all others, so it must call on ours itself."""

    def supply(
        context: Any, func: Function, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _device_constructors() and kwargs.get("device") is None:
            kwargs = {**kwargs, "device": context.device}
            if not torch.compiler.is_dynamo_compiling():
                return mode.rule_for(func, args)(func, args, kwargs)
        return func(*args, **kwargs)

    DeviceContext.__torch_function__ = supply


def _patch_subclasses() -> None:
    def init_subclass(cls: Any, /, **kwargs: Any) -> None:
        super(torch.Tensor, cls).__init_subclass__(**kwargs)
        _reenter_dispatch(cls)

    make = torch.Tensor._make_wrapper_subclass

    def make_wrapper(cls: Any, *args: Any, **kwargs: Any) -> Any:
        _reenter_dispatch(cls)  # some libraries set them after the class is made
        if not is_cuda(kwargs.get("device")):
            return make(cls, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            wrapper = make(cls, *args, **{**kwargs, "device": CPU})
        mark_holder(holder_of(wrapper))
        return wrapper

    torch.Tensor.__init_subclass__ = classmethod(init_subclass)
    torch.Tensor._make_wrapper_subclass = staticmethod(make_wrapper)


def _reenter_dispatch(cls: Any) -> None:
    method = cls.__torch_dispatch__
    if not mode.is_users(method) or hasattr(method, "_standin_reentered"):
        return
    original = reentered(method.__func__)

    @functools.wraps(original)
    def dispatch(kind: Any, /, func: Any, types: Any, args: Args = (), kwargs: Any = None) -> Any:
        return original(kind, func, types, args, mode.as_asked(kwargs or {}))

    vars(dispatch)["_standin_reentered"] = True
    cls.__torch_dispatch__ = classmethod(dispatch)


def _patch_saved_tensor_hooks() -> None:
    hooks = torch.autograd.graph.saved_tensors_hooks
    original = hooks.__init__

    @functools.wraps(original)
    def init(self: Any, pack_hook: Function, unpack_hook: Function) -> None:
        original(self, reentered(pack_hook), reentered(unpack_hook))

    hooks.__init__ = init


def install() -> None:
    _patch_threads()
    _patch_default_device()
    _patch_subclasses()
    _patch_saved_tensor_hooks()
