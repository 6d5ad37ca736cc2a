"""Where a load, store or atomic points, and whether it may."""

from dataclasses import dataclass, field

import numpy as np

from passblame_runner.semantics import spans
from passblame_runner.semantics.access import Access
from passblame_runner.semantics.affine import Affine, dense
from passblame_runner.semantics.formats import Array, Format
from passblame_runner.semantics.ir.tree import Op
from passblame_runner.semantics.machine import Cause, Frame, Grade, worst
from passblame_runner.semantics.memory import Extent, element_format, typed
from passblame_runner.semantics.model import FaultKind, NotJudged
from passblame_runner.semantics.values import Pointer, Value

WORK_PER_ACCESS = 50_000.0
WORK_PER_ROW = 8.0
WORK_PER_LANE = 15.0
_MAX_LOOKUPS = 4096
_MAX_COUNTED = 10_000


@dataclass
class Target:
    """What one execution of a load, store or atomic touches."""

    frame: Frame
    op: Op
    format: Format
    shape: tuple[int, ...]
    mask: Array | None  # None when all lanes are on
    accesses: list[Access]
    wild: Array | None  # lanes that point into no allocation
    address_mark: Array | None
    mask_mark: Array | None
    origin: Extent | None  # that the pointer was derived from
    faulty: list[tuple[Cause, Array]] = field(default_factory=list)  # lanes, for a fill to change

    def on(self, mark: Array | None) -> Array | None:
        """A mark, less the lanes that are masked off."""
        if mark is not None and self.mask is not None:
            mark = np.where(self.mask, mark, mark.dtype.type(0))
        return mark if mark is not None and mark.any() else None


def aim(
    frame: Frame, op: Op, format: Format, pointer: Value, mask: Value, shape: tuple[int, ...] | None
) -> Target:
    """With no `shape`, lanes that share an address and a mask count once, which suits a load."""
    pointer, address_mark = frame.split(pointer)
    mask, mask_mark = frame.split(mask)
    address = pointer.address
    if mask is not None and mask.all():
        mask = None
    if shape is not None:
        shape = (frame.size, *shape)
    else:
        shape = address.shape if not isinstance(address, Affine) else address.base.shape
        if isinstance(address, Affine):
            shape = tuple(map(max, shape, address.sizes))
        if mask is not None:
            shape = tuple(map(max, shape, mask.shape))
    target = Target(frame, op, format, shape, mask, [], None, None, mask_mark, pointer.origin)
    if mask is None or mask.any():
        if frame.machine.thorough and op not in frame.machine.makers:
            lane = 0 if mask is None else mask.reshape(len(mask), -1).any(1).argmax()
            frame.machine.makers[op] = int(frame.ids[lane])
        target.address_mark = target.on(address_mark)
        if isinstance(pointer.origin, Extent):
            target.accesses.append(Access(pointer.origin, address, mask, shape, format.width))
        else:
            _look_up(target, pointer)
    for access in target.accesses:
        rows, lanes = WORK_PER_ROW * access.row_count, WORK_PER_LANE * len(access.lanes)
        frame.machine.spend(WORK_PER_ACCESS + rows + lanes)
        held = access.extent.buffer.storage.held if frame.machine.needs_held else None
        if held is not None and not spans.contain(held, *access.runs(spans.PAGE - 1)[1:]):
            raise NotJudged(f"it touches a part of `{access.extent.name}` that was not copied")
        if access.misaligned:
            message = f"accesses `{access.extent.name}` at a misaligned address"
            frame.machine.report(frame.cause(op, message, extent=access.extent))
            frame.machine.unreliable = True
    return target


def _look_up(target: Target, pointer: Pointer) -> None:
    """Finds the allocations behind addresses that came from a table, a cast or a choice."""
    machine = target.frame.machine
    addresses = np.broadcast_to(dense(pointer.address), target.shape)
    left = np.broadcast_to(True if target.mask is None else target.mask, target.shape).copy()
    wild = np.zeros(target.shape, bool)
    misses = 0
    while left.any():
        machine.spend(3.0 * left.size)
        address = int(addresses[left].min())
        buffer = machine.memory.find(address)
        if buffer is None:
            misses += 1
            here = left & (addresses == address) if misses < 64 else left.copy()
            wild |= here
        else:
            here = left & (addresses < buffer.storage.address + len(buffer.data))
            width = target.format.width
            target.accesses.append(Access(buffer.whole, pointer.address, here, target.shape, width))
        if len(target.accesses) > _MAX_LOOKUPS:
            raise NotJudged(f"one access touches over {_MAX_LOOKUPS} allocations")
        left &= ~here
    target.wild = wild if misses else None


