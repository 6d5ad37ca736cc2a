"""Loads from and stores to global memory, with their checks."""

from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics import bounds
from passblame_runner.semantics.access import Access
from passblame_runner.semantics.affine import Affine, dense
from passblame_runner.semantics.formats import Array, Format
from passblame_runner.semantics.ir.tree import Op
from passblame_runner.semantics.machine import Frame, Grade, worst
from passblame_runner.semantics.memory import Buffer, Extent, element_format, typed
from passblame_runner.semantics.model import UNWRITTEN_WORD, FaultKind, NotJudged
from passblame_runner.semantics.values import Pointer, Value, marked

WORK_PER_ACCESS = 30_000.0
WORK_PER_ROW = 8.0
WORK_PER_LANE = 15.0
_MAX_LOOKUPS = 4096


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
    target = Target(frame, op, format, shape, mask, [], None, None, mask_mark)
    if mask is None or mask.any():
        target.address_mark = target.on(address_mark)
        if isinstance(pointer.origin, Extent):
            target.accesses.append(Access(pointer.origin, address, mask, shape, format.width))
        else:
            _look_up(target, pointer)
    for access in target.accesses:
        rows, lanes = WORK_PER_ROW * access.row_count, WORK_PER_LANE * len(access.lanes)
        frame.machine.spend(WORK_PER_ACCESS + rows + lanes)
        if access.misaligned:
            message = f"accesses `{access.extent.name}` at a misaligned address"
            frame.machine.report(frame.cause(op, message))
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
    beyond = [(f"{verb} at an address that belongs to no tensor", target.wild)]
    mark = None
    for access in target.accesses:
        extent = access.extent
        if len(access.outside):
            where = _describe(access, access.outside_positions)
            beyond.append((f"{verb} {where}", access.flags(access.outside)))
        if not machine.thorough or not (access.strays or extent.has_gaps):
            continue
        off = access.read(typed(extent.inside, target.format.raw)) == 0
        if target.mask is not None:
            off &= target.mask
        if len(access.outside):
            off &= ~access.flags(access.outside)
        if off.any():
            _, positions = access.find(np.flatnonzero(access.arrange(off)))
            if not len(positions):
                continue
            # Kernels do reach one argument through another that shares its storage.
            sure = not typed(extent.buffer.covered, target.format.raw)[positions].all()
            cause = frame.cause(target.op, f"{verb} {_describe(access, positions)}", kind)
            if writing:
                machine.report(cause, sure)
            else:
                machine.report(cause, certain=False)
                mark = worst(mark, machine.mark(cause, Grade.WRONG, off) if sure else None)
    for message, lanes_beyond in beyond:
        if lanes_beyond is not None:
            cause = frame.cause(target.op, message, kind)
            fault = machine.report(cause)
            if writing:
                machine.stray_write = machine.stray_write or fault
            else:
                mark = worst(mark, machine.mark(cause, Grade.UNDEFINED, lanes_beyond))
    return mark


def _describe(access: Access, positions: Array) -> str:
    extent, width = access.extent, access.width
    count = len(np.unique(positions))
    offsets = positions * width
    if offsets.min() >= extent.high:
        side = "past the end of"
    elif offsets.max() < extent.low:
        side = "before the start of"
    else:
        side = "outside"
    text = f"{count:,} element{'s' * (count != 1)} {side} `{extent.name}`"
    if extent.tensor is None:
        return text
    first = (int(offsets[0]) - extent.tensor.offset) // element_format(extent.tensor).width
    strides = f", strides {list(extent.tensor.strides)}" if extent.has_gaps else ""
    return f"{text} (shape {list(extent.tensor.shape)}{strides}), first at offset {first:,}"


