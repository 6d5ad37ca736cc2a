"""What a warp group knows to have finished: its own work, and what mbarriers have told it.

Work stands in queues, and takes a numbered ticket there. A clock holds, for each queue and each
lane of the batch, the highest ticket that is known to be done.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.machine import Frame
from passblame_runner.semantics.turns import Turns

GROUP = 1 << 24  # tickets in one commit group


class Queue(IntEnum):
    """Each warp group has one of each, but TMA loads have one for each mbarrier."""

    OPS = 0  # what is done as soon as it is issued
    TENSOR_CORE = 1  # tcgen05, whose tickets are those of OPS
    COPIES = 2
    DOTS = 3
    STORES = 4
    LOADS = 5


@dataclass(frozen=True)
class Ticket:
    queue: Queue
    row: int  # of a clock
    numbers: Array  # by lane; zero where the work was not issued


class Clock:
    def __init__(self, lanes: int) -> None:
        self._done = np.zeros((0, lanes), np.int64)

    def rows(self, count: int) -> Array:
        if count > len(self._done):
            more = np.zeros((count - len(self._done), self._done.shape[1]), np.int64)
            self._done = np.concatenate([self._done, more])
        return self._done[:count]

    def row(self, row: int) -> Array:
        done: Array = self.rows(row + 1)[row]
        return done

    def advance(self, row: int, lanes: Array, numbers: Array) -> None:
        done = self.row(row)
        done[lanes] = np.maximum(done[lanes], numbers)

    def join(self, other: "Clock", lanes: Array) -> None:
        done = self.rows(len(other._done))
        done[:, lanes] = np.maximum(done[:, lanes], other._done[:, lanes])


@dataclass(eq=False)
class Block:
    """What the warp groups of a batch share."""

    issued: Clock
    groups: list["WarpGroup"] = field(default_factory=list)
    turns: Turns | None = None  # while partitions run
    _rows: dict[Hashable, int] = field(default_factory=dict)

    def row(self, owner: Hashable, queue: Queue) -> int:
        return self._rows.setdefault((owner, queue), len(self._rows))

    def issue(self, queue: Queue, row: int, lanes: Array) -> Ticket:
        issued = self.issued.row(row)
        issued[lanes] += 1
        numbers = np.zeros_like(issued)
        numbers[lanes] = issued[lanes]
        return Ticket(queue, row, numbers)


class WarpGroup:
    """The kernel's own warps, or a partition's."""

    def __init__(self, block: Block, lanes: int, warps: int | None = None) -> None:
        self.block, self.warps = block, warps
        self.clock = Clock(lanes)
        self.rows = [block.row(self, queue) for queue in Queue if queue is not Queue.LOADS]
        block.groups.append(self)

    def issue(self, queue: Queue, lanes: Array) -> Ticket:
        if queue is Queue.TENSOR_CORE:
            return Ticket(queue, self.rows[queue], self.issue(Queue.OPS, lanes).numbers)
        ticket = self.block.issue(queue, self.rows[queue], lanes)
        if queue is Queue.OPS:
            self.clock.advance(ticket.row, lanes, ticket.numbers[lanes])
        return ticket

    def commit(self, queue: Queue, lanes: Array) -> None:
        issued = self.block.issued.row(self.rows[queue])
        issued[lanes] = (issued[lanes] // GROUP + 1) * GROUP

    def wait(self, queue: Queue, lanes: Array, but_for: int) -> None:
        """For all the committed groups but the last few."""
        committed = self.block.issued.row(self.rows[queue])[lanes] // GROUP
        self.clock.advance(self.rows[queue], lanes, (committed - but_for) * GROUP)

    def finish(self, queue: Queue, lanes: Array, clock: Clock) -> None:
        """Tells a clock that all the work issued so far is done."""
        if queue is not Queue.TENSOR_CORE:
            clock.advance(self.rows[queue], lanes, self.block.issued.row(self.rows[queue])[lanes])
            return
        for group in self.block.groups:  # a block's groups share its tensor core
            clock.advance(group.rows[queue], lanes, self.clock.row(group.rows[Queue.OPS])[lanes])

    def unfinished(self, earlier: Ticket, own: Ticket | None) -> Array:
        """The lanes in which earlier work may still be under way when `own` starts."""
        row = earlier.row
        if own and own.queue is earlier.queue is Queue.TENSOR_CORE:
            row += Queue.OPS - Queue.TENSOR_CORE  # it works in the order of issue
        return self.clock.row(row) < earlier.numbers


def warp_group(frame: Frame) -> WarpGroup:
    state, lanes = frame.batch.state, len(frame.batch.ids)
    if WarpGroup not in state:
        state[WarpGroup] = WarpGroup(Block(Clock(lanes)), lanes)
    group: WarpGroup = state[WarpGroup]
    return group
