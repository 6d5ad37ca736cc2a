"""`atom` and `red`. Threads that meet at one address go in the order of their lanes."""

import zlib
from collections.abc import Callable

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ptx import rounding
from passblame_runner.semantics.ptx.decoding import Modifiers, Site, instruction
from passblame_runner.semantics.ptx.instructions import transfers
from passblame_runner.semantics.ptx.instructions.floats import encoded
from passblame_runner.semantics.ptx.races import Doer
from passblame_runner.semantics.ptx.spaces import Spaces
from passblame_runner.semantics.ptx.threads import Registers, Threads
from passblame_runner.semantics.ptx.types import (
    BITS,
    DTYPES,
    FLOATS,
    INTEGERS,
    bits_of,
    decoded,
    raw,
)

Update = Callable[..., Array]  # from what memory holds and the operands, all as rows of bytes
_KINDS = [*BITS, *INTEGERS, *FLOATS, "f16x2", "bf16x2"]
_ON_FLOATS: dict[str, Update] = {"add": np.add, "min": np.fmin, "max": np.fmax}
OPERATIONS: dict[str, Update] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, most: np.where(old >= most, 0, old + 1).astype(old.dtype),
    "dec": lambda old, most: np.where((old == 0) | (old > most), most, old - 1),
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: old ^ (old ^ new) * (old == expected),
}
WORK_PER_TURN = 20_000


def updater(modifiers: Modifiers, name: str, kind: str, flushes: bool = False) -> Update:
    if (single := kind.removesuffix("x2")) not in FLOATS:
        plain, dtype = OPERATIONS[name], DTYPES[kind]
        return lambda *rows: plain(*(each.view(dtype) for each in rows)).view(np.uint8)
    function, format = _ON_FLOATS.get(name) or modifiers.refuse(), FLOATS[single]
    flush = rounding.flushed if flushes else np.asarray

    def update(*rows: Array) -> Array:
        result = function(*(flush(decoded(each.view(format.raw), single)) for each in rows))
        return encoded(flush(format.round(result)), format).view(np.uint8)

    return update


def apply(
    spaces: Spaces, space: str, doer: Doer, addresses: Array, update: Update, given: list[Array]
) -> Array:
    """Returns what each lane found there."""
    threads, width = spaces.threads, given[0].shape[1]
    found, left = np.zeros_like(given[0]), np.zeros_like(given[0])
    for place in spaces.places(space, doer, addresses, width, True):
        rows = np.arange(len(addresses)) if place.rows is None else place.rows
        places, group, counts = np.unique(place.at, return_inverse=True, return_counts=True)
        held, order = place.region.peek(places, width), np.argsort(group, kind="stable")
        firsts = np.cumsum(counts) - counts
        threads.budget.spend(WORK_PER_TURN * int(counts.max()))
        for turn in range(counts.max()):
            some = np.flatnonzero(counts > turn)
            own = rows[order[firsts[some] + turn]]
            found[own] = held[some]
            held[some] = left[own] = update(found[own], *(each[own] for each in given))
        if (held != place.region.peek(places, width)).any():
            spaces.polls = 0
        elif doer.instruction.opcode.startswith("atom"):
            transfers.poll(spaces)
        place.region.write(threads, doer.some(rows), place.at, left[rows])
    return found


@instruction("atom", "red")
def atomic(site: Site) -> None:
    modifiers, returns, made = site.modifiers, site.modifiers.name == "atom", site.instruction
    transfers.pass_clocks(site, modifiers.has("relaxed", "acquire", "release", "acq_rel"))
    modifiers.ignore("noftz", *transfers.SCOPES)
    name, kind = modifiers.one(*OPERATIONS), modifiers.one(*_KINDS)
    count, bits = transfers.vector_length(site), bits_of(kind)
    operands = transfers.without_policy(site, 2 + returns + (name == "cas"))
    where = transfers.pointer(site, operands[returns])
    sources = [site.sources(each, kind, count) for each in operands[1 + returns :]]
    targets = site.targets(operands[0], kind, count) if returns else []
    update = updater(modifiers, name, kind, kind == "f32" and not where.space.startswith("shared"))
    if bits * count > 128:
        modifiers.refuse()

    def step(registers: Registers, threads: Threads) -> None:
        lanes, spaces = threads.lanes, threads.provided(Spaces)
        given = [
            transfers.rows_of(registers, threads, each, bits).view(np.uint8) for each in sources
        ]
        addresses = where.addresses(registers, threads, lanes)
        if name == "exch":
            spaces.memory.exchanged = zlib.crc32(given[0].tobytes(), spaces.memory.exchanged)
        found = apply(spaces, where.space, Doer(made, lanes, atomic=True), addresses, update, given)
        for slot, value in zip(targets, threads.spread(found.view(raw(bits)), lanes), strict=False):
            registers[slot] = value

    site.emit(step)
