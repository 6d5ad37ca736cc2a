"""The tensor cores of sm_100. One thread issues a dot, for its block or for a pair of blocks."""

from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics.formats import Array, power_of_two
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.ptx import operands, pending
from passblame_runner.semantics.ptx.decoding import Site, instruction
from passblame_runner.semantics.ptx.instructions import barriers
from passblame_runner.semantics.ptx.instructions.tensor_memory import GROUPS, TensorMemory, Words
from passblame_runner.semantics.ptx.names import RANK_SHIFT
from passblame_runner.semantics.ptx.races import Doer
from passblame_runner.semantics.ptx.spaces import Spaces
from passblame_runner.semantics.ptx.syntax import Instruction
from passblame_runner.semantics.ptx.threads import Registers, Threads
from passblame_runner.semantics.ptx.types import decoded

_SMALL = {0: "e4m3", 1: "e5m2", 5: "padded"}
# The operands' types, by the codes in a dot's descriptor.
_KINDS = {
    "f16": {0: "f16", 1: "bf16"},
    "tf32": {2: "tf32"},
    "i8": {0: "u8", 1: "s8"},
    "f8f6f4": _SMALL,
    "mxf8f6f4": _SMALL,
    "mxf4": {1: "e2m1"},
    "mxf4nvf4": {1: "e2m1"},
}
_RESULTS = {0: "f16", 1: "f32", 2: "s32"}
_UNKNOWN = "it has a dot whose descriptor is not known"
WORK_PER_RESULT = 10


