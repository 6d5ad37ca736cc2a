"""Rules for the functions that ask where a tensor is, allocate one or move one."""

import math
from typing import Any

import torch

from passblame_runner.standin import autograd, memory, refusals
from passblame_runner.standin.memory import holder_of, is_device, is_host, mark
from passblame_runner.standin.mode import (
    CPU,
    CUDA,
    RULES,
    UNSURE,
    Args,
    Function,
    Kwargs,
    Rule,
    call,
    is_cuda,
    name_of,
    place,
    reentered,
    rule,
    run,
)

Tensor = torch.Tensor


@rule(
    *("shape", "dtype", "ndim", "layout", "requires_grad", "grad_fn", "is_leaf", "is_sparse"),
    *("size", "stride", "dim", "numel", "element_size", "is_contiguous", "storage_offset"),
    *("is_floating_point", "is_complex", "__len__", "tolist", "_set_grad_enabled"),
    *("_enter_autocast", "_exit_autocast"),
)
def _same_anywhere(func: Function, args: Args, kwargs: Kwargs) -> Any:
    return func(*args, **kwargs)


def _answer(on_device: Any) -> Rule:
    return lambda func, args, kwargs: on_device if is_device(args[0]) else func(*args, **kwargs)


RULES.update(is_cuda=_answer(True), is_cpu=_answer(False), get_device=_answer(0))


