"""Device memory: CPU storages that carry an `Allocation`.

The mark is an attribute of the storage's Python object, which torch keeps alive as long as the
storage. So views, `.data`, parameters and saved tensors share it with no further work.

Host memory has a mark too. A storage with neither was made out of the stand-in's sight, and may
belong on the device. It says `cpu`, but no call is refused on its account.
"""

import bisect
import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from passblame_runner.semantics.model import UNWRITTEN_WORD
from passblame_runner.standin.errors import Unsupported

Tensor = torch.Tensor
Bytes = NDArray[np.uint8]

BLOCK = 512  # CUDA's caching allocator counts in these
LARGE = 1 << 28  # below this, asking the system how much is free costs more than it saves

_untyped_storage = torch._C.TensorBase.untyped_storage
_no_overrides = torch._C.DisableTorchFunction


@dataclass
class Usage:
    capacity: int = 0
    current: int = 0
    peak: int = 0


usage = Usage()

# The storages whose address someone has asked for. Dead ones are dropped from time to time.
_exposed: dict[int, "weakref.ref[Any]"] = {}
_addresses: list[int] = []


class Allocation:
    """Marks a storage as device memory, and counts it while it lives."""

    __slots__ = ("fresh", "size")

    def __init__(self, size: int) -> None:
        self.fresh = False
        self.size = size = -(-size // BLOCK) * BLOCK
        usage.current += size
        if usage.current > usage.peak:
            usage.peak = usage.current

    def __del__(self, usage: Usage = usage) -> None:  # bound early: it also runs at shutdown
        usage.current -= self.size

    def __reduce__(self) -> tuple[Any, ...]:
        return Allocation, (self.size,)


def install(capacity: int) -> None:
    usage.capacity = capacity
    # Suites allocate freely, as GPU memory is cached. Huge pages spare most of the page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    for holder in (torch.UntypedStorage, Tensor):
        holder._standin_allocation = None
        holder._standin_pinned = holder._standin_host = False
        holder._standin_rounding = 0
        holder._standin_widened_from = None


def holder_of(tensor: Any) -> Any:
    """The object that carries this tensor's mark: its storage, if it has one."""
    with _no_overrides():
        try:
            return _untyped_storage(tensor)
        except RuntimeError:
            if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
                return holder_of(torch._C._functorch.get_unwrapped(tensor))
            if tensor.layout is torch.sparse_coo:
                return holder_of(tensor._values())
            return tensor


def is_device(tensor: Any) -> bool:
    """Whether this is a tensor on the stand-in GPU."""
    return isinstance(tensor, Tensor) and holder_of(tensor)._standin_allocation is not None


def is_host(tensor: Any) -> bool:
    """Whether this is a tensor that would be on the CPU beside a real GPU too."""
    if not isinstance(tensor, Tensor):
        return False
    holder = holder_of(tensor)
    with _no_overrides():
        return bool(holder._standin_host and holder._standin_allocation is None and tensor.is_cpu)


def mark_host(tensor: Any) -> Any:
    holder_of(tensor)._standin_host = True
    return tensor


def is_fresh(tensor: Any) -> bool:
    """Whether its storage was allocated with no value, and so filled with `UNWRITTEN_WORD`."""
    allocation = holder_of(tensor)._standin_allocation
    return allocation is not None and bool(allocation.fresh)


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (tuple, list)):
        for item in value:
            yield from tensors_in(item)


def wrapped_by(tensor: Any) -> list[Any]:
    """The tensors inside a subclass that wraps others."""
    names = tensor.__tensor_flatten__()[0] if hasattr(tensor, "__tensor_flatten__") else ()
    return [getattr(tensor, name) for name in names]


def mark_holder(holder: Any) -> None:
    if holder._standin_allocation is None:
        holder._standin_allocation = Allocation(
            0 if isinstance(holder, Tensor) else holder.nbytes()
        )


def mark(value: Any, hosts: Any = ()) -> Any:
    """Put the tensors in `value` on the device, but for those whose storage is among `hosts`."""
    if isinstance(value, Tensor):
        holder = holder_of(value)
        if holder._standin_allocation is None and not (hosts and any(holder is h for h in hosts)):
            mark_holder(holder)
            if type(value) is not Tensor:
                mark(wrapped_by(value), hosts)
    elif isinstance(value, (tuple, list)):
        for item in value:
            mark(item, hosts)
    return value