@dataclass
class _Unit:
    """The tensor core of one block, as one lane drives it."""

    made: Instruction
    threads: Threads
    lane: int
    block: int

    def _doer(self, count: int) -> Doer:
        lanes = np.full(count, self.lane)
        return Doer(
            self.made, lanes, pending.agents(self.threads, pending.DOTS, lanes[:1]).repeat(count)
        )

    def shared(self, addresses: Array) -> Array:
        addresses = addresses + (self.block % self.threads.blocks << RANK_SHIFT)
        spaces = self.threads.provided(Spaces)
        return spaces.read("shared::cluster", self._doer(len(addresses)), addresses, 16)

    def places(self, start: int, rows: Array, columns: Array) -> Words:
        memory = self.threads.state(TensorMemory)
        return memory.places(self.made, self.block, start + (rows[:, None] << 16) + columns)

    def read(self, words: Words) -> Array:
        return self.threads.state(TensorMemory).read(self._doer(len(words.at)), words)

    def write(self, words: Words, data: Array) -> None:
        self.threads.state(TensorMemory).write(self._doer(len(words.at)), words, data)

    def matrix(self, descriptor: int, kind: str, rows: int, transposed: bool) -> Array:
        if transposed and kind == "e2m1":
            raise NotJudged(_UNKNOWN)
        data = self.shared(
            operands.pieces(descriptor, rows, operands.WIDTHS.get(kind, 1), transposed)
        )
        if kind == "padded":  # fp4, with 8 bytes of values in every 16
            values = operands.numbers(data[:, :8], "e2m1")
            return values.reshape(-1, rows).T if transposed else values.reshape(rows, -1)
        return np.asarray(operands.from_pieces(data, kind, rows, transposed)[0])

    def scales(self, start: int, rows: int, first: int, count: int, kind: int) -> Array:
        """Each quarter of the rows of tensor memory has a copy, with a column for every 32."""
        row = np.arange(rows)
        data = self.read(self.places(start, row % 32, row[:, None] // 32))[:, first : first + count]
        return power_of_two(data) if kind else decoded(data & 0x7F, "e4m3")


def _units(made: Instruction, threads: Threads, lane: int, paired: bool) -> list[_Unit]:
    block = lane // threads.geometry.block
    return [
        _Unit(made, threads, lane, n) for n in ((block & ~1, block | 1) if paired else (block,))
    ]


@dataclass
class _Dot:
    made: Instruction
    kind: str
    paired: bool
    held: bool  # the first operand is in tensor memory
    scales: int  # for each row of an operand

    def run(
        self,
        threads: Threads,
        lane: int,
        d: int,
        a: int,
        b: int,
        about: int,
        adds: int,
        *scales: int,
    ) -> None:
        def bits(start: int, count: int = 1) -> int:
            return about >> start & (1 << count) - 1

        units = _units(self.made, threads, lane, self.paired)
        m, n = (bits(27, 2) << 7 if scales else bits(24, 5) << 4) // len(units), bits(17, 6) << 3
        left, right = (_KINDS[self.kind].get(bits(start, 3), "") for start in (7, 10))
        result = "f32" if scales else _RESULTS.get(bits(4, 2))
        odd = bits(0, 3) or bits(31) or (self.held and left == "padded") or (scales and m != 128)
        if odd or not (left and right and result and n and m in (64, 128)):
            raise NotJudged(_UNKNOWN)
        threads.budget.spend(WORK_PER_RESULT * len(units) * m * n)
        second = np.concatenate(
            [each.matrix(b, right, n // len(units), bool(bits(16))) for each in units]
        )
        row = np.arange(m)
        rows = row if m == 128 or self.paired else row // 16 * 32 + row % 16
        for unit in units:
            if self.held:
                first = operands.numbers(
                    unit.read(unit.places(a, rows, np.arange(8))).reshape(m, -1), left
                )
            else:
                first = unit.matrix(a, left, m, bool(bits(15)))
            scaled = second
            if scales:
                repeats = first.shape[1] // self.scales
                first = first * unit.scales(
                    scales[0], m, bits(29, 2), self.scales, bits(23)
                ).repeat(repeats, 1)
                scaled = second * unit.scales(
                    scales[1], n, bits(4, 2), self.scales, bits(23)
                ).repeat(repeats, 1)
            total = (-first if bits(13) != bits(14) else first) @ scaled.T
            if self.paired and m == 64:  # the other rows of tensor memory take the right half
                total = np.concatenate(np.split(total, 2, axis=1))
            self._add(unit, d, total, result, bool(adds), bool(bits(3)))

    def _add(
        self, unit: _Unit, start: int, total: Array, kind: str, adds: bool, saturates: bool
    ) -> None:
        memory, row = unit.threads.state(TensorMemory), np.arange(len(total))
        key = unit.lane, unit.block, start, *total.shape
        if key not in memory.tiles:
            rows = row if len(row) == 128 else row // 16 * 32 + row % 16
            memory.tiles[key] = unit.places(start, rows, np.arange(total.shape[1]))
        at = memory.tiles[key]
        if adds:
            old = memory.region.peek(*at).reshape(-1, 4)[:, : 2 if kind == "f16" else 4]
            total = total + operands.numbers(np.ascontiguousarray(old), kind).reshape(total.shape)
        words = operands.as_type(total, kind, saturates)
        unit.write(at, words.astype(np.uint32) if kind == "f16" else words)


@instruction("tcgen05.mma")
def multiply(site: Site) -> None:
    modifiers = site.modifiers
    paired, kind = (
        modifiers.one(*GROUPS) == GROUPS[1],
        modifiers.one(*(f"kind::{k}" for k in _KINDS))[6:],
    )
    count, depth = 0, 32 if kind == "mxf8f6f4" else 64
    if kind.startswith("mx"):
        modifiers.one("block_scale")
        sizes = {"block16": depth // 16, "block32": depth // 32} | {
            f"scale_vec::{n}X": n for n in (1, 2, 4)
        }
        count = sizes[modifiers.has(*sizes) or "block32"]
    d, a, b, about, *scales, adds = site.operands(7 if count else 5)
    dot = _Dot(site.instruction, kind, paired, a[:1] == "[", count)
    addresses = [site.address(each) for each in (d, *scales)]
    first = site.address(a) if dot.held else None
    slots = [site.source(b if dot.held else a, "b64"), site.source(b, "b64")]
    description, adding = site.source(about, "b32"), site.source(adds, "pred")

    def step(registers: Registers, threads: Threads) -> None:
        target, *factors = (each(registers) for each in addresses)
        left, right = (registers[slot].view(np.uint64) for slot in slots)
        flags = registers[description].view(np.uint32), registers[adding]
        for values in threads.each(
            target, first(registers) if first else left, right, *flags, *factors
        ):
            dot.run(threads, *values)

    site.emit(step)


@instruction("tcgen05.cp")
def copy(site: Site) -> None:
    paired, made = site.modifiers.one(*GROUPS) == GROUPS[1], site.instruction
    shape = site.modifiers.one("128x256b", "128x128b", "32x128b")
    if shape == "32x128b":
        site.modifiers.one("warpx4")
    rows, bits = map(int, shape[:-1].split("x"))
    to, given = site.operands(2)
    target, source = site.address(to), site.source(given, "b64")

    def step(registers: Registers, threads: Threads) -> None:
        for lane, start, descriptor in threads.each(
            target(registers), registers[source].view(np.uint64)
        ):
            for unit in _units(made, threads, lane, paired):
                data = unit.shared(operands.pieces(descriptor, rows, 1, False, bits // 8))
                at = unit.places(start, np.arange(128), np.arange(bits // 32))
                unit.write(at, np.tile(data, (128 // rows, 1)))

    site.emit(step)


@instruction("tcgen05.commit")
def commit(site: Site) -> None:
    site.modifiers.one(*GROUPS), site.modifiers.one("mbarrier::arrive::one")
    multicast = bool(site.modifiers.has("multicast::cluster"))
    address, *mask = site.operands(1 + multicast)
    places = barriers.mbarrier_at(site, address)
    places = barriers.to_blocks(site, places, mask[0]) if multicast else places
    barriers.signal_from(site, places, site.names.constant(1, 32), None, pending.DOTS)