def check_extent(target: Target, writing: bool) -> Array | None:
    """Reports lanes that are out of bounds. Returns the mark for what a read finds there."""
    frame, machine = target.frame, target.frame.machine
    kind = FaultKind.OUT_OF_BOUNDS_WRITE if writing else FaultKind.OUT_OF_BOUNDS_READ
    verb = "writes" if writing else "reads"
    beyond = []
    if target.wild is not None:
        nowhere = f"{verb} at an address that belongs to no tensor"
        beyond.append((frame.cause(target.op, nowhere, kind), target.wild))
    mark = None
    for access in target.accesses:
        extent = access.extent
        if len(access.outside):
            machine.escapes.add((target.op, frame.callers, extent))
            where = _describe(target, access, access.outside_positions)
            cause = frame.cause(target.op, f"{verb} {where}", kind, extent)
            beyond.append((cause, access.flags(access.outside)))
        if not (machine.thorough or machine.fills) or not (access.strays or extent.has_gaps):
            continue
        if machine.footprint and extent.has_gaps:  # its batches are too wide to look at each lane
            machine.spend(WORK_PER_LANE * access.count_runs())
            rows = None if access.strays else extent.rows
            if rows is not None and spans.contain(rows, *access.runs()[1:]):
                continue
            machine.spend(access.row_count * access.window_size)
        off = access.read(typed(extent.inside, target.format.raw)) == 0
        if target.mask is not None:
            off &= target.mask
        if len(access.outside):
            off &= ~access.flags(access.outside)
        if off.any():
            _, positions = access.find(np.flatnonzero(access.arrange(off)))
            if not len(positions):
                continue
            # Correct kernels do read a storage through any view of it, and write to one argument
            # through another that shares its storage.
            sure = writing and not typed(extent.buffer.covered, target.format.raw)[positions].all()
            cause = frame.cause(
                target.op, f"{verb} {_describe(target, access, positions)}", kind, extent
            )
            # A sanitizer sees only allocations, and will not confirm this.
            within = (target.op, frame.callers, extent) not in machine.escapes
            machine.report(cause, sure, ", outside the view but inside its storage" * within)
            target.faulty.append((cause, off))
    target.faulty += beyond
    for cause, lanes in beyond:
        fault = machine.report(cause)
        if writing:
            machine.stray_write = machine.stray_write or fault
        else:
            machine.stray_reads.setdefault(cause.argument, fault)
            mark = worst(mark, machine.mark(cause, Grade.UNDEFINED, lanes))
    return mark


def _describe(target: Target, access: Access, positions: Array) -> str:
    """Counts what this op has touched outside the extent in the whole run so far."""
    extent, strays = access.extent, target.frame.machine.strays
    key = target.op, target.frame.callers, extent
    known = strays.get(key, positions[:0])
    if len(known) < _MAX_COUNTED:
        target.frame.machine.spend(20.0 * (len(known) + len(positions)))
        known = strays[key] = np.union1d(known, positions)[:_MAX_COUNTED]
    count, offsets = len(known), known * access.width
    if offsets.min() >= extent.high:
        side = "past the end of"
    elif offsets.max() < extent.low:
        side = "before the start of"
    else:
        side = "outside"
    amount = f"at least {count:,}" if count == _MAX_COUNTED else f"{count:,}"
    text = f"{amount} element{'s' * (count != 1)} {side} `{extent.name}`"
    if extent.tensor is None:
        return text
    first = (int(offsets[0]) - extent.tensor.offset) // element_format(extent.tensor).width
    strides = f", strides {list(extent.tensor.strides)}" if extent.has_gaps else ""
    return f"{text} (shape {list(extent.tensor.shape)}{strides}), first at offset {first:,}"
