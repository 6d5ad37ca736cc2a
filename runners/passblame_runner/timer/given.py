"""Reads what a function was given, and what it returned, off its frame."""

import enum
import inspect
import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import FrameType, SimpleNamespace
from typing import Any

from passblame_runner.timer.roles import TOOLS

MAX_ITEMS, MAX_DEPTH = 64, 3


@dataclass(frozen=True)
class Tensor:
    text: str  # such as `float32[4, 100]`
    size: int  # in bytes
    address: int
    strided: bool = False
    wants_gradient: bool = False


def arguments_of(frame: FrameType) -> dict[str, Any]:
    code, values = frame.f_code, frame.f_locals
    starred = (code.co_flags & flag for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS))
    count = code.co_argcount + code.co_kwonlyargcount + sum(map(bool, starred))
    return {name: values[name] for name in code.co_varnames[:count] if name in values}


def tensors_in(values: Iterable[Any]) -> tuple[Tensor, ...]:
    """The largest first."""
    return tuple(sorted(_tensors(values, MAX_DEPTH), key=lambda each: (-each.size, each.text)))


def _tensors(values: Iterable[Any], depth: int) -> Iterator[Tensor]:
    for value in itertools.islice(values, MAX_ITEMS):
        kind = type(value)
        if hasattr(kind, "shape") and hasattr(kind, "dtype"):
            yield from _described(value)
        elif depth and issubclass(kind, list | tuple):
            yield from _tensors(value, depth - 1)
        elif depth and issubclass(kind, dict):
            yield from _tensors(value.values(), depth - 1)
        elif depth and _is_a_users(kind):
            yield from _tensors(_fields(value).values(), depth - 1)


def _is_a_users(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] not in TOOLS or kind is SimpleNamespace


def _fields(owner: Any) -> dict[str, Any]:
    return vars(owner) if type(owner).__dictoffset__ else {}


def _described(tensor: Any) -> Iterator[Tensor]:
    try:
        shape = [int(size) for size in tensor.shape]
        size = math.prod(shape) * int(getattr(tensor, "itemsize", 4))
        address = tensor.data_ptr() if hasattr(tensor, "data_ptr") else id(tensor)
        strided = hasattr(tensor, "is_contiguous") and not tensor.is_contiguous()
        text = f"{str(tensor.dtype).rpartition('.')[2]}{shape}"
        yield Tensor(text, size, int(address), strided, getattr(tensor, "requires_grad", False))
    except Exception:  # a nested tensor has no shape, and a sparse one no address
        return


def holds_tensors(owner: Any) -> bool:
    """Whether a method's object is a layer or an optimiser."""
    torch = sys.modules["torch"]
    return issubclass(type(owner), torch.nn.Module | torch.optim.Optimizer)


def state_of(owner: Any) -> tuple[tuple[Tensor, ...], tuple[str, ...]]:
    """The tensors and the settings of a method's object."""
    fields = _fields(owner)
    if issubclass(type(owner), sys.modules["torch"].nn.Module):
        tensors = tensors_in(owner.parameters())
    else:
        tensors = tensors_in(fields.get("param_groups") or fields.values())
    own = {f"self.{k}": v for k, v in fields.items() if k != "training" and k[:1] != "_"}
    return tensors, (*_scalars(own), *(f"self={each.text}" for each in tensors[:1]))


def scalars_of(frame: FrameType, arguments: Mapping[str, Any]) -> tuple[str, ...]:
    """Those that the caller chose. A default is the function's own, and may be what changed."""
    if (defaults := _defaults(frame, arguments.get("self"))) is None:
        return ()
    return _scalars(
        {k: v for k, v in arguments.items() if k not in defaults or defaults[k] is not v}
    )


def _scalars(values: Mapping[str, Any]) -> tuple[str, ...]:
    plain = int | float | enum.Enum | sys.modules["torch"].dtype
    return tuple(
        f"{name}={value.__name__ if inspect.isfunction(value) else value}"[:80]
        for name, value in itertools.islice(values.items(), MAX_ITEMS)
        if issubclass(type(value), plain)
        or inspect.isfunction(value)
        or (type(value) is str and value.isidentifier())  # not a temporary file's name
    )


def _defaults(frame: FrameType, owner: Any) -> dict[str, Any] | None:
    """None if the function cannot be found from its frame."""
    code = frame.f_code
    holder = frame.f_globals.get(getattr(code, "co_qualname", "").partition(".")[0])
    for found in (
        frame.f_globals.get(code.co_name),
        *(getattr(each, code.co_name, None) for each in (type(owner), holder)),
    ):
        function = inspect.unwrap(found) if inspect.isfunction(found) else None
        if function and function.__code__ is code:
            names = reversed(code.co_varnames[: code.co_argcount])
            positional = zip(names, reversed(function.__defaults__ or ()), strict=False)
            return dict(positional) | (function.__kwdefaults__ or {})
    return None
