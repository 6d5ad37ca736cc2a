"""Tensors with no values, on which torch's compilers, `torch.export` and Helion trace.

The fake of a device tensor says `cuda` to Python, where those compilers make their choices. Torch's
C++ would want a driver for that, as its autograd does for streams. So it hears `BELOW`, a CPU
with a number that no real tensor has, and what comes back from it is translated again.
"""

import dataclasses
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from passblame_runner.compilers.torch_names import Name
from passblame_runner.standin import autocast, mode
from passblame_runner.standin.memory import is_device, mark, tensors_in
from passblame_runner.standin.mode import CUDA, Args, Function, Kwargs, is_cuda, name_of

Tensor = torch.Tensor
BELOW = torch.device("cpu", 127)

_WHERE = {"device": CUDA, "is_cuda": True, "is_cpu": False, "get_device": 0}
_FROM_DATA = ("tensor", "as_tensor", "asarray", "new_tensor")
_DEVICE_OF = torch.ops.prim.device.default
_device_below = torch._C.TensorBase.device.__get__


def _above(value: Any) -> Any:
    return CUDA if type(value) is torch.device and value == BELOW else value


def _below(device: Any) -> Any:
    return BELOW if is_cuda(device) else device


def is_fake_device(value: Any) -> bool:
    """Also for what wraps one, as `vmap` and functionalisation do."""
    with torch._C.DisableTorchFunction():
        return isinstance(value, Tensor) and _device_below(value) == BELOW


@mode.rule(mode.TRACED)
def _traced(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """No other rule applies: what is traced must be the program as it was written."""
    name = name_of(func)
    if name in _WHERE:
        return _WHERE[name] if args and is_fake_device(args[0]) else mode.handle(func, args, kwargs)
    if name == "_parse_to":
        first, *rest = mode.handle(func, args, kwargs)
        return _above(first), *rest
    if name == "cuda":
        func, args, kwargs = Tensor.to, (args[0], BELOW), {}
    elif name == "to" and len(args) > 1:
        args = (args[0], _below(args[1]), *args[2:])
    if kwargs.get("device") is not None:
        kwargs = {**kwargs, "device": _below(kwargs["device"])}
    if name in _FROM_DATA and args:
        return _from_data(func, args, kwargs)
    tensors = torch._C._is_any_autocast_enabled() and list(tensors_in([*args, *kwargs.values()]))
    if not tensors:
        return func(*args, **kwargs)
    with autocast.only_for(device=any(is_fake_device(t) or is_device(t) for t in tensors)):
        return func(*args, **kwargs)


def _from_data(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Torch makes a real tensor of numbers, which the trace then holds as a constant."""
    like, data = (args[0], args[-1]) if name_of(func) == "new_tensor" else (None, args[0])
    device = kwargs.get("device") or (BELOW if is_fake_device(like) else None)
    if device != BELOW or isinstance(data, Tensor):
        return func(*args, **kwargs)
    dtype = kwargs.get("dtype") or getattr(like, "dtype", None)
    if any(isinstance(each, Tensor | torch.SymInt | torch.SymFloat) for each in tree_leaves(data)):
        made = torch.tensor(data, dtype=dtype).to(BELOW)
    else:
        with torch._C._DisableTorchDispatch():
            real = mark(torch.tensor(data, dtype=dtype, device="cpu"))
        made = torch.ops.aten.lift_fresh.default(real)
    return made.requires_grad_() if kwargs.get("requires_grad") else made


def _dispatch(
    original: Function, owner: Any, func: Any, types: Any, args: Args = (), kwargs: Any = None
) -> Any:
    """Where calls come up from C++."""
    if func is _DEVICE_OF:
        device = original(owner, func, types, args, {})
        return BELOW if device == CUDA else device
    if kwargs and kwargs.get("device") == BELOW:
        kwargs = {**kwargs, "device": CUDA}
    # A constant that is moved to the device is moved by a real call too.
    if name_of(func) in ("_to_copy", "device_put"):
        original = mode.reentered(original)
    return original(owner, func, types, args, kwargs or {})


def _dispatch_fakes(
    original: Function, owner: Any, func: Any, types: Any, args: Args = (), kwargs: Any = None
) -> Any:
    """Small constants are folded by real calls, whose results must keep their place."""
    constants = (getattr(each, "constant", each) for each in tensors_in(args))
    if func is not _DEVICE_OF and any(each is not None for each in constants):
        original = mode.reentered(original)
    return _dispatch(original, owner, func, types, args, kwargs)


def _decompose(original: Function, *args: Any, **kwargs: Any) -> Any:
    """It asks for one kernel. A mode would be told only the operator, and dispatch it all again."""
    if torch.overrides._get_current_function_mode() is not mode.MODE:
        return original(*args, **kwargs)
    with torch.overrides._pop_mode_temporarily():
        return original(*args, **kwargs)


def _describe(original: Function, describer: Any, tensor: Any, **options: Any) -> Any:
    with torch._C.DisableTorchFunction():
        on_device = is_device(tensor) and not tensor.is_meta
        if on_device and tensor.is_leaf:
            mark(tensor.grad)
        description = original(describer, tensor, **options)
    return dataclasses.replace(
        description, device=CUDA if on_device else _above(description.device)
    )


def _new_fake(original: Function, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return original(*map(_above, args), **{key: _above(kwargs[key]) for key in kwargs})


def _new_functional(original: Function, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():  # it hands its inner tensor's device back to C++
        return original(*args, **kwargs)


def _say_where(kind: Any) -> None:
    """Much of torch asks from below the mode."""
    mode.traced_types.add(kind)
    if "device" not in vars(kind):
        kind.device = property(_device_of)
    kind.is_cuda = property(lambda tensor: tensor.device.type == "cuda")
    kind.is_cpu = property(lambda tensor: tensor.device.type == "cpu")
    kind.get_device = lambda tensor: 0 if tensor.is_cuda else -1


def _device_of(tensor: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return _above(_device_below(tensor))


def install() -> None:
    Name.FAKE.use(_say_where)
    Name.FUNCTIONAL.use(_say_where)
    Name.FAKE_NEW.wrap(_new_fake)
    Name.FUNCTIONAL_NEW.wrap(_new_functional)
    Name.FAKE_OPENS_GPU.wrap(lambda original, device: None)
    Name.FAKE_MODE_DISPATCH.wrap(_dispatch_fakes)
    for name in (Name.FAKE_DISPATCH, Name.FUNCTIONAL_DISPATCH, Name.PROXY_DISPATCH):
        name.wrap(_dispatch)
    Name.DECOMPOSE.wrap(_decompose)
    Name.DESCRIBE.wrap(_describe)
    Name.NODE_ARGUMENT.wrap(lambda original, tracer, value: original(tracer, _above(value)))
    # Such an operator runs the user's functions.
    Name.HIGHER_ORDER.wrap(lambda original, /, *args, **kw: mode.reentered(original)(*args, **kw))
