"""Global, shared and local memory: from a thread's address to a place in a region."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics import spans
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.memory import Memory
from passblame_runner.semantics.model import Storage
from passblame_runner.semantics.ptx.names import RANK_SHIFT, SHARED_START
from passblame_runner.semantics.ptx.races import Doer
from passblame_runner.semantics.ptx.regions import History, Region
from passblame_runner.semantics.ptx.signals import Store
from passblame_runner.semantics.ptx.syntax import Instruction
from passblame_runner.semantics.ptx.threads import Threads, Trap

# Where shared and local memory lie among generic addresses.
WINDOWS = {"shared": 0x7E << 56, "local": 0x7D << 56}
SHARED, TENSOR = "shared memory", "tensor memory"
# What nobody has written there. It is a large finite number in every float type.
LITTER = 0x7B
SMALL = 1 << 20  # bytes of a storage that is copied whole
_ALIGN = 256
_OFFSET = (1 << RANK_SHIFT) - 1


@dataclass(frozen=True)
class Stray:
    """An access outside every allocation."""

    instruction: Instruction
    writes: bool
    where: str

    def __str__(self) -> str:
        return f"{'writes' if self.writes else 'reads'} {self.where}"


class Allocation(Region):
    """A copy of a storage, made page by page."""

    def __init__(self, name: str, storage: Storage, history: History) -> None:
        self.storage, size = storage, len(storage.data)
        self.start = storage.address - storage.address % _ALIGN
        lead = storage.address - self.start
        super().__init__(name, np.zeros(-(-(lead + size) // _ALIGN) * _ALIGN, np.uint8), history)
        self.bytes = self.data[lead : lead + size]
        self.pages = np.full(spans.count_pages(size), size <= SMALL)
        self.stores: list[Store] = []
        if size <= SMALL:
            self.bytes[:] = storage.data

    def fetch(self, addresses: Array, width: int) -> None:
        if len(self.bytes) > SMALL:
            offsets = addresses - self.storage.address
            pages = np.append(offsets, offsets + width - 1) // spans.PAGE
            self._copy(pages)

    def holding(self, parts: Iterable[slice]) -> Array:
        """Its bytes, of which at least these are there."""
        for part in parts:
            self._copy(np.arange(part.start // spans.PAGE, spans.count_pages(part.stop)))
        return self.bytes

    def _copy(self, pages: Array) -> None:
        for page in np.unique(pages[~self.pages[pages]]).tolist():
            part = slice(page * spans.PAGE, (page + 1) * spans.PAGE)
            self.bytes[part], self.pages[page] = self.storage.data[part], True

    def write(self, threads: Threads, doer: Doer, at: Array, rows: Array) -> None:
        clocks = threads.clocks
        self.stores.append(
            Store(self.name, doer, threads.ids, clocks.now, clocks.known, at, rows.shape[1])
        )
        super().write(threads, doer, at, rows)

    def last_store(self, address: int) -> Instruction | None:
        place = address - self.start
        hits = (
            each.doer.instruction
            for each in reversed(self.stores)
            if ((each.at <= place) & (place < each.at + each.width)).any()
        )
        return next(hits, None)


class GlobalMemory:
    """It outlasts a batch."""

    def __init__(
        self, memory: Memory, own: list[Storage], constants: int, history: History
    ) -> None:
        """`own` are the storages that no argument reaches. The first starts with `constants`."""
        self._memory, self.history, self._constants = memory, history, constants
        self._own = [Allocation("its scratch memory", each, history) for each in own]
        self.allocations: list[Allocation] = []
        self.strays: dict[bool, Stray] = {}  # the first read and the first write
        self.exchanged = 0  # a digest of all that atomic exchanges put, of which any may come last

    def constant(self, address: int, width: int) -> Array | None:
        """The bytes there, if it is a parameter's address."""
        static = self._own[0]
        offset = address - static.storage.address
        return static.bytes[offset:][:width] if 0 <= offset <= self._constants - width else None

    def leaves_the_same(self, other: "GlobalMemory") -> bool:
        ours, theirs = (
            {each.storage.address: each for each in side.allocations if each.stores}
            for side in (self, other)
        )
        for address in ours.keys() & theirs.keys():
            one, two = ours[address], theirs[address]
            parts = [slice(*ends) for ends in spans.of_pages(one.pages | two.pages, len(one.bytes))]
            a, b = one.holding(parts), two.holding(parts)
            if not all(np.array_equal(a[part], b[part]) for part in parts):
                return False
        return ours.keys() == theirs.keys()

    def holds(self, address: int) -> bool:
        return self._find(address) is not None

    def _find(self, address: int) -> Allocation | None:
        for each in (*self._own, *self.allocations):
            if 0 <= address - each.storage.address < len(each.bytes):
                return each
        if (buffer := self._memory.find(address)) is None:
            return None
        self.allocations.append(Allocation(f"`{buffer.whole.name}`", buffer.storage, self.history))
        return self.allocations[-1]

    def places(self, doer: Doer, addresses: Array, width: int, writes: bool) -> Iterator["Place"]:
        # LLVM makes a narrow atomic on the word that holds it, which may end past the tensor.
        needed = 1 if width == 4 and (doer.atomic or not writes) else width
        rows: Array | None = None
        while len(addresses):
            low = int(addresses.min())
            found = self._find(low)
            end = found.storage.address + len(found.bytes) - needed if found else low - 1
            if found and int(addresses.max()) <= end:
                found.fetch(addresses, needed)
                yield Place(found, addresses - found.start, rows)
                return
            rows = np.arange(len(addresses)) if rows is None else rows
            done = addresses <= end
            if found and done.any():
                found.fetch(addresses[done], needed)
                yield Place(found, addresses[done] - found.start, rows[done])
            else:
                self.strays.setdefault(writes, Stray(doer.instruction, writes, self._near(low)))
                starts = (start for start in self._memory.buffers if start > low)
                done = addresses < min(starts, default=int(addresses.max()) + 1)
            rows, addresses = rows[~done], addresses[~done]

    def _near(self, address: int) -> str:
        gaps = [
            (
                max(start - address, address - start - len(buffer.data) + 1, 0),
                address < start,
                buffer,
            )
            for start, buffer in self._memory.buffers.items()
        ]
        if not gaps:
            return "outside every tensor"
        gap, below, buffer = min(gaps, key=lambda each: each[0])
        if gap > 1 << 20:
            return "far outside every tensor"
        return f"{'before the start' if below else 'past the end'} of `{buffer.whole.name}`"


