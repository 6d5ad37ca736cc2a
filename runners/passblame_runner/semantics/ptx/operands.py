"""The operands of tensor cores: in the registers of a warp, or in shared memory.

In registers, lane `4g + t` holds parts of row `g` of each tile of eight rows, at the `t`th quarter
of its columns.
"""

from functools import lru_cache

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.ptx.instructions.floats import encoded
from passblame_runner.semantics.ptx.tensor_maps import swizzled
from passblame_runner.semantics.ptx.threads import WARP, Registers, Threads
from passblame_runner.semantics.ptx.types import DTYPES, FLOATS, decoded, raw

WIDTHS = {"f64": 8, "tf32": 4, "f16": 2, "bf16": 2} | dict.fromkeys(("e4m3", "e5m2", "s8", "u8"), 1)
DEPTH_BYTES = 32  # of a row of an operand in shared memory


def numbers(data: Array, kind: str) -> Array:
    """Of bytes along the last axis. float64 holds any sum of integers that an instruction makes."""
    if kind in ("s8", "u8", "s32"):
        return data.view(DTYPES[kind]).astype(np.float64)
    if kind == "e2m1":
        return decoded(np.stack([data & 15, data >> 4], -1).reshape(*data.shape[:-1], -1), kind)
    return decoded(data.view(raw(8 * WIDTHS.get(kind, 4))), kind)


def as_type(values: Array, kind: str, saturates: bool = False) -> Array:
    if kind != "s32":
        return encoded(FLOATS[kind].round(values), FLOATS[kind])
    limits = np.iinfo(np.int32)
    whole = values.astype(np.int64)
    return (np.clip(whole, limits.min, limits.max) if saturates else whole).astype(np.int32)


class Fragments:
    """The registers of the running warps."""

    def __init__(self, registers: Registers, threads: Threads) -> None:
        self._registers, self._threads = registers, threads
        self.warps = np.flatnonzero(threads.on.reshape(-1, WARP)[:, 0])

    def _stack(self, slots: list[int], bits: int) -> Array:
        stack = self._threads.stacked(self._registers, slots, raw(bits)).reshape(
            len(slots), -1, WARP
        )
        return stack if len(self.warps) == stack.shape[1] else stack[:, self.warps]

    def read(self, slots: list[int], kind: str, rows: int, run: int = 1) -> Array:
        """A matrix for each warp. A lane has `run` registers side by side in each tile."""
        stack = self._stack(slots, 64 if kind == "f64" else 32)
        tiles = stack.reshape(-1, rows // 8, run, len(self.warps), 8, 4)
        matrix = np.ascontiguousarray(tiles.transpose(3, 1, 4, 0, 5, 2))
        return numbers(matrix.reshape(len(self.warps), rows, -1).view(np.uint8), kind)

    def write(self, slots: list[int], matrix: Array, run: int) -> None:
        """`matrix` has the registers' type."""
        words = np.ascontiguousarray(matrix).view(raw(max(32, 8 * matrix.itemsize)))
        tiles = words.reshape(len(words), matrix.shape[1] // 8, 8, -1, 4, run)
        stack = np.zeros((len(slots), self._threads.all.size // WARP, WARP), words.dtype)
        stack[:, self.warps] = tiles.transpose(3, 1, 5, 0, 2, 4).reshape(len(slots), -1, WARP)
        for slot, value in zip(slots, stack.reshape(-1, *self._threads.shape), strict=True):
            self._registers[slot] = value


@lru_cache(maxsize=4096)
def pieces(
    descriptor: int, rows: int, width: int, transposed: bool, depth: int = DEPTH_BYTES
) -> Array:
    """The shared addresses of a matrix's pieces of 16 bytes: by row, or if transposed by depth."""
    start, leading, stride = ((descriptor >> bit & 0x3FFF) << 4 for bit in (0, 16, 32))
    span = (16, 128, 64, 32)[descriptor >> 62]
    if descriptor >> 52 & 0x3FF or descriptor >> 49 & span // 16 - 1:
        raise NotJudged("it has a matrix descriptor of a kind that is not known")
    if transposed:
        line, piece = np.ogrid[: depth // width, : max(rows * width // 16, 1)]
        across, down = (stride, leading) if span == 16 else (leading, stride)
    else:
        line, piece = np.ogrid[:rows, : depth // 16]
        across, down = leading, stride
    offsets = line // 8 * down + line % 8 * span + piece * 16 // span * across + piece * 16 % span
    return swizzled(start + offsets, span).ravel()


def from_pieces(data: Array, kind: str, rows: int, transposed: bool) -> Array:
    """Matrices by row and depth, from the bytes at their `pieces`, one matrix after another."""
    if not transposed:
        return numbers(data.reshape(-1, rows, DEPTH_BYTES), kind)
    depth = DEPTH_BYTES // WIDTHS[kind]
    lines = data.reshape(-1, depth, max(rows * WIDTHS[kind], 16))
    return numbers(lines, kind)[..., :rows].swapaxes(1, 2)
