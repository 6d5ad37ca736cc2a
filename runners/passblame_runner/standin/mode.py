"""The function mode that every torch call passes through.

A call is on the device if it asks for the device or has a device tensor among its arguments. It
then runs on the CPU and its results are marked. Functions that need more have an entry in `RULES`.

Torch takes a mode off its stack while the mode handles a call, so code below sees plain CPU
tensors. Where torch calls back into the user's code, `reentered` puts the mode back.
"""

import functools
import re
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from passblame_runner.standin import autocast
from passblame_runner.standin.errors import Unsupported
from passblame_runner.standin.memory import holder_of, mark, tensors_in

Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Rule = Callable[[Function, Args, Kwargs], Any]

Tensor = torch.Tensor
CPU = torch.device("cpu")
CUDA = torch.device("cuda", 0)

# Keyed by name, so one entry serves `torch.f`, `Tensor.f`, `functional.f` and `torch.ops.aten.f`.
# A property's getter goes by the property's name.
RULES: dict[str, Rule] = {}

_NO_CPU_KERNEL = "with arguments from the 'CPU' backend"
_MISSING_KERNEL = re.compile(r"not (implemented|supported) for '?\w+|[Uu]nsupported dtype")
_any_autocast = torch._C._is_any_autocast_enabled
_rule_cache: dict[Any, Rule] = {}


class _Call(threading.local):
    """What kernels in the dispatcher know of the call above them, whose temporaries are unmarked.

    `hosts` is None unless that call is on the device, and then has its CPU arguments' storages.
    """

    hosts: list[Any] | None = None


current = _Call()


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def is_cuda(device: Any) -> bool:
    """Whether a `device` argument names the GPU."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != "cuda":
            return False
        device = device.index or 0
    if not isinstance(device, int) or isinstance(device, bool):
        return False
    if device > 0:
        raise Unsupported(f"it uses cuda:{device}, and the stand-in is one GPU")
    return True


def scan(values: Any, hosts: list[Any]) -> bool:
    """Whether any of these is a device tensor. The storages of the others go to `hosts`."""
    found = False
    for value in values:
        if isinstance(value, Tensor):
            holder = holder_of(value)
            if holder._standin_allocation is None:
                hosts.append(holder)
            else:
                found = True
        elif type(value) in (tuple, list) and scan(value, hosts):
            found = True
    return found


def place(args: Args, kwargs: Kwargs) -> tuple[list[Any] | None, Kwargs]:
    """Decide where a call runs: its `hosts` (see `_Call`), and keywords that CPU torch accepts."""
    hosts: list[Any] = []
    on_device = scan(args, hosts)
    if kwargs:
        on_device |= scan(kwargs.values(), hosts)
        if (device := kwargs.get("device")) is not None:
            on_device = is_cuda(device)
            if on_device:
                kwargs = {**kwargs, "device": CPU}
    return (hosts if on_device else None), kwargs


def run(func: Function, args: Args, kwargs: Kwargs, hosts: list[Any] | None) -> Any:
    """Make a call that has been placed."""
    if kwargs and kwargs.get("pin_memory"):
        result = run(func, args, {**kwargs, "pin_memory": False}, hosts)
        holder_of(result)._standin_pinned = True
        return result
    outer, current.hosts = current.hosts, hosts
    try:
        if _any_autocast():
            with autocast.only_for(device=hosts is not None):
                result = func(*args, **kwargs)
        else:
            result = func(*args, **kwargs)
    except RuntimeError as error:
        if hosts is None:
            raise
        result = _recover(error, func, args, kwargs)
    finally:
        current.hosts = outer
    return result if hosts is None else mark(result, hosts)


def call(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """The rule of most functions."""
    hosts, kwargs = place(args, kwargs)
    return run(func, args, kwargs, hosts)


def _recover(error: RuntimeError, func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Deal with an error that a GPU would not have raised."""
    message = str(error)
    if _NO_CPU_KERNEL in message:
        raise Unsupported(f"torch has no CPU kernel for {name_of(func)}") from error
    if not _MISSING_KERNEL.search(message):
        raise error
    narrow = [t.dtype for t in tensors_in([*args, *kwargs.values()]) if t.dtype in _WIDER]
    if asked := kwargs.get("dtype") in _WIDER:
        narrow.insert(0, kwargs["dtype"])
    if not narrow:
        raise error
    wide_args, wide_kwargs = _widen(args), {key: _widen(value) for key, value in kwargs.items()}
    if asked:
        wide_kwargs["dtype"] = _WIDER[narrow[0]]
    result = func(*wide_args, **wide_kwargs)
    name = name_of(func)
    if kwargs.get("out") is not None:
        return kwargs["out"].resize_(result.shape).copy_(result)
    if _IN_PLACE.fullmatch(name) and args:
        args[0].copy_(wide_args[0])
        return None if result is None else args[0]
    return _narrow(result, narrow[0])