def mark_fresh(tensor: Any) -> None:
    storage = holder_of(tensor)
    if isinstance(storage, Tensor) or storage._standin_allocation is None or not _has_data(storage):
        return
    data = _bytes_of(storage)
    whole = data.size & ~3
    data[:whole].view("<u4").fill(UNWRITTEN_WORD)
    data[whole:] = list(UNWRITTEN_WORD.to_bytes(4, "little")[: data.size - whole])
    storage._standin_allocation.fresh = True


def check_room(size: int) -> None:
    """Refuse an allocation before the system kills the process for it."""
    if size >= LARGE and size > min(usage.capacity - usage.current, _available()):
        raise no_room(size)


def no_room(size: int) -> Exception:
    """The error of an allocation that this machine cannot make, and perhaps the GPU neither."""
    asked = f"{size / (1 << 30):.2f} GiB"
    if size > usage.capacity - usage.current:
        error: Exception = torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {asked}.")
        return error
    return Unsupported(f"a tensor of {asked} does not fit in this machine's memory")


def _available() -> float:
    try:
        with open("/proc/meminfo") as lines:
            return next(int(line.split()[1]) << 10 for line in lines if "MemAvailable" in line)
    except (OSError, StopIteration):
        return float("inf")


class _Window:
    """Shows a storage to numpy. `Tensor.numpy` would forbid resizing it ever after."""

    def __init__(self, storage: Any) -> None:
        self.storage = storage
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (storage.nbytes(),),
            "data": (storage.data_ptr(), False),
        }


def _has_data(storage: Any) -> bool:
    try:
        return bool(storage.nbytes() and storage.data_ptr())
    except RuntimeError:  # a subclass that only wraps other tensors
        return False


def _bytes_of(storage: Any) -> Bytes:
    return np.asarray(_Window(storage)) if _has_data(storage) else np.empty(0, np.uint8)


def host_bytes(tensor: Any) -> tuple[int, Bytes]:
    """The address and the bytes of the tensor's whole storage, not copied."""
    storage = holder_of(tensor)
    return storage.data_ptr(), _bytes_of(storage)


def is_shared(tensor: Any) -> bool:
    """Whether it may lie in memory that a fork shares: any that torch did not allocate plainly."""
    storage, plain = holder_of(tensor), torch._C.StorageBase
    return isinstance(storage, Tensor) or plain.is_shared(storage) or not plain.resizable(storage)


def expose(tensor: Any) -> None:
    """Remember a device tensor whose address may end up in a table of pointers."""
    storage = holder_of(tensor)
    if storage._standin_allocation is None or isinstance(storage, Tensor) or not _has_data(storage):
        return
    address = storage.data_ptr()
    if address not in _exposed:
        bisect.insort(_addresses, address)
    _exposed[address] = weakref.ref(storage)
    if len(_addresses) >= _sweep.at:
        _sweep()


def _live_storage(address: int) -> Any:
    storage = _exposed[address]()
    if storage is None:
        return None
    if hasattr(storage, "_fix_weakref"):  # older torch must hear that Python holds it again
        storage._fix_weakref()
    return storage if storage.data_ptr() == address else None


class _Sweep:
    """Drops dead storages each time that the table has doubled."""

    at = 1024

    def __call__(self) -> None:
        for address in [a for a in _addresses if _live_storage(a) is None]:
            del _exposed[address]
        _addresses[:] = sorted(_exposed)
        self.at = max(_Sweep.at, 2 * len(_addresses))


_sweep = _Sweep()


def find_storage(address: int) -> tuple[int, Bytes, bool] | None:
    """The start, bytes and freshness of the live device storage that holds this address."""
    for index in range(bisect.bisect_right(_addresses, address) - 1, -1, -1):
        start = _addresses[index]
        if (storage := _live_storage(start)) is not None:
            if address >= start + storage.nbytes():
                return None
            return start, _bytes_of(storage), storage._standin_allocation.fresh
    return None
