"""Atomics. Lanes take their turns in order: by instance, then through the tensor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics import bounds, targets, transfers
from passblame_runner.semantics.access import Access
from passblame_runner.semantics.affine import dense
from passblame_runner.semantics.formats import Array, Format, unsigned
from passblame_runner.semantics.ir.tree import Op
from passblame_runner.semantics.machine import Frame, worst
from passblame_runner.semantics.memory import typed
from passblame_runner.semantics.model import NotJudged
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.table import op
from passblame_runner.semantics.races import Use
from passblame_runner.semantics.regions import WORK_PER_OP, Meaning
from passblame_runner.semantics.values import Value, marked


@dataclass(frozen=True)
class Update:
    """From the old value and the operands to the new value."""

    function: Callable[..., Array]
    on_bits: bool = False  # works on the raw, unsigned bits
    replaces: bool = False  # the old value leaves no trace in the new


def _swap(old: Array, expected: Array, new: Array) -> Array:
    return np.where(old == expected, new, old)


ADD, MAX, MIN = Update(np.add), Update(np.fmax), Update(np.fmin)
AND, OR, XOR = (Update(f, True) for f in (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
UMAX, UMIN = Update(np.maximum, True), Update(np.minimum, True)
_EXCHANGE = Update(lambda old, new: new, True, replaces=True)
_SWAP = Update(_swap, True)
_BY_NUMBER = dict(enumerate((AND, OR, XOR, ADD, ADD, MAX, MIN, UMAX, UMIN, _EXCHANGE), start=1))


def _turns(positions: Array) -> list[Array]:
    """Groups the lanes so that no group has an address twice, and each address keeps its order."""
    if len(positions) < 2 or (positions[1:] > positions[:-1]).all():
        return [np.arange(len(positions))]
    order = np.argsort(positions, kind="stable")
    rising, count = positions[order], np.arange(len(order))
    first = np.append(True, rising[1:] != rising[:-1])
    turn = count - np.maximum.accumulate(np.where(first, count, 0))
    by_turn = order[np.argsort(turn, kind="stable")]
    return np.split(by_turn, np.cumsum(np.bincount(turn))[:-1])


def _apply(
    frame: Frame,
    access: Access,
    format: Format,
    update: Update,
    operands: list[Array],
    wanted: bool,
) -> Array | None:
    """Updates memory. Returns the old bits of every lane, if they are `wanted`."""
    elements = typed(access.extent.buffer.writable(), format.raw)
    lanes, positions = access.each_lane()
    frame.machine.spend(targets.WORK_PER_LANE * len(lanes))
    if update.on_bits:
        operands = [format.encode(operand) for operand in operands]
    operands = [access.arrange(operand).reshape(-1)[lanes] for operand in operands]
    if not wanted and isinstance(update.function, np.ufunc) and not format.is_narrow:
        update.function.at(
            elements if update.on_bits else format.decode(elements), positions, *operands
        )
        frame.machine.changes += 1
        return None
    old = np.zeros(access.row_count * access.window_size, format.raw)
    turns = _turns(positions)
    frame.machine.spend(5 * WORK_PER_OP * len(turns) + 80 * len(lanes))
    for turn in turns:
        before = old[lanes[turn]] = elements[positions[turn]]
        given = [operand[turn] for operand in operands]
        if update.on_bits:
            after = update.function(before, *given)
        else:
            after = update.function(format.decode(before), *given)
            after = format.encode(format.round(after) if format.is_float else after)
        elements[positions[turn]] = after
        frame.machine.changes += bool((after != before).any())
    return access.as_tensor(old)


def _bound(
    access: Access, format: Format, update: Update, value: Array, mark: Array | None
) -> None:
    errors = transfers.errors_of(access.extent.buffer, format)
    lanes, positions = access.each_lane()

    def of_lanes(tensor: Array) -> Array:
        return access.arrange(tensor).reshape(-1)[lanes]

    if mark is not None:
        exact = update in (ADD, MAX, MIN, UMAX, UMIN)
        carried = of_lanes(mark if exact else bounds.anything(mark > 0)).astype(errors.dtype)
        (np.add if update is ADD else np.maximum).at(errors, positions, carried)
    if update is ADD and format.is_float:
        places, group, counts = np.unique(positions, return_inverse=True, return_counts=True)
        held = format.decode(typed(access.extent.buffer.data, format.raw)[places])
        magnitude = np.abs(held) + np.bincount(group, np.abs(of_lanes(value)))
        # These add one after another, so equal terms may round the same way each time.
        ulps = np.sqrt(counts) if format.is_narrow else 4 + counts / 4
        errors[places] += bounds.settled(magnitude * ulps * format.epsilon)
        if format.name == "f32":  # a GPU's atomic add flushes subnormals
            errors[places] += counts * 2.0**-126


def _contention(frame: Frame, access: Access, format: Format, update: Update) -> Array | None:
    """On a GPU, lanes come in any order. Returns the mark of the old values that they see."""
    buffer, (_, positions) = access.extent.buffer, access.each_lane()
    if buffer.stored is not None:
        access.fill(typed(buffer.stored, format.raw), 0)
    if frame.machine.in_turn and len(np.unique(positions)) == len(positions):
        return None
    if update in (_EXCHANGE, _SWAP):
        access.fill(transfers.errors_of(buffer, format), np.inf)
    return bounds.anything(np.ones((1,) * len(access.shape), bool))


def _fill_unwritten(target: targets.Target, access: Access) -> None:
    """An atomic starts from what memory holds, so a fill has to go there."""
    format = target.format
    while target.faulty:
        cause, lanes = target.faulty.pop()
        if (element := target.frame.machine.fill(cause, format)) is not None:
            _, positions = access.find(np.flatnonzero(access.arrange(lanes)))
            typed(access.extent.buffer.writable(), format.raw)[positions] = format.encode(element)


def read_modify_write(
    frame: Frame,
    op: Op,
    format: Format,
    update: Update,
    pointer: Value,
    operands: list[Value],
    mask: Value,
    shape: tuple[int, ...],
    wanted: bool = False,
) -> Value:
    machine = frame.machine
    target = targets.aim(frame, op, format, pointer, mask, shape)
    target = transfers.checked_write(target, pointer)
    if machine.footprint:
        machine.footprint.note(target, Use.ATOMIC)
        return None
    pairs = [frame.split(operand) for operand in operands]
    arrays = [dense(value) for value, _ in pairs]
    given = target.on(worst(*(mark for _, mark in pairs)))
    old, found = np.zeros((1,) * len(target.shape), format.raw), None
    for access in target.accesses:
        buffer = machine.polled = access.extent.buffer
        held = None
        if machine.bounding or buffer.storage.fresh or buffer.undefined is not None:
            raw = access.read(typed(buffer.data, format.raw))
            held = transfers.stored_marks(target, access, raw)
            found = worst(found, held)
            _fill_unwritten(target, access)
        mark = given if machine.bounding or update.replaces else target.on(worst(given, held))
        mark = transfers.outgoing_mark(target, mark, pointer, None)
        if machine.bounding:
            _bound(access, format, update, arrays[-1], mark)
            if machine.on_device:
                found = worst(found, _contention(frame, access, format, update))
        else:
            transfers.keep_marks(access, format, mark, clear=update.replaces)
        part = _apply(frame, access, format, update, arrays, wanted)
        old = old if part is None else old | part
        if machine.log:
            machine.log.atomic(frame, op, access, wanted)
    if not wanted:
        return None
    if machine.bounding and (found is not None or given is not None):
        found = worst(found, None if given is None else bounds.anything(given > 0))
    return marked(format.decode(old), found)


@op("tt.atomic_rmw", pure=False)
def atomic_rmw(node: Node) -> Meaning:
    update, kind = _BY_NUMBER[node.integer("atomic_rmw_op")], node.result
    wanted = bool(node.users)

    def run(frame: Frame, pointer: Value, value: Value, mask: Value = None) -> Value:
        return read_modify_write(
            frame, node.op, kind.element, update, pointer, [value], mask, kind.shape, wanted
        )

    return run


@op("tt.atomic_cas", pure=False)
def atomic_cas(node: Node) -> Meaning:
    kind = node.result

    def run(frame: Frame, pointer: Value, expected: Value, new: Value) -> Value:
        return read_modify_write(
            frame, node.op, kind.element, _SWAP, pointer, [expected, new], None, kind.shape, True
        )

    return run


@op("tt.atomic_poll", pure=False)
def atomic_poll(node: Node) -> Meaning:
    format = node.operands[1].element

    def run(frame: Frame, pointer: Value, expected: Value, timeout: Value = None) -> Value:
        expected = unsigned(frame.decided(expected))
        while True:
            seen = transfers.load(frame, node.op, format, pointer, None, None, volatile=True)
            matched = unsigned(frame.decided(seen)) == expected
            if matched.all():
                return matched
            if timeout is not None or frame.machine.wait is None:
                raise NotJudged("the outcome of a poll depends on time")
            frame.machine.wait(True)

    return run
