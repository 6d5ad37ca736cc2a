"""Asynchronous copies between global and shared memory: by each thread, and by TMA."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics.formats import Array, to_tf32
from passblame_runner.semantics.ptx import pending, tensor_maps
from passblame_runner.semantics.ptx.barriers import Mbarriers
from passblame_runner.semantics.ptx.decoding import Address, Site, instruction
from passblame_runner.semantics.ptx.instructions import atomics, barriers, transfers
from passblame_runner.semantics.ptx.names import RANK_SHIFT
from passblame_runner.semantics.ptx.races import Doer
from passblame_runner.semantics.ptx.spaces import Spaces
from passblame_runner.semantics.ptx.syntax import Instruction
from passblame_runner.semantics.ptx.tensor_maps import Box
from passblame_runner.semantics.ptx.threads import Registers, Threads, Trap
from passblame_runner.semantics.ptx.types import DTYPES

_SHARED = ("shared", "shared::cta")
_WIDTHS = {kind: dtype.itemsize for kind, dtype in DTYPES.items()}


@instruction("cp.async.ca", "cp.async.cg")
def copy(site: Site) -> None:
    site.modifiers.one(*_SHARED), site.modifiers.one("global")
    to, given, size, *rest = transfers.without_policy(site, 3, 4)
    target, source, width = site.address(to), site.address(given), site.number(size)
    if width not in (4, 8, 16):
        site.refuse(size)
    length, made = site.source(rest[0] if rest else size, "u32"), site.instruction

    def step(registers: Registers, threads: Threads) -> None:
        lanes, spaces = threads.lanes, threads.provided(Spaces)
        doer = Doer(made, lanes, pending.agents(threads, pending.COPIES, lanes))
        lengths = threads.of(registers[length].view(np.uint32), lanes)
        addresses, rows = (
            threads.of(source(registers), lanes),
            np.zeros((len(lanes), width), np.uint8),
        )
        whole = np.flatnonzero(lengths >= width)
        rows[whole] = spaces.read("global", doer.some(whole), addresses[whole], width)
        if np.count_nonzero(lengths) > len(whole):
            row, byte = np.nonzero(np.arange(width) < (lengths * (lengths < width))[:, None])
            rows[row, byte] = spaces.read("global", doer.some(row), addresses[row] + byte, 1)[:, 0]
        spaces.write("shared", doer, threads.of(target(registers), lanes), rows)

    site.emit(step)


def _kind(site: Site) -> str:
    return pending.BULK if "bulk" in site.modifiers.name else pending.COPIES


@instruction("cp.async.commit_group", "cp.async.bulk.commit_group")
def commit(site: Site) -> None:
    site.operands(0)
    pending.commit(site, _kind(site))


@instruction("cp.async.wait_group", "cp.async.bulk.wait_group", "cp.async.bulk.wait_group.read")
def wait(site: Site) -> None:
    pending.wait(site, _kind(site), site.number(site.operands(1)[0]))


@instruction("cp.async.wait_all")
def wait_for_all(site: Site) -> None:
    commit(site)
    pending.wait(site, pending.COPIES, 0)


@instruction("cp.async.mbarrier.arrive")
def arrive_after(site: Site) -> None:
    """Unless told not to, it first adds the arrival that it then makes."""
    count = site.names.constant(bool(site.modifiers.has("noinc")), 32)
    places = barriers.mbarrier_at(site, site.operands(1)[0])
    barriers.signal_from(site, places, count, None, pending.COPIES)


def _whole_map(lane: int, address: int, made: Instruction) -> tuple[Doer, Array]:
    """Fences order a tensor map's accesses, and those are not followed."""
    pieces = address + np.arange(0, tensor_maps.BYTES, 16)
    return Doer(made, np.full(len(pieces), lane), unordered=True), pieces


@instruction("tensormap.replace.tile")
def replace_field(site: Site) -> None:
    name = site.modifiers.one(*tensor_maps.FIELDS.names or ())
    site.modifiers.one("b1024")
    kind, field = site.modifiers.one("b32", "b64"), tensor_maps.FIELDS[name]
    place, *axis, given = site.operands(3 if field.shape else 2)
    where, value, made = transfers.pointer(site, place), site.source(given, kind), site.instruction
    index = tuple(map(site.number, axis))
    if index and not 0 <= index[0] < field.shape[0]:
        site.refuse(axis[0])

    def step(registers: Registers, threads: Threads) -> None:
        spaces, values = threads.provided(Spaces), registers[value].view(DTYPES[kind])
        for lane, address, number in threads.each(where.address(registers), values):
            doer, pieces = _whole_map(lane, address, made)
            data = spaces.read(where.space, doer, pieces, 16).copy()
            data.reshape(-1).view(tensor_maps.FIELDS)[name][(0, *index)] = np.uint64(number).astype(
                field.base
            )
            spaces.write(where.space, doer, pieces, data)

    site.emit(step)


@instruction("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release")
def publish(site: Site) -> None:
    site.modifiers.ignore("sync", "aligned", *transfers.SCOPES)
    (to, given, size), made = site.operands(3), site.instruction
    target, source = site.address(to), site.address(given)
    if site.number(size) != tensor_maps.BYTES:
        site.refuse(size)

    def step(registers: Registers, threads: Threads) -> None:
        spaces, seen = threads.provided(Spaces), set[int]()
        for lane, outside, inside in threads.each(target(registers), source(registers)):
            if outside not in seen:
                seen.add(outside)
                data = spaces.read("shared", *_whole_map(lane, inside, made), 16)
                spaces.write("global", *_whole_map(lane, outside, made), data)

    site.emit(step)