def stored_marks(target: Target, access: Access, raw: Array) -> Array | None:
    """The marks of the values `raw` that an access finds in memory."""
    frame, machine, format = target.frame, target.frame.machine, target.format
    buffer = access.extent.buffer
    mark = None
    if machine.bounding:
        if buffer.unbounded:
            return bounds.anything(np.ones((1,) * raw.ndim, bool))
        for stored_as, errors in buffer.errors.items():
            if stored_as is format:
                mark = worst(mark, access.read(errors))
            elif stored_as.width == format.width:
                mark = worst(mark, bounds.anything(access.read(errors) > 0))
            elif errors.any():
                mark = bounds.anything(np.ones((1,) * raw.ndim, bool))
        return mark
    if buffer.undefined is not None:
        mark = access.read(typed(buffer.undefined, format.raw)).astype(np.uint8)
    if buffer.storage.fresh and (unwritten := _unwritten(access, raw)) is not None:
        message = f"reads part of `{access.extent.name}` that nothing has written"
        cause = frame.cause(target.op, message, FaultKind.UNWRITTEN_READ)
        mark = worst(mark, machine.mark(cause, Grade.UNDEFINED, unwritten))
    racy = machine.racy_reads.get(target.op, {}).get(buffer.storage.address)
    if racy is not None:
        cause = frame.cause(target.op, "races", FaultKind.RACE)
        contested = access.read(typed(racy, format.raw)) != 0
        mark = worst(mark, machine.mark(cause, Grade.UNDEFINED, contested))
    return mark


def looks_unwritten(raw: Array) -> Array:
    word = UNWRITTEN_WORD
    if raw.itemsize == 1:
        return (raw == word & 0xFF) | (raw == word >> 8 & 0xFF)  # type: ignore[no-any-return]
    return raw == (word << 32 | word) % (1 << 8 * raw.itemsize)  # type: ignore[no-any-return]


def _unwritten(access: Access, raw: Array) -> Array | None:
    found = looks_unwritten(raw)
    if not found.any():
        return None
    if access.width >= 4:
        return found
    # A byte or two can match by chance, so the whole word must.
    lanes, positions = access.find(np.flatnonzero(access.arrange(found)))
    words = typed(access.extent.buffer.data, np.dtype(np.uint32))
    word = positions * access.width // 4
    lanes, word = lanes[word < len(words)], word[word < len(words)]
    lanes = lanes[words[word] == UNWRITTEN_WORD]
    return access.flags(lanes) if len(lanes) else None


def load(
    frame: Frame,
    op: Op,
    format: Format,
    pointer: Value,
    mask: Value,
    other: Value,
    volatile: bool = False,
) -> Value:
    machine = frame.machine
    target = aim(frame, op, format, pointer, mask, None)
    mark = check_extent(target, writing=False)
    raw = None
    for access in target.accesses:
        part = access.read(typed(access.extent.buffer.data, format.raw))
        raw = part if raw is None else raw | part
        mark = worst(mark, stored_marks(target, access, part))
        if machine.log:
            machine.log.read(frame, op, access, volatile)
    if raw is None:
        raw = np.zeros((1,) * len(target.shape), format.raw)
    value = format.decode(raw)
    if target.address_mark is not None:
        machine.reached(target.address_mark, "an address")
    steering = worst(target.address_mark, target.mask_mark)
    if steering is not None:
        mark = worst(mark, bounds.anything(steering > 0) if machine.bounding else steering)
    if target.mask is None:
        return marked(value, mark)
    other, other_mark = frame.split(other)
    if other is None:
        cause = frame.cause(op, "a masked load has no `other`, so its masked lanes are undefined")
        other_mark = machine.mark(cause, Grade.DOUBTFUL, ~target.mask)
    else:
        other = dense(other)
        if other.size > 1 or format.encode(other).any():
            value = _blend(target.mask, value, other)
        if other_mark is not None:
            other_mark = np.where(target.mask, other_mark.dtype.type(0), other_mark)
    return marked(value, worst(mark, other_mark))


def _blend(mask: Array, loaded: Array, other: Array) -> Array:
    if np.broadcast_shapes(mask.shape, loaded.shape, other.shape) != loaded.shape:
        return np.where(mask, loaded, other)
    np.copyto(loaded, other, where=~mask)
    return loaded


