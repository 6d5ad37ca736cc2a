"""A call's memory, and a call as JSON beside the bytes of its storages."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passblame_runner.semantics.model import Argument, Call, Descriptor, Storage, Tensor

ADDRESSES = (1 << 32, 1 << 57)  # where allocations lie
MAX_TABLE_BYTES = 1 << 20


def tensors(call: Call) -> list[Tensor]:
    views = (a.base if isinstance(a, Descriptor) else a for a in call.arguments)
    return [view for view in views if isinstance(view, Tensor)]


def storages(call: Call) -> list[Storage]:
    """The arguments' storages, then those that a table of pointers among them names."""
    found = dict.fromkeys(tensor.storage for tensor in tensors(call))
    if call.find_storage:
        for table in possible_tables(call):
            entries = words(table)
            for address in np.unique(entries[(entries >= ADDRESSES[0]) & (entries < ADDRESSES[1])]):
                if not holder(list(found), int(address)) and (
                    new := call.find_storage(int(address))
                ):
                    found[new] = None
    return list(found)


def possible_tables(call: Call) -> list[Storage]:
    wide = (tensor.storage for tensor in tensors(call) if tensor.dtype in ("i64", "ui64"))
    return [storage for storage in wide if storage.data.size <= MAX_TABLE_BYTES]


def words(storage: Storage) -> NDArray[np.uint64]:
    return storage.data[: storage.data.size // 8 * 8].view(np.uint64)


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
    return dataclasses.replace(storage, data=storage.copy_data())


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
    return on_storages(saved, storages)


def on_storages(saved: dict[str, Any], storages: list[Storage]) -> Call:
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
