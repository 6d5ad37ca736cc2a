"""A call's memory, and a call as JSON beside the bytes of its storages."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passblame_runner.semantics.model import Argument, Call, Descriptor, Storage, Tensor


def tensors(call: Call) -> list[Tensor]:
    views = (a.base if isinstance(a, Descriptor) else a for a in call.arguments)
    return [view for view in views if isinstance(view, Tensor)]


def moved(call: Call, replacement: Callable[[Storage], Storage]) -> Call:
    """The same call on other storages. Arguments that shared one still do."""
    new: dict[Storage, Storage] = {}

    def move(storage: Storage) -> Storage:
        if storage not in new:
            new[storage] = replacement(storage)
        return new[storage]

    def move_tensor(tensor: Tensor) -> Tensor:
        return dataclasses.replace(tensor, storage=move(tensor.storage))

    def move_argument(argument: Argument) -> Argument:
        if isinstance(argument, Descriptor):
            return dataclasses.replace(argument, base=move_tensor(argument.base))
        return move_tensor(argument) if isinstance(argument, Tensor) else argument

    def find(address: int) -> Storage | None:
        found = call.find_storage(address) if call.find_storage else None
        return move(found) if found else None

    return Call(call.grid, tuple(map(move_argument, call.arguments)), find)


def copy_of(storage: Storage) -> Storage:
    return dataclasses.replace(storage, data=storage.data.copy())


def holder(storages: list[Storage], address: int) -> Storage | None:
    return next((s for s in storages if s.address <= address < s.address + s.data.size), None)


def to_json(call: Call, storages: list[Storage]) -> dict[str, Any]:
    """`storages` holds all that the call reaches. The caller keeps their bytes, by position."""
    return {
        "grid": call.grid,
        "arguments": [_to_json(argument, storages) for argument in call.arguments],
        "storages": [{"address": s.address, "fresh": s.fresh} for s in storages],
    }


def from_json(saved: dict[str, Any], read: Callable[[int], NDArray[np.uint8]]) -> Call:
    storages = [
        Storage(int(entry["address"]), read(at), bool(entry["fresh"]))
        for at, entry in enumerate(saved["storages"])
    ]
    x, y, z = map(int, saved["grid"])
    arguments = tuple(_from_json(entry, storages) for entry in saved["arguments"])
    return Call((x, y, z), arguments, lambda address: holder(storages, address))


def _to_json(value: Any, storages: list[Storage]) -> Any:
    if isinstance(value, Storage):
        return storages.index(value)
    if isinstance(value, Tensor | Descriptor):
        fields = dataclasses.fields(value)
        return {f.name: _to_json(getattr(value, f.name), storages) for f in fields}
    return value


def _from_json(entry: Any, storages: list[Storage]) -> Argument:
    if isinstance(entry, int | float):
        return entry
    entry = {**entry, "shape": tuple(entry["shape"]), "strides": tuple(entry["strides"])}
    if "base" in entry:
        return Descriptor(**{**entry, "base": _from_json(entry["base"], storages)})
    return Tensor(**{**entry, "storage": storages[entry["storage"]]})
