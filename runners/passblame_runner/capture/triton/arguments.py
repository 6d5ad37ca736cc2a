"""Turns a launch's Python arguments into the executor's."""

import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from passblame_runner.capture.triton.devices import Memory
from passblame_runner.compilers.triton import files
from passblame_runner.semantics.model import Argument, Call, Descriptor, NotJudged, Storage, Tensor

# Triton's name for an element type: MLIR's name and the size in bytes.
DTYPES = {
    "i1": ("i1", 1),
    "u1": ("i1", 1),
    **{f"i{bits}": (f"i{bits}", bits // 8) for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (f"ui{bits}", bits // 8) for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": (f"f{bits}", bits // 8) for bits in (16, 32, 64)},
    "bf16": ("bf16", 2),
    "fp8e4nv": ("f8E4M3FN", 1),
    "fp8e4b8": ("f8E4M3FNUZ", 1),
    "fp8e5": ("f8E5M2", 1),
    "fp8e5b16": ("f8E5M2FNUZ", 1),
    "fp8e4b15": ("i8", 1),
}
NOTHING = Storage(0, np.zeros(0, np.uint8))


def make_call(
    source: Any, grid: tuple[int, int, int], values: Sequence[Any], memory: Memory
) -> Call:
    """`source` is an `ASTSource` or `IRSource`, and `values` has one entry per parameter."""
    kinds, constants = _signature(source), getattr(source, "constants", {})
    names = every = list(kinds)
    if len(values) != len(names):  # a compiled kernel may be launched without its constants
        names = [name for name in names if kinds[name] != "constexpr"]
    arguments: list[Argument] = []
    for name, value in zip(names, values, strict=True):
        arguments += _flatten(name, (every.index(name),), kinds[name], value, constants, memory)
    return Call(grid, tuple(arguments), memory.find)


def _signature(source: Any) -> dict[str, Any]:
    """Each parameter's type, as Triton's Python names it."""
    if not files.is_file(source):
        return {name: source.signature.get(name, "constexpr") for name in source.fn.arg_names}
    kinds = (re.sub(r"\w+$", _python_name, kind) for kind in source.signature.values())
    return dict(zip(files.parameter_names(source), kinds, strict=True))


def _python_name(element: re.Match[str]) -> str:
    return next((name for name, (mlir, _) in DTYPES.items() if mlir == element[0]), element[0])


def shapes(names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[str, ...]:
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    return tuple(text for name in names if name in given for text in _shapes(name, given[name]))


def identity(call: Call, memory: Memory) -> bytes:
    """Equal for two launches of one binary only if they take the same paths to the same places."""
    digest = hashlib.sha256(repr(call.grid).encode())
    storages: dict[int, int] = {}
    for argument in call.arguments:
        if isinstance(argument, Descriptor):
            digest.update(argument.padding.encode())
            argument = argument.base
        if not isinstance(argument, Tensor):
            digest.update(repr((argument,)).encode())
            continue
        data = argument.storage.data
        alias = storages.setdefault(id(argument.storage), len(storages))
        layout = (argument.dtype, argument.shape, argument.strides, argument.offset, data.size)
        digest.update(repr((alias, layout)).encode())
        if argument.dtype.startswith(("i", "ui")):
            digest.update(memory.content(argument.storage))
    return digest.digest()


def _flatten(
    name: str, path: tuple[int, ...], kind: Any, value: Any, constants: Any, memory: Memory
) -> Iterator[Argument]:
    if kind == "constexpr" or path in constants:
        return
    if isinstance(kind, tuple):
        for at, (part, item) in enumerate(zip(kind, value, strict=True)):
            yield from _flatten(f"{name}[{at}]", (*path, at), part, item, constants, memory)
    elif kind.startswith("*"):
        yield _tensor(name, kind[1:].removeprefix("k"), value, memory)
    elif kind.startswith("tensordesc<"):
        base = _tensor(name, kind.removeprefix("tensordesc<").split("[")[0], value.base, memory)
        shape, strides = tuple(map(int, value.shape)), tuple(map(int, value.strides))
        padding = getattr(value, "padding", "zero")
        yield Descriptor(base, shape, strides, padding, getattr(value, "round_f32_to_tf32", False))
        yield from shape + strides
    elif kind in DTYPES:
        yield int(value) if kind[0] in "iu" else float(value)
    else:
        raise NotJudged(f"argument `{name}` has the unknown type {kind}")


def _tensor(name: str, element: str, value: Any, memory: Memory) -> Tensor:
    if element not in DTYPES:
        raise NotJudged(f"argument `{name}` points to the unknown type {element}")
    dtype, size = DTYPES[element]
    view = _torch_tensor(value)
    if view is not None and view.numel():
        storage = memory.of(view)
        if storage is None:
            raise ValueError(f"Pointer `{name}` cannot be accessed from Triton (cpu tensor?)")
        offset = view.storage_offset() * view.element_size()
        if view.element_size() == size:
            return Tensor(name, storage, offset, dtype, tuple(view.shape), tuple(view.stride()))
    elif view is not None or value is None:
        return Tensor(name, NOTHING, 0, dtype, (0,), (1,))
    else:
        address = value if isinstance(value, int) else value.data_ptr()
        if not address:
            return Tensor(name, NOTHING, 0, dtype, (0,), (1,))
        found = memory.find(address)
        if found is None:
            raise NotJudged(f"argument `{name}` points to memory that no tensor holds")
        storage, offset = found, address - found.address
    # The caller's view is not known, so the extent is the allocation, after and before the pointer.
    after = (storage.data.size - offset) // size
    if offset < size:
        return Tensor(name, storage, offset, dtype, (after,), (1,))
    return Tensor(name, storage, offset, dtype, (after, offset // size + 1), (1, -1))


def _torch_tensor(value: Any) -> Any:
    """The tensor itself, or the one that `triton.reinterpret` or a descriptor wraps."""
    torch = sys.modules.get("torch")
    for candidate in (value, getattr(value, "base", None)):
        if torch and isinstance(candidate, torch.Tensor):
            return candidate
    return None


def _shapes(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, tuple):
        for at, item in enumerate(value):
            yield from _shapes(f"{name}[{at}]", item)
    elif (view := _torch_tensor(value)) is not None:
        yield f"{name}: {str(view.dtype).removeprefix('torch.')}{list(view.shape)}"
