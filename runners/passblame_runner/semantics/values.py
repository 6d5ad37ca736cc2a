"""The values of a batch of program instances.

A value is an array whose axis 0 is the batch. Any axis may have length 1 in place of its true
length, so a splat, a broadcast, or a value that all instances share takes no room.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from passblame_runner.semantics import affine
from passblame_runner.semantics.affine import Affine, Integers, dense
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.model import NotJudged

# An array, an Affine, or one of the classes below. None is a token, or a handle that is poison.
Value = Any


@dataclass(slots=True)
class Pointer:
    origin: Any  # the Extent that it was derived from, or None when only the address is known
    address: Integers

    def advanced(self, elements: Integers, width: int) -> "Pointer":
        offset = affine.scale(affine.resize(elements, np.int64), width)
        return Pointer(self.origin, affine.add(self.address, offset))


@dataclass(slots=True)
class Marked:
    """A value with a note on each element, zero where there is nothing to say.

    The note is the number of a Cause, or an error bound in a run that computes those.
    """

    value: Value
    mark: Array


@dataclass(slots=True)
class Handle:
    """A descriptor, block pointer or view: facts that all instances share, and values of each."""

    shared: Any
    fields: tuple[Value, ...]


@dataclass(slots=True)
class InFlight:
    """The result of an asynchronous dot, which is there once the dot has been waited for."""

    value: Value
    ticket: Array


def marked(value: Value, mark: Array | None) -> Value:
    return Marked(value, mark) if mark is not None and mark.any() else value


def spread(array: Array, shape: tuple[int, ...]) -> Array:
    """With every axis but the batch at its true length."""
    return array if array.shape[1:] == shape else np.broadcast_to(array, (len(array), *shape))


def lift(scalars: Array, rank: int) -> Array:
    """One number per instance, as a tensor of that rank."""
    return scalars.reshape((len(scalars),) + (1,) * rank)


def take(value: Value, index: Array) -> Value:
    """The value for some instances of the batch."""
    if isinstance(value, np.ndarray):
        return value if len(value) == 1 else value[index]
    if isinstance(value, Affine):
        return Affine(take(value.base, index), value.steps, value.sizes)
    if isinstance(value, Pointer):
        return Pointer(value.origin, take(value.address, index))
    if isinstance(value, Marked):
        return marked(take(value.value, index), take(value.mark, index))
    if isinstance(value, Handle):
        return Handle(value.shared, tuple(take(field, index) for field in value.fields))
    if isinstance(value, InFlight):
        return InFlight(take(value.value, index), take(value.ticket, index))
    return value


def merge(parts: list[Value], indices: list[Array], size: int) -> Value:
    """Undoes `take`: `parts[k]` is the value of the instances `indices[k]`."""
    first = parts[0]
    if len(parts) == 1:
        return first

    def merged(values: list[Value]) -> Value:
        return merge(values, indices, size)

    kinds = {type(part) for part in parts}
    if InFlight in kinds:
        parts = [p if type(p) is InFlight else InFlight(p, np.zeros(1, np.int64)) for p in parts]
        return InFlight(merged([p.value for p in parts]), merged([p.ticket for p in parts]))
    if Marked in kinds:
        mark = next(part.mark for part in parts if type(part) is Marked)
        clean = np.zeros((1,) * mark.ndim, mark.dtype)
        parts = [p if type(p) is Marked else Marked(p, clean) for p in parts]
        return Marked(merged([p.value for p in parts]), merged([p.mark for p in parts]))
    if type(None) in kinds:
        known = next((part for part in parts if part is not None), None)
        if known is None:
            return None
        return merged([take(known, np.zeros(1, int)) if p is None else p for p in parts])
    if Pointer in kinds:
        return Pointer(common_origin(parts), merged([part.address for part in parts]))
    if Handle in kinds:
        if any(part.shared != first.shared for part in parts):
            raise NotJudged("program instances choose between unlike descriptors or buffers")
        columns = zip(*(part.fields for part in parts), strict=True)
        return Handle(first.shared, tuple(merged(list(column)) for column in columns))
    if kinds == {Affine} and len({(part.steps, part.sizes) for part in parts}) == 1:
        return Affine(merged([part.base for part in parts]), first.steps, first.sizes)
    return _merge_arrays([dense(part) for part in parts], indices, size)


def common_origin(pointers: list[Pointer]) -> Any:
    origins = {pointer.origin for pointer in pointers}
    return origins.pop() if len(origins) == 1 else None


def _merge_arrays(parts: list[Array], indices: list[Array], size: int) -> Array:
    first = parts[0]
    if len(first) == 1 and all(part is first for part in parts):
        return first
    shape = np.broadcast_shapes(*{part.shape[1:] for part in parts})
    whole = np.empty((size, *shape), np.result_type(*{part.dtype for part in parts}))
    for part, index in zip(parts, indices, strict=True):
        whole[index] = part
    return whole
