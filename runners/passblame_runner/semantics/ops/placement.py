"""Where a layout puts each element in shared or tensor memory. Only reinterpreting shows it."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ir.types import read_encoding, read_type

if TYPE_CHECKING:
    from passblame_runner.semantics.program import Program

Shape = tuple[int, ...]
LANES = 128  # of tensor memory, which is taken here column by column
WORD = 4  # bytes in one lane of a column
LARGEST_BOX = 256  # of TMA, along any axis


@dataclass(frozen=True)
class Placement:
    positions: Array  # in elements, with an axis for the batch
    size: int  # in bytes


def placement(text: str, program: "Program") -> Placement | None:
    """Of a memdesc type. None for a layout, or any parameter of one, that is not known here."""
    kind, (name, written) = read_type(text), read_encoding(text, program.aliases)
    if name not in _LAYOUTS or program.ctas > 1 or kind.pointer or kind.element.bits < 8:
        return None
    try:
        parameters = {key: json.loads(value) for key, value in written.items()}
        found = _LAYOUTS[name](kind.shape, kind.element.width, **parameters)
    except (IndexError, TypeError, ValueError):
        return None
    if found is None or any(n & (n - 1) for n in found.shape):
        return None
    # Any further leading axis counts buffers, which lie one after another.
    leading, width = kind.shape[: len(kind.shape) - found.ndim], kind.element.width
    whole = LANES * WORD // width if name == _TENSOR_MEMORY else 1
    stride = -(-(int(found.max()) + 1) // whole) * whole
    starts = np.arange(math.prod(leading)).reshape(*leading, *(1,) * found.ndim) * stride
    return Placement((starts + found)[None], -(-starts.size * stride * width // 8) * 8)


def _swizzled(
    shape: Shape, width: int, *, vec: int, perPhase: int, maxPhase: int, order: list[int]
) -> Array:
    shape = shape[-len(order) :]
    index = list(np.indices(shape))
    if len(order) > 1:
        index[order[0]] ^= index[order[1]] // perPhase % maxPhase * vec % shape[order[0]]
    slowest_first = order[::-1]
    return np.asarray(
        np.ravel_multi_index([index[a] for a in slowest_first], [shape[a] for a in slowest_first])
    )


def _for_tensor_cores(
    shape: Shape, width: int, *, swizzlingByteWidth: int, transposed: bool, elementBitWidth: int
) -> Array | None:
    """Boxes as TMA writes them, whose rows of 16-byte pieces are swizzled."""
    if elementBitWidth != 8 * width or len(shape) < 2:
        return None
    if not swizzlingByteWidth and (transposed or min(shape[-2:]) > LARGEST_BOX):
        return None  # these order their boxes in another way
    shape, along = shape[-2:], 0 if transposed else 1
    box = [min(n, LARGEST_BOX) for n in shape]
    box[along] = swizzlingByteWidth // width or box[along]
    index = np.indices(shape)
    byte = (index[1 - along] % box[1 - along] * box[along] + index[along] % box[along]) * width
    byte ^= (byte >> 7) % max(swizzlingByteWidth // 16, 1) << 4
    boxes = index[0] // box[0] + index[1] // box[1] * (shape[0] // box[0])
    found: Array = boxes * math.prod(box) + byte // width
    return found if box[along] <= shape[along] else None


def _linear(
    shape: Shape, width: int, *, offset: list[list[int]], alignment: int = 0
) -> Array | None:
    """Each bit of a position stands for an index, and those of its set bits are xored."""
    index = np.zeros((1, len(offset[0]) if offset else 1), np.int64)
    found = np.full(shape[-index.shape[1] :], -1)
    if 1 << len(offset) != found.size:
        return None
    for basis in offset:
        index = np.concatenate([index, index ^ basis])
    found[tuple(index.T)] = np.arange(len(index))
    return found if found.min() == 0 else None


def _tensor_memory(
    shape: Shape,
    width: int,
    *,
    blockM: int,
    blockN: int,
    colStride: int = 1,
    unpacked: bool = False,
) -> Array | None:
    (rows, columns), (row, column) = shape[-2:], np.indices(shape[-2:])
    if blockM not in (64, LANES) or rows < blockM:
        return None
    blockN = min(blockN, columns)
    block, lane = row // blockM + column // blockN * (rows // blockM), row % blockM
    if blockM == 64:  # a block takes half of each warp's lanes, and the next one the other half
        block, lane = block // 2, lane // 16 * 32 + block % 2 * 16 + lane % 16
    byte = (block * blockN + column % blockN) * (WORD if unpacked else colStride * width)
    found: Array = ((byte // WORD * LANES + lane) * WORD + byte % WORD) // width
    return found


_TENSOR_MEMORY = "ttng.tensor_memory_encoding"
_LAYOUTS: dict[str, Callable[..., Array | None]] = {
    "ttg.swizzled_shared": _swizzled,
    "ttg.nvmma_shared": _for_tensor_cores,
    "ttg.shared_linear": _linear,
    _TENSOR_MEMORY: _tensor_memory,
}
