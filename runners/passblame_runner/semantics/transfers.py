"""Loads from and stores to global memory, and the marks that travel with them."""

import numpy as np

from passblame_runner.semantics import bounds
from passblame_runner.semantics.access import Access
from passblame_runner.semantics.affine import dense
from passblame_runner.semantics.formats import Array, Format
from passblame_runner.semantics.ir.tree import Op
from passblame_runner.semantics.ir.types import Type
from passblame_runner.semantics.machine import Frame, Grade, worst
from passblame_runner.semantics.memory import Buffer, typed
from passblame_runner.semantics.model import UNWRITTEN_WORD, FaultKind
from passblame_runner.semantics.races import Use, tag
from passblame_runner.semantics.targets import Target, aim, check_extent
from passblame_runner.semantics.values import Value, lift, marked

NO_OTHER = "a masked load has no `other`, so its masked lanes are undefined"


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
        cause = frame.cause(target.op, message, FaultKind.UNWRITTEN_READ, access.extent)
        mark = worst(mark, machine.mark(cause, Grade.UNDEFINED, unwritten))
        target.faulty.append((cause, unwritten))
    racy = machine.racy_reads.get(target.op, {}).get(buffer.storage.address)
    if racy is not None:
        cause = frame.cause(target.op, "races", FaultKind.RACE, access.extent)
        writers = access.read(racy)
        contested = (writers != 0) & (writers != lift(tag(frame.ids), writers.ndim - 1))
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
    if machine.footprint and not machine.footprint.note(target, Use.READ):
        return machine.footprint.unknown(machine, Type(target.shape[1:], format))
    raw = None
    for access in target.accesses:
        part = access.read(typed(access.extent.buffer.data, format.raw))
        raw = part if raw is None else raw | part
        mark = worst(mark, stored_marks(target, access, part))
        if volatile:
            machine.polled = access.extent.buffer
        if machine.log:
            machine.log.read(frame, op, access, volatile)
    if raw is None:
        raw = np.zeros((1,) * len(target.shape), format.raw)
    value = format.decode(raw)
    for cause, lanes in target.faulty:
        value = machine.refill(cause, format, lanes, value)
    if target.address_mark is not None:
        machine.reached(target.address_mark, "an address")
    steering = worst(target.address_mark, target.mask_mark)
    if steering is not None:
        mark = worst(mark, bounds.anything(steering > 0) if machine.bounding else steering)
    if target.mask is None:
        return marked(value, mark)
    other, other_mark = frame.split(other)
    if other is None:
        cause = frame.cause(op, NO_OTHER, extent=target.origin)
        other_mark = machine.mark(cause, Grade.DOUBTFUL, ~target.mask)
        value = machine.refill(cause, format, ~target.mask, value)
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
    target = checked_write(target, pointer)
    if machine.footprint:
        machine.footprint.note(target, Use.ATOMIC if atomic else Use.WRITE)
        return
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


def checked_write(target: Target, pointer: Value) -> Target:
    """Reports lanes that are out of bounds, and leaves out those that have a fill."""
    frame = target.frame
    check_extent(target, writing=True)
    for cause, lanes in target.faulty:
        if frame.machine.fill(cause, target.format) is not None:
            mask = ~lanes if target.mask is None else target.mask & ~lanes
            target = aim(frame, target.op, target.format, pointer, mask, target.shape[1:])
    return target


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
