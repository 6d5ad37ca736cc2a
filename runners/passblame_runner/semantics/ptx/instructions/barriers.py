"""Barriers and mbarriers."""

from collections.abc import Callable

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ptx.barriers import Barrier, Barriers, Mbarriers, groups
from passblame_runner.semantics.ptx.clocks import widened
from passblame_runner.semantics.ptx.decoding import Site, instruction
from passblame_runner.semantics.ptx.instructions import transfers
from passblame_runner.semantics.ptx.threads import WARP, Registers, Threads

_ORDERS = ("release", "acquire", "relaxed", "cta", "cluster")
Places = Callable[[Registers, Threads, Array], Array]


@instruction("bar", "barrier")
def barrier(site: Site) -> None:
    site.modifiers.ignore("cta", "aligned")
    waits, site.together = site.modifiers.one("sync", "arrive") == "sync", WARP
    number, *count = (site.source(each, "u32") for each in site.operands(1 + (not waits), 2))

    def each_barrier(
        registers: Registers, threads: Threads, on: Array
    ) -> list[tuple[Barrier, Array]]:
        numbers, barriers = registers[number].view(np.uint32), threads.state(Barriers)
        if numbers.size == 1:
            return [(barriers.named(numbers.item()), on)]
        used = np.unique(threads.full(numbers)[on]).tolist()
        return [(barriers.named(each), on & (numbers == each)) for each in used]

    def arrive(registers: Registers, threads: Threads) -> None:
        on = threads.on
        for named, threads.on in each_barrier(registers, threads, on):  # noqa: B020
            wanted = (threads.uniform(registers[slot], "a barrier's count") for slot in count)
            named.arrive(next(wanted, 0) // WARP, waits)
        threads.on = on

    def leaving(registers: Registers, threads: Threads, on: Array) -> Array:
        first, *rest = (named.leaving(some) for named, some in each_barrier(registers, threads, on))
        return np.logical_or.reduce([first, *rest]) if rest else first

    site.emit(arrive)
    site.after = leaving if waits else None


@instruction("barrier.cluster")
def cluster_barrier(site: Site) -> None:
    site.modifiers.ignore("aligned", *_ORDERS)
    site.operands(0)
    site.together = WARP
    if site.modifiers.one("arrive", "wait") == "arrive":
        site.emit(lambda registers, threads: threads.state(Barriers).cluster.arrive())
    else:
        site.after = lambda registers, threads, on: threads.state(Barriers).cluster.leaving(on)


def mbarrier_at(site: Site, text: str) -> Places:
    site.modifiers.ignore(*_ORDERS)
    site.modifiers.one("b64")
    where = transfers.pointer(site, text)
    return lambda registers, threads, lanes: threads.state(Mbarriers).place(
        lanes, where.addresses(registers, threads, lanes), where.space
    )


def _numbers(registers: Registers, threads: Threads, slot: int, lanes: Array) -> Array:
    return threads.of(registers[slot].view(np.uint32), lanes)


@instruction("mbarrier.init")
def start(site: Site) -> None:
    address, given = site.operands(2)
    places, count = mbarrier_at(site, address), site.source(given, "u32")

    def step(registers: Registers, threads: Threads) -> None:
        lanes = threads.lanes
        counts = _numbers(registers, threads, count, lanes)
        for place, some in groups(places(registers, threads, lanes)):
            threads.state(Mbarriers).start(place, int(counts[some[0]]), int(lanes[some[0]]))

    site.emit(step)


@instruction("mbarrier.inval")
def invalidate(site: Site) -> None:
    mbarrier_at(site, site.operands(1)[0])


def signal_from(
    site: Site, places: Places, arrivals: int | None, bytes: int | None, work: str | None = None
) -> None:
    """The counts are slots. With `work`, a thread signals once that kind of its work has ended."""
    made = site.instruction

    def step(registers: Registers, threads: Threads) -> None:
        lanes, barriers, clocks = threads.lanes, threads.state(Mbarriers), threads.clocks
        counts, sizes = (
            np.zeros(len(lanes), int) if slot is None else _numbers(registers, threads, slot, lanes)
            for slot in (arrivals, bytes)
        )
        first = clocks.agents(work) if work else 0
        told = clocks.published().reshape(-1, clocks.known.shape[-1])
        own = np.arange(len(told))
        told[own, first + own % clocks.warps] = clocks.now
        found = places(registers, threads, lanes)
        for targets in found.reshape(-1, len(lanes)):
            for place, some in groups(targets):
                if place >= 0:
                    barrier = barriers.at(place, made, lanes[some])
                    heard = told[lanes[some] // WARP].max(0)
                    barriers.signal(barrier, int(counts[some].sum()), int(sizes[some].sum()), heard)

    site.emit(step)


def to_blocks(site: Site, places: Places, text: str) -> Places:
    """A row of places for each block of the cluster, with -1 where a mask leaves it out."""
    mask = site.source(text, "b16", wider=True)

    def found(registers: Registers, threads: Threads, lanes: Array) -> Array:
        own, size = places(registers, threads, lanes), threads.state(Mbarriers).block_size
        ranks, masks = np.arange(threads.blocks)[:, None], threads.of(registers[mask], lanes)
        moved = own + (ranks - own // size % threads.blocks) * size
        return np.where(masks.view(np.uint16) >> ranks & 1, moved, -1)

    return found


@instruction("mbarrier.arrive")
def arrive(site: Site) -> None:
    expects = site.modifiers.has("expect_tx")
    multicast = bool(site.modifiers.has("multicast::cluster", "multicast::cluster::16b"))
    state, address, *rest = site.operands(2 + bool(expects) + multicast, 3 + multicast)
    if state != "_":
        site.target(state, "b64")  # only waits that are refused can read it
    places, one = mbarrier_at(site, address), site.names.constant(1, 32)
    places = to_blocks(site, places, rest.pop()) if multicast else places
    given = site.source(rest[0], "u32") if rest else one
    signal_from(site, places, one if expects else given, given if expects else None)


@instruction("mbarrier.expect_tx")
def expect(site: Site) -> None:
    address, given = site.operands(2)
    signal_from(site, mbarrier_at(site, address), None, site.source(given, "u32"))


@instruction("mbarrier.try_wait.parity", "mbarrier.test_wait.parity")
def wait(site: Site) -> None:
    """It waits for as long as it takes, so the loop around it runs once."""
    to, address, given, *_ = site.operands(3, 4)
    places, parity, made = mbarrier_at(site, address), site.source(given, "u32"), site.instruction
    target, true = site.target(to, "pred"), np.ones((1, 1), bool)

    def passing(registers: Registers, threads: Threads, on: Array) -> Array:
        lanes, barriers, clocks = np.flatnonzero(on), threads.state(Mbarriers), threads.clocks
        keys = (
            2 * places(registers, threads, lanes) + _numbers(registers, threads, parity, lanes) % 2
        )
        free, told = np.zeros(on.size, bool), np.zeros_like(clocks.known)
        for key, some in groups(keys):
            if (barrier := barriers.at(key // 2, made, lanes[some])).phases % 2 != key % 2:
                free[lanes[some]] = True
                warps = lanes[some] // WARP
                rows = told.reshape(-1, told.shape[-1])
                rows[warps] = np.maximum(rows[warps], widened(barrier.told, told.shape[-1]))
        if free.any():
            clocks.known = np.maximum(clocks.known, told)
        return free.reshape(on.shape)

    def step(registers: Registers, threads: Threads) -> None:
        registers[target] = true

    site.before = passing
    site.emit(step)
