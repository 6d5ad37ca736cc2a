"""Loads and stores."""

from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ptx.clocks import joined
from passblame_runner.semantics.ptx.decoding import Address, Site, instruction
from passblame_runner.semantics.ptx.instructions.moves import SPACES
from passblame_runner.semantics.ptx.races import Doer
from passblame_runner.semantics.ptx.spaces import Spaces
from passblame_runner.semantics.ptx.threads import Registers, Threads
from passblame_runner.semantics.ptx.types import BITS, INTEGERS, bits_of, raw
from passblame_runner.semantics.turns import Unanswered

_KINDS = [*BITS, *INTEGERS, "f32", "f64", "b128"]
SCOPES = ("cta", "cluster", "gpu", "sys")
_CACHING = (
    *("weak", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "L1::no_allocate"),
    *(f"L{n}::evict_{when}" for n in (1, 2) for when in ("normal", "unchanged", "first", "last")),
    *(f"L2::{size}B" for size in (64, 128, 256)),
)


@dataclass(frozen=True)
class Pointer:
    space: str
    address: Address

    def addresses(self, registers: Registers, threads: Threads, lanes: Array) -> Array:
        return threads.of(self.address(registers), lanes)


def pointer(site: Site, text: str) -> Pointer:
    """Takes the modifier that names the space."""
    space = site.modifiers.has(*SPACES, "param::entry", "param::func") or "generic"
    if space.startswith("param"):
        variable = site.names.variable(site.base_of(text)[0])
        space = "global" if variable is None or site.names.is_static(variable) else "local"
    return Pointer("global" if space == "const" else space, site.address(text))


def without_policy(site: Site, *counts: int) -> list[str]:
    """The operands, less a cache policy at their end."""
    site.modifiers.ignore(*_CACHING)
    if not site.modifiers.has("L2::cache_hint"):
        return site.operands(*counts)
    *operands, policy = site.operands(*(count + 1 for count in counts))
    site.source(policy, "b64")
    return operands


def vector_length(site: Site) -> int:
    return int((site.modifiers.has("v2", "v4", "v8") or "v1")[1])


def poll(spaces: Spaces) -> None:
    spaces.polls, spaces.threads.polled = spaces.polls + 1, True
    if spaces.polls > spaces.threads.budget.polls:
        raise Unanswered("a loop waits for a write that never comes")


class _Released:
    """What the warps of each instance have released, through whichever flag."""

    def __init__(self, threads: Threads) -> None:
        self.told: Array = np.zeros((len(threads.ids), 1, 1), np.int32)


def pass_clocks(site: Site, order: str | None) -> None:
    """Only between warps that run apart. In lockstep, their order at an atomic is mere chance."""

    def step(registers: Registers, threads: Threads) -> None:
        if threads.apart:
            released, clocks, warps = (
                threads.state(_Released),
                threads.clocks,
                threads.warps(threads.on),
            )
            if order != "release":
                clocks.learn(warps, released.told)
            if order != "acquire":
                told = (clocks.published() * warps[..., None]).max(1, keepdims=True)
                released.told = joined(released.told, told)

    if order in ("acquire", "release", "acq_rel"):
        site.endings.append(step)


def _shape(site: Site) -> tuple[str, int, bool]:
    """The type, how many of it, and whether the access is meant to race."""
    order = site.modifiers.has("volatile", "relaxed", "acquire", "release")
    pass_clocks(site, order)
    site.modifiers.has(*SCOPES)
    kind, count = site.modifiers.one(*_KINDS), vector_length(site)
    if bits_of(kind) * count > 256:
        site.modifiers.refuse()
    return kind, count, bool(order)


@instruction("ld", "ldu")
def load(site: Site) -> None:
    (to, place), (kind, count, volatile) = without_policy(site, 2), _shape(site)
    where, dtype, made = pointer(site, place), raw(bits_of(kind)), site.instruction
    targets = [site.target(each, kind, wider=True) for each in site.vector(to, count)]
    width = dtype.itemsize * count

    def step(registers: Registers, threads: Threads) -> None:
        lanes, spaces, address = threads.lanes, threads.provided(Spaces), where.address(registers)
        if volatile:
            poll(spaces)
        fixed = address.size == 1 and where.space == "global"
        if fixed and (rows := spaces.memory.constant(address.item(), width)) is not None:
            values = rows.view(dtype)[:, None, None]
        else:
            doer = Doer(made, lanes, atomic=volatile)
            rows = spaces.read(where.space, doer, threads.of(address, lanes), width)
            values = threads.spread(rows.view(dtype), lanes)
        for slot, value in zip(targets, values, strict=True):
            registers[slot] = value

    site.emit(step)


def rows_of(registers: Registers, threads: Threads, slots: list[int], bits: int) -> Array:
    """The registers of each running thread, side by side."""
    dtype = raw(bits)
    rows = np.empty((*threads.shape, len(slots)), dtype)
    for at, slot in enumerate(slots):
        rows[..., at] = registers[slot].view(dtype)
    rows = rows.reshape(-1, len(slots))
    return rows if threads.on is threads.all else rows.compress(threads.on.reshape(-1), 0)


@instruction("st")
def store(site: Site) -> None:
    (place, given), (kind, count, atomic) = without_policy(site, 2), _shape(site)
    where, bits, made = pointer(site, place), bits_of(kind), site.instruction
    sources = [site.source(each, kind, wider=True) for each in site.vector(given, count)]

    def step(registers: Registers, threads: Threads) -> None:
        lanes, rows = threads.lanes, rows_of(registers, threads, sources, bits).view(np.uint8)
        doer, addresses = (
            Doer(made, lanes, atomic=atomic),
            where.addresses(registers, threads, lanes),
        )
        threads.provided(Spaces).write(where.space, doer, addresses, rows)

    site.emit(step)
