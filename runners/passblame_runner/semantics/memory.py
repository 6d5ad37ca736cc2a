"""Global memory, as one run sees it. The caller's storages are copied on their first write."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from passblame_runner.semantics import spans
from passblame_runner.semantics.formats import FORMATS, Array, Format
from passblame_runner.semantics.model import Call, Descriptor, Storage, Tensor

MAX_ROWS = 1 << 20


@dataclass(eq=False)
class Buffer:
    storage: Storage
    data: Array
    extents: list["Extent"] = field(default_factory=list)  # the arguments that view it
    written: bool = False
    # The mark of each byte that holds an undefined value. None while there is no such byte.
    undefined: Array | None = None
    # In a run that computes them, the error bounds of what was stored as each type.
    errors: dict[Format, Array] = field(default_factory=dict)
    unbounded: bool = False  # was written at addresses that may legally differ
    stored: Array | None = None  # in a run for a GPU's results, nonzero for bytes of plain stores

    def writable(self) -> Array:
        if not self.written:
            self.data = self.storage.copy_data()
            self.written = True
        return self.data

    @cached_property
    def whole(self) -> "Extent":
        """For pointers that were not derived from one argument."""
        name = self.extents[0].name if self.extents else f"memory at {self.storage.address:#x}"
        return Extent(self, name, 0, len(self.data))

    @cached_property
    def covered(self) -> Array:
        """Nonzero for each byte that some argument's view holds."""
        inside = np.zeros(len(self.data), np.uint8)
        for extent in self.extents:
            extent.paint(inside)
        return inside


@dataclass(eq=False)
class Extent:
    """The bytes that a pointer argument may touch."""

    buffer: Buffer
    name: str
    low: int
    high: int
    tensor: Tensor | None = None
    has_gaps: bool = False

    @property
    def argument(self) -> str | None:
        """None for memory that only a table of pointers leads to."""
        return self.name if self.buffer.extents else None

    @cached_property
    def inside(self) -> Array:
        inside = np.zeros(len(self.buffer.data), np.uint8)
        self.paint(inside)
        return inside

    @cached_property
    def rows(self) -> spans.Spans | None:
        """The bytes of a view with gaps, unless its unbroken rows are too many to list."""
        assert self.tensor
        width = length = element_format(self.tensor).width
        starts = np.array([self.low])
        for stride, size in sorted(
            zip(map(abs, self.tensor.strides), self.tensor.shape, strict=True)
        ):
            if stride * width <= length:
                length += stride * width * (size - 1)
            elif len(starts) * size > MAX_ROWS:
                return None
            else:
                starts = (np.arange(size)[:, None] * stride * width + starts).ravel()
        return spans.merged(starts, starts + length)

    def paint(self, flags: Array) -> None:
        if self.tensor is None or not self.has_gaps:
            flags[self.low : self.high] = 1
            return
        width = element_format(self.tensor).width
        axes = [
            (n, abs(s)) for n, s in zip(self.tensor.shape, self.tensor.strides, strict=True) if s
        ]
        shape, strides = [n for n, _ in axes], [s * width for _, s in axes]
        np.ndarray(shape, f"u{width}", flags, self.low, strides)[...] = (1 << 8 * width) // 255


def element_format(tensor: Tensor) -> Format:
    name = tensor.dtype
    return FORMATS.get(name) or FORMATS.get(name.lstrip("su")) or FORMATS["i8"]


def typed(data: Array, dtype: np.dtype[np.generic]) -> Array:
    """Bytes as whole elements."""
    return data[: len(data) - len(data) % dtype.itemsize].view(dtype)


class Memory:
    def __init__(self, call: Call) -> None:
        self.buffers: dict[int, Buffer] = {}  # by address
        self.extents: dict[int, Extent] = {}  # by position among the arguments
        self._find_storage = call.find_storage
        for position, argument in enumerate(call.arguments):
            tensor = argument.base if isinstance(argument, Descriptor) else argument
            if isinstance(tensor, Tensor):
                self.extents[position] = self._extent(tensor)

    def buffer(self, storage: Storage) -> Buffer:
        if not len(storage.data):
            return Buffer(storage, storage.data)  # may share its address with any other
        if storage.address not in self.buffers:
            self.buffers[storage.address] = Buffer(storage, storage.data)
        return self.buffers[storage.address]

    def find(self, address: int) -> Buffer | None:
        for start, buffer in self.buffers.items():
            if start <= address < start + len(buffer.data):
                return buffer
        storage = self._find_storage(address) if self._find_storage else None
        if storage is None or not 0 <= address - storage.address < len(storage.data):
            return None
        return self.buffer(storage)

    def _extent(self, tensor: Tensor) -> Extent:
        buffer = self.buffer(tensor.storage)
        width = element_format(tensor).width
        axes = [(s, n) for s, n in zip(tensor.strides, tensor.shape, strict=True) if n > 1]
        low = tensor.offset + width * sum(s * (n - 1) for s, n in axes if s < 0)
        reach, has_gaps = 1, False
        for stride, size in sorted((abs(s), n) for s, n in axes):
            has_gaps |= stride > reach
            reach += stride * (size - 1)
        high = low if 0 in tensor.shape else low + reach * width
        if low < 0 or high > len(buffer.data) or high == low:
            low, high, has_gaps = max(low, 0), min(high, len(buffer.data)), False
        buffer.extents.append(Extent(buffer, tensor.name, low, high, tensor, has_gaps))
        return buffer.extents[-1]