@dataclass(frozen=True)
class _Tile:
    """The operands that say what TMA moves."""

    made: Instruction
    tensor: Address
    starts: list[int]
    by_rows: bool
    shared: Address

    @staticmethod
    def of(site: Site, tensor: str, shared: str) -> "_Tile":
        rank = int(site.modifiers.one("1d", "2d", "3d", "4d", "5d")[0])
        mode = site.modifiers.has("tile", "tile::gather4", "tile::scatter4") or "tile"
        address, *starts = site.bracketed(tensor)
        if len(starts) != 1:
            site.refuse(tensor)
        slots = site.sources(starts[0], "s32", rank if mode == "tile" else 5)
        return _Tile(
            site.instruction, site.address(address), slots, mode != "tile", site.address(shared)
        )

    def boxes(self, registers: Registers, threads: Threads) -> Iterator[tuple[int, Box, Array]]:
        """Each running lane, with its box and the shared address of each piece."""
        spaces = threads.provided(Spaces)
        given = (registers[slot].view(np.int32) for slot in self.starts)
        for lane, tensor, shared, *starts in threads.each(
            self.tensor(registers), self.shared(registers), *given
        ):
            if shared % 128:
                raise Trap("gives TMA a misaligned address in shared memory", self.made)
            data = spaces.read("global", *_whole_map(lane, tensor, self.made), 16)
            rows = starts[1:] if self.by_rows else None
            box = tensor_maps.box(data, starts[:2] if rows else starts, rows, _WIDTHS)
            yield lane, box, tensor_maps.swizzled(shared + box.offsets, box.span)


def _load(site: Site, space: str) -> None:
    site.modifiers.one("mbarrier::complete_tx::bytes")
    paired = site.modifiers.has("cta_group::1", "cta_group::2") == "cta_group::2"
    multicast = bool(site.modifiers.has("multicast::cluster"))
    to, given, signalled, *rest = transfers.without_policy(site, 3 + multicast)
    tile, barrier = _Tile.of(site, given, to), site.address(signalled)
    mask = site.source(rest[0], "b16", wider=True) if multicast else site.names.constant(0, 16)

    def step(registers: Registers, threads: Threads) -> None:
        spaces, barriers = threads.provided(Spaces), threads.state(Mbarriers)
        others = threads.each(barrier(registers), registers[mask].view(np.uint16))
        for (lane, box, inside), (_, signal, blocks) in zip(
            tile.boxes(registers, threads), others, strict=True
        ):
            lanes, valid = np.full(len(inside), lane), np.flatnonzero(box.inside)
            own = inside[0] >> RANK_SHIFT & 0xFF
            for rank in (
                [n for n in range(threads.blocks) if blocks >> n & 1] if multicast else [own]
            ):
                told = signal >> RANK_SHIFT & 0xFF
                told = (rank & ~1 | told & 1) if paired else rank
                address = signal & (1 << RANK_SHIFT) - 1 | told << RANK_SHIFT
                place = barriers.place(lanes[:1], np.array([address]), "shared::cluster")
                found = barriers.at(int(place[0]), tile.made, lanes[:1])
                doer = Doer(tile.made, lanes, np.full(len(lanes), found.agent))
                rows = np.tile(box.fill, (len(lanes), 1))
                rows[valid] = spaces.read("global", doer.some(valid), box.outside[valid], box.width)
                if box.kind == "tf32":
                    rows = to_tf32(rows.view(np.float32)).view(np.uint8)
                spaces.write(space, doer, inside + (rank - own << RANK_SHIFT), rows)
                barriers.signal(found, bytes=-rows.size)

    site.emit(step)


@instruction("cp.async.bulk.tensor", "cp.reduce.async.bulk.tensor")
def copy_tile(site: Site) -> None:
    modifiers = site.modifiers
    first, second = (modifiers.one("global", "shared::cta", "shared::cluster") for _ in range(2))
    if second == "global" and first != "global" and "reduce" not in modifiers.name:
        _load(site, "shared::cluster")
        return
    if (first, second) != ("global", "shared::cta"):
        modifiers.refuse()
    modifiers.one("bulk_group")
    name = modifiers.one(*atomics.OPERATIONS) if "reduce" in modifiers.name else None
    tile = _Tile.of(site, *transfers.without_policy(site, 2))

    def step(registers: Registers, threads: Threads) -> None:
        spaces = threads.provided(Spaces)
        for lane, box, inside in tile.boxes(registers, threads):
            moved = box.inside.copy()
            moved[box.spill] = [
                spaces.memory.holds(each) for each in box.outside[box.spill].tolist()
            ]
            lanes, outside = np.full(np.count_nonzero(moved), lane), box.outside[moved]
            doer = Doer(tile.made, lanes, pending.agents(threads, pending.BULK, lanes))
            rows = spaces.read("shared", doer, inside[moved], box.width)
            doer = Doer(tile.made, lanes, doer.agents, atomic=bool(name))
            if name:
                update = atomics.updater(modifiers, name, box.kind.replace("tf32", "f32"))
                atomics.apply(spaces, "global", doer, outside, update, [rows])
            else:
                spaces.write("global", doer, outside, rows)

    site.emit(step)