@dataclass(slots=True)
class Place:
    region: Region
    at: Array
    rows: Array | None  # which of the addresses these are, if not all


class Spaces:
    """The memory that one batch sees."""

    def __init__(self, threads: Threads, memory: GlobalMemory, shared: int, local: int) -> None:
        """`shared` and `local` are the ends of those spaces, for a block and for a thread."""
        self.threads, self.memory, self.history = threads, memory, memory.history
        self._shared_end, self.shared_size = shared, -(-shared // 1024) * 1024 + 1024
        blocks = len(threads.ids) * threads.blocks
        self.shared = Region(
            SHARED, np.full(blocks * self.shared_size, LITTER, np.uint8), self.history
        )
        self._local_end, self._local_size = local, -(-local // 32) * 32
        data = np.zeros(threads.all.size * self._local_size, np.uint8)
        self._local = Region("local memory", data, History(searching=False))
        self.polls = 0  # since global memory last changed

    def in_shared(self, lanes: Array, addresses: Array, cluster: bool = False) -> Array:
        """Places in the region. Unless `cluster`, each lane means its own block."""
        threads = self.threads
        block = lanes // threads.geometry.block
        if cluster and threads.blocks > 1:
            block = (
                block - block % threads.blocks + (addresses >> RANK_SHIFT & 0xFF) % threads.blocks
            )
        return np.asarray(block * self.shared_size + (addresses & _OFFSET))

    def places(
        self, space: str, doer: Doer, addresses: Array, width: int, writes: bool
    ) -> Iterator[Place]:
        instruction = doer.instruction
        if not len(addresses):
            return
        if int(np.bitwise_or.reduce(addresses)) & width - 1:
            raise Trap(f"accesses {width} bytes at a misaligned address", instruction)
        if space == "global":
            yield from self.memory.places(doer, addresses, width, writes)
        elif space == "local":
            offsets = addresses & 0xFFFFFFFF
            if int(offsets.max()) + width > self._local_end:
                raise Trap("accesses local memory out of bounds", instruction)
            yield Place(self._local, doer.lanes * self._local_size + offsets, None)
        elif space == "generic":
            yield from self._generic(doer, addresses, width, writes)
        else:
            offsets = addresses & _OFFSET
            # A read of a little too much is what small tiles are loaded with, and does no harm.
            end = self._shared_end if writes else self.shared_size
            if int(offsets.max()) + width > end or (writes and int(offsets.min()) < SHARED_START):
                if writes or doer.agents is None:
                    verb = "writes" if writes else "reads"
                    raise Trap(f"{verb} outside the shared memory that it asks for", instruction)
                addresses = np.where(offsets + width > end, addresses - offsets, addresses)
            at = self.in_shared(doer.lanes, addresses, space == "shared::cluster")
            yield Place(self.shared, at, None)

    def _generic(self, doer: Doer, addresses: Array, width: int, writes: bool) -> Iterator[Place]:
        shared, local = (addresses >> 32 == WINDOWS[each] >> 32 for each in ("shared", "local"))
        for space, chosen in (
            ("shared::cluster", shared),
            ("local", local),
            ("global", ~shared & ~local),
        ):
            rows = np.flatnonzero(chosen)
            for place in self.places(space, doer.some(rows), addresses[rows], width, writes):
                yield Place(
                    place.region, place.at, rows if place.rows is None else rows[place.rows]
                )

    def read(self, space: str, doer: Doer, addresses: Array, width: int) -> Array:
        """A row of bytes for each address. Outside every allocation there are zeros."""
        found = np.zeros((len(addresses), width), np.uint8)
        for place in self.places(space, doer, addresses, width, False):
            if place.rows is None:
                return place.region.read(self.threads, doer, place.at, width)
            found[place.rows] = place.region.read(
                self.threads, doer.some(place.rows), place.at, width
            )
        return found

    def write(self, space: str, doer: Doer, addresses: Array, rows: Array) -> None:
        self.polls *= space != "global"
        for place in self.places(space, doer, addresses, rows.shape[1], True):
            if place.rows is None:
                place.region.write(self.threads, doer, place.at, rows)
            else:
                place.region.write(self.threads, doer.some(place.rows), place.at, rows[place.rows])
