"""Copies of a launch's tensors, kept on their own device: to put back, and to compare."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

# Against a value and the typical one together, and wide enough for another order of summing.
TOLERANCES = {
    "torch.float64": 1e-9,
    "torch.float32": 1e-3,
    "torch.float16": 1e-2,
    "torch.bfloat16": 4e-2,
}
FINE = {"torch.float64": 1e-12, "torch.float32": 2e-5}  # where all of the work is in that type
PIECE = 1 << 22  # elements compared at a time

Snapshot = Sequence[Any]  # a tensor of integers for each argument, never changed


class Tensors:
    """The tensors among a launch's arguments, as bits. Autograd sees nothing that happens here."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._torch: Any = sys.modules.get("torch")
        found: dict[object, tuple[str, Any]] = {}
        for name, value in arguments.items():
            for part, tensor in tensors_in(name, value):
                if tensor.is_cuda and tensor.numel():
                    found.setdefault((tensor.data_ptr(), layout(tensor)), (part, tensor))
        self.names = [name for name, _ in found.values()]
        self._dtypes = [tensor.dtype for _, tensor in found.values()]
        with self._plainly():
            self._bits = [self._as_bits(tensor) for _, tensor in found.values()]

    def take(self, like: Snapshot | None = None) -> Snapshot:
        """It shares what has not changed with `like`."""
        with self._plainly():
            return [
                like[at]
                if like and self._torch.equal(bits, like[at])
                else bits.clone(memory_format=self._torch.contiguous_format)
                for at, bits in enumerate(self._bits)
            ]

    def put(self, snapshot: Snapshot) -> None:
        with self._plainly():
            for bits, kept in zip(self._bits, snapshot, strict=True):
                if not self._torch.equal(bits, kept):  # it may be read-only, or shared
                    bits.copy_(kept)

    def changed(self, one: Snapshot, other: Snapshot) -> list[int]:
        with self._plainly():
            pairs = enumerate(zip(one, other, strict=True))
            return [at for at, (a, b) in pairs if a is not b and not self._torch.equal(a, b)]

    def distances(self, one: Snapshot, other: Snapshot) -> list[float]:
        """The largest difference in each tensor. A NaN is infinitely far from a number."""
        found = [0.0] * len(self.names)
        for at in self.changed(one, other):
            found[at] = float(not self._is_float(at))  # doubles do not tell all integers apart
            with self._plainly():
                for a, b in zip(self._values(at, one), self._values(at, other), strict=True):
                    gap = (a - b).abs().nan_to_num(math.inf, math.inf)
                    gap[(a == b) | (a.isnan() & b.isnan())] = 0
                    found[at] = max(found[at], gap.max().item())
        return found

    def differing(self, one: Snapshot, other: Snapshot, finely: bool) -> str | None:
        """A tensor in which two configs' results are further apart than rounding explains."""
        tolerances = TOLERANCES | FINE if finely else TOLERANCES
        for at in self.changed(one, other):
            if (tolerance := tolerances.get(str(self._dtypes[at]))) is None:
                return self.names[at]
            with self._plainly():
                for a, b in zip(self._values(at, one), self._values(at, other), strict=True):
                    sizes = a.nan_to_num(0, 0, 0).abs()
                    # Not the largest, since one value such as a mask's -1e9 would hide all others.
                    typical = sizes[sizes > 0].median().nan_to_num(0)
                    near = (a - b).abs() <= tolerance * (sizes + typical)
                    if not (near | (a == b) | (a.isnan() & b.isnan())).all():
                        return self.names[at]
        return None

    def unevenly_written(self, start: Snapshot, one: Snapshot, other: Snapshot) -> Iterator[str]:
        """The tensors in which one config writes what the other leaves alone."""
        for at in self.changed(one, other):
            with self._plainly():
                uneven = ((one[at] == start[at]) != (other[at] == start[at])).any().item()
            if uneven:
                yield self.names[at]

    def _values(self, at: int, snapshot: Snapshot) -> Iterator[Any]:
        for piece in snapshot[at].flatten().split(PIECE):
            yield (piece.view(self._dtypes[at]) if self._is_float(at) else piece).double()

    def _is_float(self, at: int) -> bool:
        return str(self._dtypes[at]) in TOLERANCES

    def _as_bits(self, tensor: Any) -> Any:
        torch = self._torch
        dtype = getattr(torch, f"int{8 * tensor.element_size()}")
        shape = [n if step else 1 for n, step in zip(tensor.shape, tensor.stride(), strict=True)]
        empty = torch.empty(0, dtype=dtype, device=tensor.device)
        return empty.set_(tensor.untyped_storage(), tensor.storage_offset(), shape, tensor.stride())

    def _plainly(self) -> AbstractContextManager[Any]:
        """Beneath the stand-in, and any mode of the test's."""
        return self._torch._C.DisableTorchFunction() if self._torch else nullcontext()


def tensors_in(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Also those in tuples, and those that `triton.reinterpret` or a descriptor wraps."""
    torch = sys.modules.get("torch")
    if isinstance(value, tuple):
        for at, item in enumerate(value):
            yield from tensors_in(f"{name}[{at}]", item)
    elif torch and isinstance(value, torch.Tensor):
        yield name, value
    elif torch and isinstance(getattr(value, "base", None), torch.Tensor):
        yield name, value.base


def layout(tensor: Any) -> tuple[object, ...]:
    return tensor.dtype, tuple(tensor.shape), tensor.stride()
