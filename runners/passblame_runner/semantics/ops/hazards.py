"""Finds accesses to a block's own memory that meet work which may still be under way.

Work takes effect when it is issued. Until it is known to be done, what it writes is undefined to
a reader, and what it reads must not be overwritten. By the time of such a write the value that was
read has gone its way, so the launch runs again, and that read then gives undefined values.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.machine import Batch, Cause, Frame
from passblame_runner.semantics.model import FaultKind
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.buffers import Buffer, Place
from passblame_runner.semantics.ops.ordering import Queue, Ticket, warp_group
from passblame_runner.semantics.values import lift

_WORK = {
    Queue.TENSOR_CORE: "the tensor core",
    Queue.COPIES: "a copy",
    Queue.DOTS: "a dot",
    Queue.STORES: "a TMA store",
    Queue.LOADS: "a copy",
}
Clash = tuple[Cause, Array]  # with the elements that it leaves undefined


@dataclass(eq=False)
class Overwritten:
    """The reads of one batch that a write came too soon for. It outlasts a run of the launch."""

    # By the read's number, with the batch of the warp group if the read is a dot's.
    found: dict[int, list[tuple[Clash, Batch | None]]] = field(default_factory=dict)
    reads: int = 0


@dataclass(eq=False)
class Uses:
    """One queue's reads, or its writes, of one place."""

    place: Place
    writes: bool
    batch: Batch
    tickets: list[tuple[int, Ticket]] = field(default_factory=list)  # oldest first, with numbers


def of_read(
    frame: Frame, node: Node, buffer: Buffer, place: Place, ticket: Ticket | None
) -> list[Clash]:
    clashes = []
    for uses, lanes in _under_way(frame, buffer, place, ticket, writes=False):
        if (where := place.meeting(uses.place, lanes)).any():
            clashes.append((_cause(frame, node, buffer.memory, uses, writes=False), where))
    overwritten: Overwritten = frame.batch.state[Overwritten]
    overwritten.reads += 1
    _note(frame, buffer, place, ticket, False, overwritten.reads)
    for clash, dots in overwritten.found.get(overwritten.reads, ()):
        if not dots or "dots wait" not in dots.state:  # ptxas has made each of them wait
            clashes.append(clash)
    return clashes


def of_write(
    frame: Frame, node: Node, buffer: Buffer, place: Place, ticket: Ticket | None
) -> list[Clash]:
    clashes = []
    for uses, lanes in _under_way(frame, buffer, place, ticket, writes=True):
        if not (where := place.meeting(uses.place, lanes)).any():
            continue
        cause = _cause(frame, node, buffer.memory, uses, writes=True)
        if uses.writes:
            clashes.append((cause, where))
        else:
            _spoil(frame, uses, cause, uses.place.meeting(place, lanes), ticket)
    _note(frame, buffer, place, ticket, True, 0)
    return clashes


def _spoil(frame: Frame, reads: Uses, cause: Cause, where: Array, own: Ticket | None) -> None:
    found = frame.batch.state[Overwritten].found
    for number, ticket in reversed(reads.tickets):
        lanes = warp_group(frame).unfinished(ticket, own)[reads.place.lanes]
        # One write is enough to name, which keeps a loop of them from taking quadratic time.
        if not lanes.any() or any(known == cause for (known, _), _ in found.get(number, ())):
            return
        clash = cause, where & lift(lanes, where.ndim - 1)
        found.setdefault(number, []).append(
            (clash, reads.batch if ticket.queue is Queue.DOTS else None)
        )


def _under_way(
    frame: Frame, buffer: Buffer, place: Place, own: Ticket | None, writes: bool
) -> Iterator[tuple[Uses, Array]]:
    """Work near the place that the access must come after, and the lanes in which it may not."""
    group, known = warp_group(frame), _uses(buffer)
    frame.machine.spend(3000.0 * len(known))
    for key, uses in list(known.items()):
        latest = uses.tickets[-1][1]
        if not group.block.turns and not group.unfinished(latest, None).any():
            del known[key]
        elif (writes or uses.writes) and (lanes := group.unfinished(latest, own)).any():
            lanes &= place.near(uses.place)
            if lanes.any():
                yield uses, lanes


def _uses(buffer: Buffer) -> dict[Hashable, Uses]:
    known: dict[Hashable, Uses] = buffer.state.setdefault(Uses, {})
    return known


def _note(
    frame: Frame, buffer: Buffer, place: Place, ticket: Ticket | None, writes: bool, number: int
) -> None:
    group = warp_group(frame)
    if ticket is None and group.block.turns:
        ticket = group.issue(Queue.OPS, frame.lanes)
    if ticket:
        uses = Uses(place, writes, frame.batch)
        uses = _uses(buffer).setdefault((ticket.row, writes, place.key), uses)
        uses.tickets[0 if writes else len(uses.tickets) :] = [(number, ticket)]


def _cause(frame: Frame, node: Node, memory: str, earlier: Uses, writes: bool) -> Cause:
    queue = earlier.tickets[-1][1].queue
    does = "writes" if earlier.writes else "reads"
    if queue is Queue.OPS:
        message = f"that another partition {does}, with no mbarrier to order them"
    elif writes:
        message = f"that {_WORK[queue]} is still {'writing' if earlier.writes else 'reading'}"
    elif queue is Queue.TENSOR_CORE:
        message = "before the tensor core's write to it is waited for"
    else:
        message = "before the copy into it is waited for"
    verb = "overwrites" if writes else "reads"
    return frame.cause(node.op, f"{verb} {memory} {message}", FaultKind.RACE)
