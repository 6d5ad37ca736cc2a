"""The tensor cores of sm_80 and sm_90, and the loads and stores that feed them."""

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ptx import operands, pending
from passblame_runner.semantics.ptx.decoding import Site, instruction
from passblame_runner.semantics.ptx.instructions import transfers
from passblame_runner.semantics.ptx.operands import WIDTHS, Fragments
from passblame_runner.semantics.ptx.pending import WARP_GROUP
from passblame_runner.semantics.ptx.races import Doer
from passblame_runner.semantics.ptx.spaces import Spaces
from passblame_runner.semantics.ptx.threads import WARP, Registers, Threads

_RESULTS = {"f16": 2, "f32": 4, "s32": 4, "f64": 8}
WORK_PER_PRODUCT, WORK_PER_RESULT = 40_000, 10


def collective(site: Site, warps: int = 1) -> None:
    site.modifiers.one("sync"), site.modifiers.one("aligned")
    site.together = warps * WARP


# For a shape with or without `.trans`: the bytes of a matrix's rows as they are split up, the order
# of those axes that leads to (register, lane, byte), and the rows of a matrix.
_TILES = {
    ("m8n8", "b16", False): ((8, 4, 4), (0, 1, 2), 8),
    ("m8n8", "b16", True): ((4, 2, 8, 2), (2, 0, 1, 3), 8),
    ("m16n16", "b8", True): ((4, 4, 2, 8), (2, 3, 0, 1), 16),
    ("m16n8", "b8", True): ((4, 2, 2, 8), (3, 0, 2, 1), 8),
}


@instruction("ldmatrix", "stmatrix")
def move_matrices(site: Site) -> None:
    collective(site)
    modifiers, loads, made = site.modifiers, site.modifiers.name == "ldmatrix", site.instruction
    form = (
        modifiers.one("m8n8", "m16n16", "m16n8"),
        modifiers.one("b16", "b8"),
        bool(modifiers.has("trans")),
    )
    split, order, rows = _TILES.get(form) or modifiers.refuse()
    count = int(modifiers.one("x1", "x2", "x4")[1]) * rows // 8
    if count > 4:
        modifiers.refuse()
    values, place = site.operands(2)[:: 1 if loads else -1]
    where = transfers.pointer(site, place)
    slots = (site.targets if loads else site.sources)(values, "b32", count)
    # Which of a warp's bytes in memory each byte of its registers is.
    index = np.arange(128 * count).reshape(-1, *split).transpose(0, *(1 + n for n in order))
    index = index.reshape(count, WARP, 4).transpose(1, 0, 2).ravel()
    back = np.argsort(index)

    def step(registers: Registers, threads: Threads) -> None:
        lanes, spaces = threads.lanes, threads.provided(Spaces)
        naming = lanes.reshape(-1, WARP)[:, : 8 * count].ravel()
        doer, addresses = Doer(made, naming), where.addresses(registers, threads, naming)
        if not loads:
            data = transfers.rows_of(registers, threads, slots, 32).view(np.uint8)
            data = data.reshape(-1, len(index)).take(back, 1).reshape(-1, 16)
            spaces.write(where.space, doer, addresses, data)
            return
        data = spaces.read(where.space, doer, addresses, 16).reshape(-1, len(index)).take(index, 1)
        found = threads.spread(data.view(np.uint32).reshape(-1, count), lanes)
        for slot, value in zip(slots, found, strict=True):
            registers[slot] = value

    site.emit(step)


def _shape(site: Site) -> tuple[int, int, int]:
    found = site.modifiers.like(r"m(8|16|64)n(\d{1,3})k(\d{1,3})") or site.modifiers.refuse()
    if int(found[2]) % 8 or not int(found[2]) or not int(found[3]):
        site.modifiers.refuse()
    return int(found[1]), int(found[2]), int(found[3])


def _registers(kind: str, values: int) -> tuple[str, int]:
    """Their type, and how many a lane needs for its share of so many values."""
    size = 8 if kind == "f64" else 4
    return f"b{8 * size}", values * (WIDTHS | _RESULTS)[kind] // size // WARP or -1


def _run(kind: str) -> int:
    """A lane holds two neighbouring results of each tile, in so many registers."""
    return 1 if kind == "f16" else 2


