"""Lays a call's arguments out as the parameters of Triton's binary."""

import struct
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from passblame_runner.semantics.model import Argument, Descriptor, NotJudged, Tensor
from passblame_runner.semantics.ptx import tensor_maps

FLOATS = {4: "<f", 8: "<d"}


def pack(
    arguments: Sequence[Argument],
    sizes: Sequence[int],
    address_of: Callable[[Tensor], int],
    tensor_map: Callable[[Descriptor], bytes],
    scratch: int,
) -> list[bytes]:
    """`sizes` are the binary's own parameter sizes, which tell the releases' layouts apart."""
    left = deque(sizes)

    def values(argument: Argument) -> Iterator[Any]:
        if isinstance(argument, Tensor):
            yield address_of(argument)
        elif not isinstance(argument, Descriptor):
            yield argument
        elif left and left[0] == tensor_maps.BYTES:
            yield tensor_map(argument)
        else:  # with no TMA it is taken apart, with as many flags as the release knows
            yield from (address_of(argument.base), *argument.shape, *argument.strides)
            for flag in (argument.padding == "nan", argument.tf32):
                if left and left[0] == 1:
                    yield flag

    packed = []
    for argument in arguments:
        for value in values(argument):
            if not left:
                raise NotJudged("the binary has fewer parameters than the launch has arguments")
            packed.append(_bytes(value, left.popleft()))
    if list(left) not in ([8], [8, 8]):
        raise NotJudged("the binary's parameters do not match the launch's arguments")
    # The global scratch, and from 3.5 the profiler's.
    return packed + [_bytes(pointer, 8) for pointer in (scratch, 0)[: len(left)]]


def _bytes(value: Any, size: int) -> bytes:
    if isinstance(value, bytes):
        return value
    if not isinstance(value, float):
        return (int(value) % (1 << 8 * size)).to_bytes(size, "little")
    if size not in FLOATS:
        raise NotJudged("a 16-bit float scalar cannot be replayed")
    try:
        return struct.pack(FLOATS[size], value)
    except OverflowError:
        return struct.pack(FLOATS[size], value * float("inf"))
