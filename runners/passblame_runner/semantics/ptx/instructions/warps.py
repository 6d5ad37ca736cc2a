"""What the threads of a warp tell each other without memory."""

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ptx.decoding import Site, instruction
from passblame_runner.semantics.ptx.threads import WARP, Registers, Threads
from passblame_runner.semantics.ptx.types import DTYPES

_LANES = np.arange(WARP)
_REDUCTIONS = {
    "add": np.add,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def _by_warp(threads: Threads, value: Array) -> Array:
    return threads.full(value).reshape(-1, WARP)


def _members(site: Site, text: str) -> int:
    """The slot of a mask of lanes. With all of them in it, the whole warp has to be there."""
    if site.names.register(text) is None and site.number(text) % (1 << WARP) == (1 << WARP) - 1:
        site.together = WARP
    return site.source(text, "b32")


def _taking_part(threads: Threads, members: Array) -> Array:
    """By warp, by the lane that asks, and by the lane that is asked."""
    named = members.view(np.uint32)
    named = named.reshape(1, 1, 1) if named.size == 1 else _by_warp(threads, named)[..., None]
    return np.asarray((named >> _LANES & 1 == 1) & threads.on.reshape(-1, 1, WARP))


def _to_lanes(threads: Threads, values: Array) -> Array:
    return np.broadcast_to(values, (len(values), WARP)).reshape(threads.shape)


def _shuffled(mode: str, b: Array, c: Array) -> tuple[Array, Array]:
    """The lane that each reads, and whether that is the one it asked for."""
    b, segment = b & 31, c >> 8 & 31
    last = _LANES & segment | c & 31 & ~segment
    wanted = {"up": _LANES - b, "down": _LANES + b, "bfly": _LANES ^ b}.get(
        mode, _LANES & segment | b & ~segment
    )
    valid = wanted >= last if mode == "up" else wanted <= last
    return np.where(valid, wanted, _LANES), valid


@instruction("shfl.sync")
def shuffle(site: Site) -> None:
    mode, kind = site.modifiers.one("up", "down", "bfly", "idx"), site.modifiers.one("b32")
    to, *given, members = site.operands(5)
    value, b, c = (site.source(each, kind) for each in given)
    _members(site, members)
    first, _, second = (each.strip() for each in to.partition("|"))
    target, flag = site.target(first, kind), site.target(second, "pred") if second else None
    known: dict[tuple[int, int], tuple[Array, Array]] = {}

    def step(registers: Registers, threads: Threads) -> None:
        values, by, bounds = _by_warp(threads, registers[value]), registers[b], registers[c]
        if by.size == bounds.size == 1:
            key = by.view(np.int32).item(), bounds.view(np.int32).item()
            if key not in known:
                known[key] = _shuffled(mode, *map(np.array, key))
            lanes, valid = known[key]
            registers[target] = values.take(lanes, 1).reshape(threads.shape)
        else:
            by, bounds = (_by_warp(threads, each.view(np.int32)) for each in (by, bounds))
            lanes, valid = _shuffled(mode, by, bounds)
            registers[target] = np.take_along_axis(values, lanes, 1).reshape(threads.shape)
        if flag is not None:
            registers[flag] = np.broadcast_to(valid, values.shape).reshape(threads.shape)

    site.emit(step)


def _as_mask(flags: Array) -> Array:
    return np.packbits(flags, axis=-1, bitorder="little").view(np.uint32)[..., 0]


@instruction("vote.sync")
def vote(site: Site) -> None:
    mode, (to, given, mask) = site.modifiers.one("all", "any", "uni", "ballot"), site.operands(3)
    source, members = site.source(given, "pred"), _members(site, mask)
    target = site.target(to, site.modifiers.one("b32" if mode == "ballot" else "pred"))

    def step(registers: Registers, threads: Threads) -> None:
        asked = _taking_part(threads, registers[members])
        votes = _by_warp(threads, registers[source])[:, None]
        yes, no = _as_mask(asked & votes), _as_mask(asked & ~votes)
        found = {"ballot": yes, "any": yes != 0, "all": no == 0, "uni": (yes == 0) | (no == 0)}
        registers[target] = _to_lanes(threads, found[mode])

    site.emit(step)


@instruction("match.any.sync")
def match(site: Site) -> None:
    kind, (to, given, mask) = site.modifiers.one("b32", "b64"), site.operands(3)
    source, members, target = site.source(given, kind), _members(site, mask), site.target(to, "b32")

    def step(registers: Registers, threads: Threads) -> None:
        values = _by_warp(threads, registers[source].view(DTYPES[kind]))
        equal = values[:, None] == values[..., None]
        registers[target] = _to_lanes(
            threads, _as_mask(equal & _taking_part(threads, registers[members]))
        )

    site.emit(step)


@instruction("redux.sync")
def reduce(site: Site) -> None:
    name, kind = site.modifiers.one(*_REDUCTIONS), site.modifiers.one("u32", "s32", "b32", "f32")
    function, (to, given, mask) = _REDUCTIONS[name], site.operands(3)
    if kind == "f32" and name not in ("min", "max"):
        site.modifiers.refuse()
    if kind == "f32" and site.modifiers.has("NaN"):
        function = np.minimum if name == "min" else np.maximum
    sizes = kind == "f32" and site.modifiers.has("abs")
    source, members, target = site.source(given, kind), _members(site, mask), site.target(to, kind)
    dtype = DTYPES[kind]

    def step(registers: Registers, threads: Threads) -> None:
        asked = _taking_part(threads, registers[members])
        values = _by_warp(threads, registers[source].view(dtype))[:, None]
        values = np.abs(values) if sizes else values
        # A lane that takes no part gives what changes nothing.
        any_member = np.take_along_axis(values, asked.argmax(-1)[..., None], -1)
        neutral = dtype.type(0) if name in ("add", "xor") else any_member
        found = function.reduce(np.where(asked, values, neutral), axis=-1, dtype=dtype)
        registers[target] = _to_lanes(threads, found)

    site.emit(step)


@instruction("elect.sync")
def elect(site: Site) -> None:
    to, mask = site.operands(2)
    members, (first, _, second) = _members(site, mask), to.partition("|")
    leader, chosen = site.target(first.strip(), "b32"), site.target(second.strip(), "pred")

    def step(registers: Registers, threads: Threads) -> None:
        lowest = _taking_part(threads, registers[members]).argmax(-1)
        registers[leader] = _to_lanes(threads, lowest.astype(np.uint32))
        registers[chosen] = _to_lanes(threads, lowest == _LANES)

    site.emit(step)


@instruction("activemask")
def active_mask(site: Site) -> None:
    target = site.target(site.operands(1)[0], site.modifiers.one("b32"))

    def step(registers: Registers, threads: Threads) -> None:
        registers[target] = _to_lanes(threads, _as_mask(threads.on.reshape(-1, 1, WARP)))

    site.emit(step)


@instruction("bar.warp.sync")
def meet(site: Site) -> None:
    _members(site, site.operands(1)[0])