@instruction("mma")
def multiply(site: Site) -> None:
    collective(site)
    modifiers, (m, n, k) = site.modifiers, _shape(site)
    modifiers.one("row"), modifiers.one("col"), modifiers.has("rn")
    saturates = bool(modifiers.has("satfinite"))
    d, a, b, c = (modifiers.one(*kinds) for kinds in (_RESULTS, WIDTHS, WIDTHS, _RESULTS))
    if m > 16 or n != 8 or WIDTHS[a] != WIDTHS[b] or (m, a) == (8, "f16"):
        modifiers.refuse()
    to, left, right, added = site.operands(4)
    lefts, rights = (
        site.sources(left, *_registers(a, m * k)),
        site.sources(right, *_registers(b, n * k)),
    )
    sums, targets = (
        site.sources(added, *_registers(c, m * n)),
        site.targets(to, *_registers(d, m * n)),
    )

    def step(registers: Registers, threads: Threads) -> None:
        own = Fragments(registers, threads)
        threads.budget.spend(WORK_PER_PRODUCT + 4 * WORK_PER_RESULT * len(own.warps) * m * n)
        product = own.read(lefts, a, m) @ own.read(rights, b, n).swapaxes(1, 2)
        total = product + own.read(sums, c, m, _run(c))
        own.write(targets, operands.as_type(total, d, saturates), _run(d))

    site.emit(step)


def _from_shared(
    threads: Threads,
    site: Site,
    descriptors: Array,
    warps: Array,
    kind: str,
    rows: int,
    transposed: bool,
) -> Array:
    """A matrix for each warp group. The read may start once the first of its warps has come."""
    firsts, clocks = warps[::WARP_GROUP] * WARP, threads.clocks
    given = threads.of(descriptors.view(np.uint64), firsts).tolist()
    addresses = np.concatenate(
        [operands.pieces(each, rows, WIDTHS[kind], transposed) for each in given]
    )
    lanes = firsts.repeat(len(addresses) // len(firsts))
    agents = pending.agents(threads, pending.DOTS, lanes)
    known = (
        clocks.known.reshape(-1, WARP_GROUP, clocks.known.shape[-1]).min(1).repeat(WARP_GROUP, 0)
    )
    data = threads.provided(Spaces).read(
        "shared", Doer(site.instruction, lanes, agents, known), addresses, 16
    )
    return operands.from_pieces(data, kind, rows, transposed)


@instruction("wgmma.mma_async")
def multiply_in_groups(site: Site) -> None:
    collective(site, WARP_GROUP)
    modifiers, (m, n, k) = site.modifiers, _shape(site)
    saturates = bool(modifiers.has("satfinite"))
    d, a, b = (modifiers.one(*kinds) for kinds in (_RESULTS, WIDTHS, WIDTHS))
    if m != 64 or {k * WIDTHS[a], k * WIDTHS[b]} != {operands.DEPTH_BYTES}:
        modifiers.refuse()
    held = any(each[:1] == "{" for each in site.instruction.operands[1:2])
    extras = 0 if d == "s32" else 2 + (2 - held) * (WIDTHS[a] == 2)
    to, left, right, keeps, *rest = site.operands(4 + extras)
    flags = [site.number(each) for each in rest]
    if not set(flags[:2]) <= {1, -1} or not set(flags[2:]) <= {0, 1}:
        site.refuse(", ".join(rest))
    negated, turned = flags[:2] in ([1, -1], [-1, 1]), [False, False, *map(bool, flags[2:])][-2:]
    lefts = site.sources(left, "b32", 4) if held else [site.source(left, "b64")]
    descriptor, adds = site.source(right, "b64"), site.source(keeps, "pred")
    sums = site.sources(to, *_registers(d, 16 * n))
    site.targets(to, "b32")

    def step(registers: Registers, threads: Threads) -> None:
        own = Fragments(registers, threads)
        warps = own.warps
        threads.budget.spend(WORK_PER_PRODUCT + WORK_PER_RESULT * len(warps) * 16 * n)
        if held:
            first = own.read(lefts, a, 16).reshape(-1, m, k)
        else:
            first = _from_shared(threads, site, registers[lefts[0]], warps, a, m, turned[0])
        second = _from_shared(threads, site, registers[descriptor], warps, b, n, turned[1])
        total = ((-first if negated else first) @ second.swapaxes(1, 2)).reshape(-1, 16, n)
        if (adding := threads.of(registers[adds], warps * WARP)).any():
            old = own.read(sums, d, 16, _run(d))
            total += old if adding.all() else np.where(adding[:, None, None], old, 0)
        own.write(sums, operands.as_type(total, d, saturates), _run(d))

    site.emit(step)


@instruction("wgmma.commit_group")
def commit(site: Site) -> None:
    collective(site)
    site.operands(0)
    pending.commit(site, pending.DOTS)


@instruction("wgmma.wait_group")
def wait(site: Site) -> None:
    collective(site)
    pending.wait(site, pending.DOTS, site.number(site.operands(1)[0]), WARP_GROUP)