_IN_PLACE = re.compile(r".*[^_]_|__setitem__|__i(?!nt|nvert|ndex|ter)\w+__")
_WIDER = {
    getattr(torch, name): wider
    for wider, names in {
        torch.float32: "float16 bfloat16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz",
        torch.complex64: "complex32",
        torch.int64: "uint16 uint32",
    }.items()
    for name in names.split()
}


def _widen(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.to(_WIDER.get(value.dtype, value.dtype))
    return type(value)(map(_widen, value)) if type(value) in (tuple, list) else value


def _narrow(value: Any, dtype: Any) -> Any:
    if isinstance(value, Tensor):
        return value.to(dtype) if value.dtype == _WIDER[dtype] else value
    if isinstance(value, (tuple, list)):
        return type(value)([_narrow(item, dtype) for item in value])
    return value


def name_of(func: Function) -> str:
    name = getattr(func, "__name__", "")
    if name == "__get__":
        descriptor = func.__self__  # type: ignore[attr-defined]
        name = getattr(descriptor, "fget", descriptor).__name__
    return name.partition(".")[0]  # an overload is `name.overload`


def _is_foreign(func: Function) -> bool:
    """Whether this is an operator that some library, not torch, has defined."""
    qualified = getattr(getattr(func, "overloadpacket", func), "_qualified_op_name", "aten::")
    return not qualified.startswith(("aten::", "prims::"))


def _call_foreign(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Its kernel is the user's code, which understands `cuda` and places its own results."""
    hosts, _ = place(args, kwargs)
    outer, current.hosts = current.hosts, hosts
    try:
        with autocast.only_for(device=hosts is not None):
            result = func(*args, **kwargs)
    except NotImplementedError as error:
        if hosts is not None and _NO_CPU_KERNEL in str(error):
            raise Unsupported(f"it calls the compiled CUDA kernel of {func}") from error
        raise
    finally:
        current.hosts = outer
    namespace = getattr(func, "overloadpacket", func)._qualified_op_name.partition("::")[0]  # type: ignore[union-attr]
    return result if hosts is None or namespace in python_namespaces else mark(result, hosts)


python_namespaces: set[str] = set()  # those with kernels written in Python


def handle(func: Function, args: Args, kwargs: Kwargs) -> Any:
    found = _rule_cache.get(func)
    if found is None:
        found = _call_foreign if _is_foreign(func) else RULES.get(name_of(func), call)
        _rule_cache[func] = found
    return found(func, args, kwargs)


def is_users(method: Any) -> bool:
    """Whether a tensor subclass has this method from somewhere other than torch."""
    function = getattr(method, "__func__", None)
    return function is not None and function.__module__.partition(".")[0] != "torch"


def _overrides_functions(kind: Any) -> bool:
    return is_users(kind.__torch_function__) and torch._C._is_torch_function_enabled()


class _Mode(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, func: Function, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        for kind in types:
            if kind is not Tensor and _overrides_functions(kind):
                return NotImplemented  # it goes first, and what it calls comes back here
        return _rule_cache.get(func, handle)(func, args, kwargs or {})


_mode = _Mode()


def _is_active() -> bool:
    depth = torch._C._len_torch_function_stack()
    return any(torch._C._get_function_stack_at(index) is _mode for index in range(depth))


def reentered(function: Function) -> Function:
    """Wrap a callback so that it sees the GPU, though it is called from below the mode."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if _is_active():
            return function(*args, **kwargs)
        with _mode:
            return function(*args, **kwargs)

    return wrapper


def as_asked(kwargs: Kwargs) -> Kwargs:
    """A dispatched call's keywords for the user's code, with the GPU back in the CPU's place."""
    asked = current.hosts is not None and kwargs.get("device") == CPU
    return {**kwargs, "device": CUDA} if asked else kwargs


def install() -> None:
    torch._C._push_on_torch_function_stack(_mode)
