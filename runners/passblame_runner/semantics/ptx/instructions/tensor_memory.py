"""sm_100's tensor memory: 128 rows of 512 words a block, addressed `(row << 16) + column`."""

from typing import NamedTuple

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.ptx import pending
from passblame_runner.semantics.ptx.decoding import Site, instruction
from passblame_runner.semantics.ptx.instructions import transfers
from passblame_runner.semantics.ptx.instructions.matrices import collective
from passblame_runner.semantics.ptx.races import Doer
from passblame_runner.semantics.ptx.regions import Region
from passblame_runner.semantics.ptx.spaces import LITTER, TENSOR, Spaces
from passblame_runner.semantics.ptx.syntax import Instruction
from passblame_runner.semantics.ptx.threads import WARP, Registers, Threads, Trap

ROWS, COLUMNS = 128, 512
GROUPS = ("cta_group::1", "cta_group::2")


class Words(NamedTuple):
    at: Array
    width: int  # in bytes, of what lies at each of those


class TensorMemory:
    def __init__(self, threads: Threads) -> None:
        self._threads, blocks = threads, len(threads.ids) * threads.blocks
        data = np.full(blocks * ROWS * COLUMNS * 4, LITTER, np.uint8)
        self.region = Region(TENSOR, data, threads.provided(Spaces).history)
        self.taken = np.zeros(blocks, np.int64)  # columns
        self.tiles: dict[tuple[int, ...], Words] = {}  # the places of each accumulator

    def places(self, made: Instruction, blocks: Array | int, addresses: Array) -> Words:
        rows, columns = addresses >> 16, addresses & 0xFFFF
        if (rows >= ROWS).any() or (columns >= self.taken[blocks]).any():
            raise Trap("accesses tensor memory that it has not allocated", made)
        at = np.asarray(((blocks * ROWS + rows) * COLUMNS + columns) * 4).ravel()
        for run in (8, 2):  # fewer and wider accesses are quicker to search
            starts, whole = at[::run] & -4 * run, addresses.shape[-1] % run == 0
            if whole and np.array_equal((starts[:, None] + np.arange(0, 4 * run, 4)).ravel(), at):
                return Words(starts, 4 * run)
        return Words(at, 4)

    def read(self, doer: Doer, words: Words) -> Array:
        return self.region.read(self._threads, doer, words.at, words.width).reshape(-1, 4)

    def write(self, doer: Doer, words: Words, data: Array) -> None:
        rows = np.ascontiguousarray(data).view(np.uint8).reshape(-1, words.width)
        self.region.write(self._threads, doer, words.at, rows)


@instruction("tcgen05.alloc")
def allocate(site: Site) -> None:
    collective(site)
    site.modifiers.one(*GROUPS), site.modifiers.one("b32")
    (place, given), made = site.operands(2), site.instruction
    where, count = transfers.pointer(site, place), site.source(given, "u32")

    def step(registers: Registers, threads: Threads) -> None:
        lanes, taken = threads.lanes[::WARP], threads.state(TensorMemory).taken
        blocks = lanes // threads.geometry.block
        starts = taken[blocks].astype(np.uint32)[:, None].view(np.uint8)
        np.add.at(taken, blocks, threads.of(registers[count].view(np.uint32), lanes))
        if taken.max() > COLUMNS:
            raise NotJudged("it allocates tensor memory more than once")
        addresses = where.addresses(registers, threads, lanes)
        threads.provided(Spaces).write(where.space, Doer(made, lanes), addresses, starts)

    site.emit(step)


@instruction("tcgen05.dealloc", "tcgen05.wait::ld")
def nothing(site: Site) -> None:
    """A load's registers are waited for in any case."""
    collective(site)
    site.modifiers.ignore("b32", *GROUPS)


@instruction("tcgen05.wait::st")
def wait_for_stores(site: Site) -> None:
    collective(site)
    pending.commit(site, pending.TENSOR_STORES)
    pending.wait(site, pending.TENSOR_STORES, 0)


def _cells(shape: str, repeats: int) -> tuple[Array, Array]:
    """The row and the column of each register of each lane."""
    count = repeats * {"16x128b": 2, "16x256b": 4}.get(shape, 1)
    lane, j = np.ogrid[:WARP, :count]
    return {
        "32x32b": (lane, j),
        "16x32bx2": (lane % 16, j),
        "16x64b": (lane // 4 + lane % 2 * 8, lane // 2 % 2 + 2 * j),
        "16x128b": (lane // 4 + j % 2 * 8, lane % 4 + j // 2 * 4),
        "16x256b": (lane // 4 + j // 2 % 2 * 8, lane % 4 * 2 + j % 2 + j // 4 * 8),
    }[shape]


@instruction("tcgen05.ld", "tcgen05.st")
def transfer(site: Site) -> None:
    collective(site)
    modifiers, loads, made = site.modifiers, site.modifiers.name.endswith("ld"), site.instruction
    shape = modifiers.one("32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b")
    rows, columns = _cells(shape, int(modifiers.one(*(f"x{1 << n}" for n in range(8)))[1:]))
    halves = bool(modifiers.has("pack::16b" if loads else "unpack::16b"))  # a column for each
    operands = site.operands(3 if shape == "16x32bx2" else 2)
    values, place, *apart = operands if loads else (operands[-1], *operands[:-1])
    count, address = columns.shape[1], site.address(place)
    slots = (site.targets if loads else site.sources)(values, modifiers.one("b32"), count)
    offsets = (rows << 16) + columns * (1 + halves)
    if apart:
        offsets = offsets + np.arange(WARP)[:, None] // 16 * site.number(apart[0])
    offsets = (offsets[..., None] + np.arange(1 + halves)).reshape(WARP, -1)

    def step(registers: Registers, threads: Threads) -> None:
        lanes, memory = threads.lanes, threads.state(TensorMemory)
        addresses = threads.of(address(registers), lanes)[:, None] + offsets[lanes % WARP]
        if (addresses[:, [0, -1]] >> 21 != lanes[:, None] // WARP % 4).any():
            raise NotJudged("a warp addresses another's rows of tensor memory")
        at = memory.places(made, lanes[:, None] // threads.geometry.block, addresses)
        each = lanes.repeat(len(at.at) // len(lanes))
        if loads:
            words = memory.read(Doer(made, each), at).view(np.uint32)
            words = (
                words.astype(np.uint16).reshape(len(lanes), -1).view(np.uint32) if halves else words
            )
            for slot, value in zip(
                slots, threads.spread(words.reshape(-1, count), lanes), strict=True
            ):
                registers[slot] = value
        else:
            words = transfers.rows_of(registers, threads, slots, 32)
            words = words.view(np.uint16).astype(np.uint32) if halves else words
            doer = Doer(made, each, pending.agents(threads, pending.TENSOR_STORES, each))
            memory.write(doer, at, words)

    site.emit(step)
