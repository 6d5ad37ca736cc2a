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

from passblame_runner.standin import autocast, refusals, rounding
from passblame_runner.standin.errors import Unsupported
from passblame_runner.standin.memory import holder_of, mark, mark_holder, no_room, tensors_in

Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Rule = Callable[[Function, Args, Kwargs], Any]

Tensor = torch.Tensor
CPU = torch.device("cpu")
CUDA = torch.device("cuda", 0)
UNSURE = torch.device("cpu")  # this very object is the device of a tensor that has neither mark

# Keyed by name, so one entry serves `torch.f`, `Tensor.f`, `functional.f` and `torch.ops.aten.f`.
# A property's getter goes by the property's name.
RULES: dict[str, Rule] = {}
TRACED = ""  # the name of the one rule for all calls on tensors that have no values
traced_types: set[type] = set()

_NO_CPU_KERNEL = re.compile(r"Could not run '([^']+)' with arguments from the 'CPU' backend")
_NO_MEMORY = re.compile(r"DefaultCPUAllocator.* allocate (\d+) bytes")
# These go where `device` says, wherever the tensors are that give them a size or a value.
_FACTORIES = frozenset(
    "empty zeros ones full eye arange linspace logspace rand randn randint randperm".split()  # noqa: SIM905
)
_MISSING_KERNEL = re.compile(r"not (implemented|supported) for '?\w+|[Uu]nsupported dtype")
_any_autocast = torch._C._is_any_autocast_enabled
_FAKE, _PYTHON = torch._C._TorchDispatchModeKey.FAKE, torch._C.DispatchKey.Python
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


def scan(values: Any, holders: dict[int, Any]) -> bool:
    """Whether any of these is a device tensor. The storages of all go to `holders`, by `id`."""
    found = False
    for value in values:
        if isinstance(value, Tensor):
            holder = holder_of(value)
            holders[id(holder)] = holder
            if holder._standin_allocation is not None:
                found = True
        elif type(value) in (tuple, list) and scan(value, holders):
            found = True
    return found


def place(
    name: str, args: Args, kwargs: Kwargs, sources: dict[int, Any]
) -> tuple[list[Any] | None, Kwargs]:
    """Decide where a call runs: its `hosts` (see `_Call`), and keywords that CPU torch accepts."""
    on_device = scan(args, sources)
    device = None
    if kwargs:
        on_device |= scan(kwargs.values(), sources)
        if (device := kwargs.get("device")) is not None:
            on_device = is_cuda(device)
            if on_device:
                kwargs = {**kwargs, "device": CPU}
    if not on_device:
        return None, kwargs
    hosts = [holder for holder in sources.values() if holder._standin_allocation is None]
    if device is None:
        if name in _FACTORIES and kwargs.get("out") is None:
            return None, kwargs
        if hosts and not refusals.settle(name, args, kwargs):
            return None, kwargs
    return hosts, kwargs


def run(
    func: Function,
    args: Args,
    kwargs: Kwargs,
    hosts: list[Any] | None,
    sources: dict[int, Any] | None = None,
) -> Any:
    """Make a call that has been placed."""
    if kwargs and kwargs.get("pin_memory"):
        if hosts is not None:
            raise RuntimeError("Only dense CPU tensors can be pinned")
        result = run(func, args, {**kwargs, "pin_memory": False}, hosts)
        holder_of(result)._standin_pinned = True
        return result
    if sources is None:
        sources = {}
        scan((*args, *kwargs.values()), sources)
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
    _hand_on(name_of(func), args, kwargs, result, sources, hosts is not None)
    return result


def _hand_on(
    name: str, args: Args, kwargs: Kwargs, result: Any, sources: dict[int, Any], on_device: bool
) -> None:
    """Give what a call has made or written its place, and the rounding of its values."""
    writes = _writes(name)
    if writes and args:
        result = (args[0], result)
    for tensor in (result,) if isinstance(result, Tensor) else tensors_in(result):
        holder = holder_of(tensor)
        if id(holder) in sources:
            if not (writes or "out" in kwargs):
                continue  # a view
        elif not on_device:
            holder._standin_host = kwargs.get("device") is not UNSURE and all(
                s._standin_host or s._standin_allocation for s in sources.values()
            )
        elif type(tensor) is Tensor:
            mark_holder(holder)
        else:
            mark(tensor, [s for s in sources.values() if s._standin_allocation is None])
        rounding.hand_on(name, on_device, sources.values(), holder)


@functools.cache
def _writes(name: str) -> bool:
    return bool(refusals.IN_PLACE.fullmatch(name))


def call(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """The rule of most functions."""
    sources: dict[int, Any] = {}
    hosts, kwargs = place(name_of(func), args, kwargs, sources)
    return run(func, args, kwargs, hosts, sources)


def raise_if_cpu_lacks(error: RuntimeError) -> None:
    """Say so if work on the device has failed for want of the GPU's memory or kernels."""
    if size := _NO_MEMORY.search(str(error)):
        raise no_room(int(size[1])) from None
    if kernel := _NO_CPU_KERNEL.search(str(error)):
        if kernel[1].startswith("aten::"):
            raise Unsupported(f"torch has no CPU kernel for {kernel[1]}") from error
        # A CUDA kernel in Python has a router beside it, which passes only CPU tensors by.
        has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, kernel[1])
        if has("CUDA") and not has("BackendSelect"):
            raise Unsupported(f"it calls the compiled CUDA kernel of {kernel[1]}") from error


def _recover(error: RuntimeError, func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Deal with an error that a GPU would not have raised."""
    raise_if_cpu_lacks(error)
    name = name_of(func)
    if not _MISSING_KERNEL.search(str(error)):
        raise error
    if "Float8" in str(error) and name.rstrip("_") in _NOT_FOR_FP8.split():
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
    if kwargs.get("out") is not None:
        return kwargs["out"].resize_(result.shape).copy_(result)
    if _writes(name) and args:
        args[0].copy_(wide_args[0])
        return None if result is None else args[0]
    return _narrow(result, narrow[0])


_NOT_FOR_FP8 = "add sub div sum mean exp amax"  # on CUDA either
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
    hosts, _ = place("", args, kwargs, {})
    outer, current.hosts = current.hosts, hosts
    try:
        with autocast.only_for(device=hosts is not None):
            result = func(*args, **kwargs)
    except NotImplementedError as error:
        if hosts is not None:
            raise_if_cpu_lacks(error)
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
        return rule_for(func, args)(func, args, kwargs or {})


def rule_for(func: Function, args: Args) -> Rule:
    faking = torch._C._get_dispatch_mode(_FAKE) is not None
    faking = faking and not torch._C._dispatch_tls_is_dispatch_key_excluded(_PYTHON)
    if faking or not traced_types.isdisjoint(map(type, args)):
        return RULES[TRACED]
    return _rule_cache.get(func, handle)


MODE = _Mode()


def is_active() -> bool:
    depth = torch._C._len_torch_function_stack()
    return any(torch._C._get_function_stack_at(index) is MODE for index in range(depth))


def reentered(function: Function) -> Function:
    """Wrap a callback so that it sees the GPU, though it is called from below the mode."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_active():
            return function(*args, **kwargs)
        with MODE:
            return function(*args, **kwargs)

    return wrapper


def as_asked(kwargs: Kwargs) -> Kwargs:
    """A dispatched call's keywords for the user's code, with the GPU back in the CPU's place."""
    asked = current.hosts is not None and kwargs.get("device") == CPU
    return {**kwargs, "device": CUDA} if asked else kwargs


def install() -> None:
    torch._C._push_on_torch_function_stack(MODE)
