"""Moves between registers and between kinds of address, and what has no effect on values."""

import numpy as np

from passblame_runner.semantics.model import FaultKind
from passblame_runner.semantics.ptx.decoding import Site, instruction
from passblame_runner.semantics.ptx.names import RANK_SHIFT
from passblame_runner.semantics.ptx.spaces import WINDOWS
from passblame_runner.semantics.ptx.threads import Registers, Threads, Trap
from passblame_runner.semantics.ptx.types import BITS, INTEGERS, bits_of, parts, raw

_KINDS = [*BITS, *INTEGERS, "pred", "f32", "f64", "b128"]
SPACES = ("global", "shared", "shared::cta", "shared::cluster", "local", "const", "param")


@instruction("mov")
def move(site: Site) -> None:
    kind, (to, given) = site.modifiers.one(*_KINDS), site.operands(2)
    sources, targets, bits = site.vector(given), site.vector(to), bits_of(kind)
    count = len(sources) * len(targets)
    if count == 1:
        source, target = site.source(given, kind), site.target(to, kind)

        def copy(registers: Registers, threads: Threads) -> None:
            registers[target] = registers[source]

        site.emit(copy)
        return
    if (
        kind[0] != "b"
        or min(len(sources), len(targets)) > 1
        or bits // count not in (8, 16, 32, 64)
    ):
        site.refuse(f"{to}, {given}")
    part, whole = raw(bits // count), raw(bits)
    read = site.sources(given, f"b{bits // len(sources)}")
    written = site.targets(to, f"b{bits // len(targets)}")

    def pack(registers: Registers, threads: Threads) -> None:
        values = [registers[slot] for slot in read]
        both = np.empty((*np.broadcast(*values).shape, count), part)
        for at, value in enumerate(values):
            both[..., at] = value.view(part)
        registers[written[0]] = both.view(whole)[..., 0]

    def unpack(registers: Registers, threads: Threads) -> None:
        both = parts(registers[read[0]], part)
        for at, slot in enumerate(written):
            registers[slot] = both[..., at]

    site.emit(pack if len(sources) > 1 else unpack)


@instruction("cvta")
def convert_address(site: Site) -> None:
    back, space = site.modifiers.has("to"), site.modifiers.one(*SPACES, "param::entry")
    kind, (to, given) = site.modifiers.one("u64"), site.operands(2)
    source, target = site.source(given, kind), site.target(to, kind)
    window = np.uint64(WINDOWS.get(space.partition("::")[0], 0))

    def convert(registers: Registers, threads: Threads) -> None:
        address = registers[source].view(np.uint64)
        registers[target] = address - window if back else address + window

    site.emit(convert)


@instruction("mapa")
def map_to_block(site: Site) -> None:
    site.modifiers.has("shared::cluster")
    kind, (to, given, block) = site.modifiers.one("u32", "u64"), site.operands(3)
    source, rank, target = (
        site.source(given, kind),
        site.source(block, "u32"),
        site.target(to, kind),
    )
    dtype = raw(bits_of(kind))
    rest = ~np.array([0xFF << RANK_SHIFT], dtype)

    def convert(registers: Registers, threads: Threads) -> None:
        ranks = registers[rank].view(np.uint32) << RANK_SHIFT
        registers[target] = registers[source].view(dtype) & rest | ranks

    site.emit(convert)


@instruction("createpolicy")
def cache_policy(site: Site) -> None:
    """Only caches read it."""
    site.modifiers.left.clear()
    site.target(site.operands(1, 2, 3, 4)[0], "b64")


@instruction(
    "fence",
    "membar",
    "griddepcontrol",
    "setmaxnreg",
    "nanosleep",
    "prefetch",
    "prefetchu",
    "cp.async.bulk.prefetch",
    "wgmma.fence",
    "tcgen05.fence::before_thread_sync",
    "tcgen05.fence::after_thread_sync",
    "tcgen05.relinquish_alloc_permit",
)
def nothing(site: Site) -> None:
    """With no caches and no clock, none of their forms does anything."""
    site.modifiers.left.clear()


def _ends(site: Site, message: str) -> None:
    def end(registers: Registers, threads: Threads) -> None:
        raise Trap(message, site.instruction, FaultKind.FAILED_ASSERTION)

    site.emit(end)


@instruction("trap")
def trap(site: Site) -> None:
    _ends(site, "traps")


@instruction("call")
def call_outside(site: Site) -> None:
    """Of a function that the driver provides."""
    site.modifiers.has("uni")
    name = next((each for each in site.operands(1, 2, 3) if each[:1] != "("), "")
    if name == "__assertfail":
        _ends(site, "fails an assertion")
    elif name != "vprintf":
        site.refuse(name)