def store(
    frame: Frame,
    op: Op,
    format: Format,
    pointer: Value,
    value: Value,
    mask: Value,
    shape: tuple[int, ...],
    atomic: bool = False,
) -> None:
    machine = frame.machine
    target = aim(frame, op, format, pointer, mask, shape)
    check_extent(target, writing=True)
    value, mark = frame.split(value)
    raw = format.encode(dense(value))
    mark = outgoing_mark(target, target.on(mark), pointer, raw)
    for access in target.accesses:
        buffer = access.extent.buffer
        elements = typed(buffer.writable(), format.raw)
        rows = access.arrange(raw)
        access.write(elements, rows)
        machine.changes += 1
        if machine.bounding:
            errors = errors_of(buffer, format)
            access.write(
                errors, access.arrange(np.zeros_like(raw, errors.dtype) if mark is None else mark)
            )
            # Which of several lanes with one address wins is open.
            lost = access.arrange(access.read(elements)) != rows
            if lost.any():
                errors[access.find(np.flatnonzero(lost))[1]] = np.inf
            if machine.on_device:
                if buffer.stored is None:
                    buffer.stored = np.zeros(len(buffer.data), np.uint8)
                access.fill(typed(buffer.stored, format.raw), np.iinfo(format.raw).max)
        else:
            keep_marks(access, format, mark)
        if machine.log:
            machine.log.write(frame, op, access, rows, atomic)


def outgoing_mark(
    target: Target, mark: Array | None, pointer: Value, raw: Array | None
) -> Array | None:
    """Reports marked values on their way to memory. Returns the mark that they leave there."""
    frame, machine = target.frame, target.frame.machine
    if machine.bounding:
        if target.address_mark is not None:
            for access in target.accesses:
                access.extent.buffer.unbounded = True
        if target.mask_mark is not None:
            # Lanes that may or may not be written.
            unsure = target.mask_mark > 0
            maybe = aim(frame, target.op, target.format, pointer, unsure, target.shape[1:])
            for access in maybe.accesses:
                access.fill(errors_of(access.extent.buffer, target.format), np.inf)
                access.extent.buffer.unbounded |= maybe.address_mark is not None
            mark = worst(mark, bounds.anything(unsure))
        return mark
    if mark is not None:
        name = f"`{target.accesses[0].extent.name}`" if target.accesses else "memory"
        # Memory that is only copied stays recognisably unwritten, for a later read to report.
        cause = machine.causes[int(mark.max())]
        copied = False
        if cause.kind is FaultKind.UNWRITTEN_READ and raw is not None:
            copied = bool((looks_unwritten(raw) | (mark < Grade.UNDEFINED)).all())
        machine.reached(mark, name, harmless=copied)
    for steering, what in ((target.address_mark, "an address"), (target.mask_mark, "a mask")):
        if steering is not None and machine.reached(steering, what):
            machine.unreliable = True
    return worst(mark, target.address_mark, target.mask_mark)


def errors_of(buffer: Buffer, format: Format) -> Array:
    if format not in buffer.errors:
        dtype = np.float64 if format.name == "f64" else np.float32
        buffer.errors[format] = np.zeros(len(buffer.data) // format.width, dtype)
    return buffer.errors[format]


def keep_marks(access: Access, format: Format, mark: Array | None, clear: bool = True) -> None:
    """Remembers which bytes now hold undefined values."""
    buffer = access.extent.buffer
    undefined = mark is not None and mark.max() >= Grade.UNDEFINED
    if buffer.undefined is None:
        if not undefined:
            return
        buffer.undefined = np.zeros(len(buffer.data), np.uint8)
    shadow = typed(buffer.undefined, format.raw)
    if clear:
        access.fill(shadow, 0)
    if mark is not None and undefined:
        flat = access.arrange(mark).reshape(-1)
        lanes, positions = access.find(np.flatnonzero(flat >= Grade.UNDEFINED))
        every_byte = format.raw.type((1 << 8 * format.width) // 255)
        shadow[positions] = flat[lanes].astype(format.raw) * every_byte