@rule("device")
def _device(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Both `Tensor.device` and `torch.device(...)`, to which a bare index means the GPU."""
    if args and isinstance(args[0], Tensor):
        holder = holder_of(args[0])
        if holder._standin_allocation is not None:
            return CUDA
        device = func(*args)
        return UNSURE if device == CPU and not holder._standin_host else device
    if args and isinstance(args[0], int):
        return func("cuda", args[0])
    return func(*args, **kwargs)


@rule("_parse_to")
def _parse_to(func: Function, args: Args, kwargs: Kwargs) -> Any:
    if args and type(args[0]) is int:
        args = (torch.device("cuda", args[0]), *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs = {**kwargs, "device": torch.device("cuda", kwargs["device"])}
    parsed = func(*args, **kwargs)
    return (CUDA, *parsed[1:]) if args and is_device(args[0]) else parsed


@rule("data_ptr", "const_data_ptr", "untyped_storage", "storage")
def _address(func: Function, args: Args, kwargs: Kwargs) -> Any:
    memory.expose(args[0])
    return func(*args, **kwargs)


def _requested_bytes(func: Function, args: Args, kwargs: Kwargs) -> int:
    name = name_of(func)
    like = args[0] if args and isinstance(args[0], Tensor) else None
    if like is not None:
        args = (like.shape,) if name.endswith("_like") else args[1:]
    shape = kwargs.get("size") or next((a for a in args if isinstance(a, (tuple, list))), args)
    default = torch.get_default_dtype() if like is None else like.dtype
    if not all(isinstance(extent, int) for extent in shape):
        return 0
    return int(math.prod(shape) * getattr(kwargs.get("dtype") or default, "itemsize", 0))


@rule("zeros", "ones", "full", "new_zeros", "new_ones", "new_full")
@rule("zeros_like", "ones_like", "full_like")
def allocate(func: Function, args: Args, kwargs: Kwargs) -> Any:
    sources: dict[int, Any] = {}
    hosts, kwargs = place(name_of(func), args, kwargs, sources)
    if hosts is not None:
        memory.check_room(_requested_bytes(func, args, kwargs))
    return run(func, args, kwargs, hosts, sources)


@rule("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
def _allocate_fresh(func: Function, args: Args, kwargs: Kwargs) -> Any:
    result = allocate(func, args, kwargs)
    if kwargs.get("out") is None:
        memory.mark_fresh(result)
    return result


def _arrive(source: Any, converted: Any, on_device: bool) -> Any:
    """Finish a move between the two memories, of which `converted` has done all but the copy."""
    shared = holder_of(converted) is holder_of(source)
    if shared or (converted.requires_grad and torch.is_grad_enabled()):
        return autograd.transfer(converted, on_device)
    return mark(converted) if on_device else converted


@rule("float")
def _convert(func: Function, args: Args, kwargs: Kwargs) -> Any:
    result = call(func, args, kwargs)
    if result.dtype is torch.float32 and args[0].dtype in (torch.float16, torch.bfloat16):
        holder_of(result)._standin_widened_from = args[0].dtype
    return result


@rule("to", "_to_copy")
def _to(func: Function, args: Args, kwargs: Kwargs) -> Any:
    source = args[0]
    target = args[1] if len(args) > 1 else kwargs.get("tensor", kwargs.get("other"))
    if isinstance(target, Tensor):
        on_device = is_device(target)
    elif isinstance(target, (str, int, torch.device)):
        if on_device := is_cuda(target):
            args = (source, CPU, *args[2:])
    elif kwargs.get("device") is not None:
        if on_device := is_cuda(kwargs["device"]):
            kwargs = {**kwargs, "device": CPU}
    else:
        return _convert(func, args, kwargs)
    if on_device == is_device(source):
        result = run(func, args, kwargs, [] if on_device else None)
    else:
        result = _arrive(source, run(func, args, kwargs, None), on_device)
    unplaced = isinstance(target, Tensor) and not (on_device or is_host(target))
    if unplaced or target is UNSURE or kwargs.get("device") is UNSURE:
        holder_of(result)._standin_host = False  # a GPU might have had it on the device
    return result


RULES["type_as"] = _to


@rule("device_put")
def _device_put(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Inductor folds constants by running such primitives."""
    return _to(Tensor.to, (args[0], args[1] if len(args) > 1 else kwargs["device"]), {})


@rule("cuda")
def _cuda(func: Function, args: Args, kwargs: Kwargs) -> Any:
    device = args[1] if len(args) > 1 else kwargs.get("device")
    layout = kwargs.get("memory_format", torch.preserve_format)
    return _to(Tensor.to, (args[0], CUDA if device is None else device), {"memory_format": layout})


@rule("cpu")
def _cpu(func: Function, args: Args, kwargs: Kwargs) -> Any:
    return _to(Tensor.to, (args[0], CPU), kwargs)


@rule("as_tensor", "asarray")
def _as_tensor(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """These share memory with their input when they can, and between two devices they cannot."""
    source = args[0] if args else kwargs.get("data", kwargs.get("obj"))
    device = kwargs.get("device")
    if device is None and not isinstance(source, Tensor):
        return run(func, args, kwargs, None)  # also a list of device scalars
    if device is None or is_cuda(device) == is_device(source):
        return call(func, args, kwargs)
    on_device = is_cuda(device)
    converted = run(func, args, {**kwargs, "device": CPU} if on_device else kwargs, None)
    return autograd.transfer(converted, on_device)


@rule("tensor")
def _tensor(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """A list of device scalars makes a CPU tensor."""
    if kwargs.get("device") is None and args and not isinstance(args[0], Tensor):
        return run(func, args, kwargs, None)
    return call(func, args, kwargs)


@rule("type")
def _type(func: Function, args: Args, kwargs: Kwargs) -> Any:
    source = args[0]
    wanted = args[1] if len(args) > 1 else kwargs.get("dtype")
    if wanted is None:
        return refusals.type_name(source)
    if isinstance(wanted, torch.dtype):
        return call(func, args, kwargs)
    name = wanted if isinstance(wanted, str) else f"{wanted.__module__}.{wanted.__name__}"
    on_device = ".cuda." in name
    converted = run(func, (source, name.replace(".cuda.", ".")), {}, None)
    if on_device != is_device(source):
        return _arrive(source, converted, on_device)
    return mark(converted) if on_device else converted


@rule("numpy", "__array__")
def _numpy(func: Function, args: Args, kwargs: Kwargs) -> Any:
    if not is_device(args[0]):
        return func(*args, **kwargs)
    if kwargs.get("force"):
        return func(*args, **kwargs).copy()
    raise TypeError(
        "can't convert cuda:0 device type tensor to numpy. "
        "Use Tensor.cpu() to copy the tensor to host memory first."
    )


@rule("apply_")
def _apply(func: Function, args: Args, kwargs: Kwargs) -> Any:
    if is_device(args[0]):
        raise TypeError("apply_ is only implemented on CPU tensors")
    return func(*args, **kwargs)


@rule("tensor_split")
def _tensor_split(func: Function, args: Args, kwargs: Kwargs) -> Any:
    if len(args) > 1 and is_device(args[1]):
        raise RuntimeError(
            "tensor_split expected tensor_indices_or_sections to be on cpu, but it's on cuda:0"
        )
    return call(func, args, kwargs)


@rule("_pack_padded_sequence", "_pad_packed_sequence")
def _pack(func: Function, args: Args, kwargs: Kwargs) -> Any:
    """Lengths and batch sizes stay on the CPU."""
    if is_device(args[1]):
        raise RuntimeError(
            "'lengths' argument should be a 1D CPU int64 tensor, but got 1D cuda:0 Long tensor"
        )
    data, lengths = run(func, args, kwargs, None)
    return (mark(data) if is_device(args[0]) else data), lengths


@rule("__repr__")
def _repr(func: Function, args: Args, kwargs: Kwargs) -> Any:
    return reentered(torch._tensor_str._str)(*args, **kwargs)


@rule("__format__")
def _format(func: Function, args: Args, kwargs: Kwargs) -> Any:
    tensor, spec = args
    return func(*args) if spec or not tensor.dim() else reentered(str)(tensor)


@rule("pin_memory")
def _pin_memory(func: Function, args: Args, kwargs: Kwargs) -> Any:
    if is_device(args[0]):
        raise RuntimeError(
            f"cannot pin '{refusals.type_name(args[0])}' only dense CPU tensors can be pinned"
        )
    if holder_of(args[0])._standin_pinned:
        return args[0]
    pinned = run(Tensor.clone, args[:1], {}, None)
    for tensor in (pinned, *memory.wrapped_by(pinned)):
        holder_of(tensor)._standin_pinned = True
    return pinned


RULES["is_pinned"] = lambda func, args, kwargs: holder_of(args[0])._standin_pinned
RULES["record_stream"] = lambda func, args, kwargs: None
