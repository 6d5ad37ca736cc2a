"""mbarriers. A phase ends when all have arrived, and all the bytes that they expect have come."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.machine import Cause, Frame
from passblame_runner.semantics.model import FaultKind, NotJudged
from passblame_runner.semantics.nodes import Node
from passblame_runner.semantics.ops.buffers import Place
from passblame_runner.semantics.ops.control import predicated
from passblame_runner.semantics.ops.ordering import Clock, Queue, Ticket, warp_group
from passblame_runner.semantics.ops.table import op
from passblame_runner.semantics.regions import Meaning
from passblame_runner.semantics.turns import Deadlock, Wait
from passblame_runner.semantics.values import Handle, Value

WORK_PER_USE = 2e4  # clocks are joined, and another partition may take its turn


class Barrier:
    """Each array has an entry for every lane of the batch."""

    def __init__(self, lanes: int, name: object) -> None:
        self.name = name  # the same for each execution of its allocation
        self.count, self.awaited, self.bytes, self.phase = np.zeros((4, lanes), np.int64)
        self.gathered = Clock(lanes)  # what those that have arrived know
        self.released = Clock(lanes)  # and what they knew when the last phase ended

    def change(self, lanes: Array, arrivals: int, expected: int) -> bool:
        """Returns whether a phase has ended."""
        lanes = lanes[self.count[lanes] > 0]
        self.awaited[lanes] -= arrivals
        self.bytes[lanes] += expected
        if (self.awaited[lanes] < 0).any():
            raise NotJudged("more arrive at an mbarrier than it was set up for")
        ended = lanes[(self.awaited[lanes] == 0) & (self.bytes[lanes] == 0)]
        if len(ended):
            self.phase[ended] += 1
            self.awaited[ended] = self.count[ended]
            self.released.join(self.gathered, ended)
        return len(ended) > 0

    def holds(self, lanes: Array, parity: Array) -> Array:
        """Which of the lanes must wait."""
        held: Array = (self.phase[lanes] % 2 == parity % 2) | (self.count[lanes] == 0)
        return held

    def lacks(self, lane: int) -> str:
        count, awaited, size = self.count[lane], self.awaited[lane], self.bytes[lane]
        if not count:
            return "nothing has set it up"
        if awaited:
            return f"it has had {count - awaited:,} of {count:,} arrivals"
        return f"it has had {abs(size):,} bytes {'fewer' if size > 0 else 'more'} than it expects"


def _barriers(frame: Frame, handle: Handle) -> Iterator[tuple[Barrier, Array]]:
    """Each barrier that the frame's instances name, with those that do."""
    place = Place(frame, handle)
    if place.wild.any():
        raise NotJudged("it uses an mbarrier outside its buffer")
    buffer, slots = handle.shared.buffer, place.at.reshape(len(place.at), -1)[:, 0]
    known = buffer.state.setdefault(Barrier, {})
    for slot in sorted(set(slots.tolist())):
        if slot not in known:
            known[slot] = Barrier(len(buffer.data), (buffer.origin, slot))
        frame.machine.spend(WORK_PER_USE)
        yield (
            known[slot],
            np.flatnonzero(slots == slot) if len(slots) > 1 else np.arange(frame.size),
        )


def _after_change(frame: Frame, ended: bool) -> None:
    """Those who wait go first, as on a GPU, or the next phase could end before they look."""
    frame.machine.changes += 1
    if ended and (turns := warp_group(frame).block.turns):
        turns.pause()


def arrive(
    frame: Frame, handle: Handle, arrivals: int, expected: int = 0, after: Queue | None = None
) -> None:
    """The arrival comes when the work that is in the queue `after` has been done."""
    group, ended = warp_group(frame), False
    for barrier, index in _barriers(frame, handle):
        lanes = frame.lanes[index]
        barrier.gathered.join(group.clock, lanes)
        if after:
            group.finish(after, lanes, barrier.gathered)
        ended |= barrier.change(lanes, arrivals, expected)
    _after_change(frame, ended)


def deliver(
    frame: Frame, handle: Handle, size: int, write: Callable[[Array, Ticket], None]
) -> None:
    """A copy that counts its bytes at the barrier. `write` is told which instances make it."""
    block, ended = warp_group(frame).block, False
    for barrier, index in _barriers(frame, handle):
        lanes = frame.lanes[index]
        ticket = block.issue(Queue.LOADS, block.row(barrier.name, Queue.LOADS), lanes)
        write(index, ticket)
        barrier.gathered.advance(ticket.row, lanes, ticket.numbers[lanes])
        ended |= barrier.change(lanes, 0, -size)
    _after_change(frame, ended)


@op("ttng.init_barrier", pure=False)
def init_barrier(node: Node) -> Meaning:
    count = node.integer("count")

    def run(frame: Frame, handle: Handle) -> None:
        for barrier, index in _barriers(frame, handle):
            lanes = frame.lanes[index]
            barrier.count[lanes] = barrier.awaited[lanes] = count
            barrier.bytes[lanes] = barrier.phase[lanes] = 0

    return run


@op("ttng.barrier_expect", "ttng.arrive_barrier", pure=False)
def arrive_barrier(node: Node) -> Meaning:
    # Each CTA that a multicast reaches sends one too.
    arrivals = node.integer("count", 1) << node.integer("multicastCTA", 0).bit_count()
    size = node.integer("size", 0)
    return predicated(node, lambda frame, handle, *_: arrive(frame, handle, arrivals, size))


@op("ttng.async_copy_mbarrier_arrive", pure=False)
def arrive_after_copies(node: Node) -> Meaning:
    def run(frame: Frame, handle: Handle) -> None:
        # Every thread arrives. Unless told not to, it first adds itself to those awaited.
        threads = 32 * (warp_group(frame).warps or node.function.program.warps)
        arrive(frame, handle, threads * node.flag("noIncrement"), after=Queue.COPIES)

    return run


@op("ttng.wait_barrier", pure=False)
def wait_barrier(node: Node) -> Meaning:
    def run(frame: Frame, handle: Handle, parity: Value, *_: Value) -> None:
        group, parity = warp_group(frame), np.broadcast_to(frame.decided(parity), frame.size)
        for barrier, index in _barriers(frame, handle):
            lanes = frame.lanes[index]
            if barrier.holds(lanes, parity[index]).any():
                _block(frame, node, barrier, lanes, parity[index])
            group.clock.join(barrier.released, lanes)

    return predicated(node, run)


def _block(frame: Frame, node: Node, barrier: Barrier, lanes: Array, parity: Array) -> None:
    def error(others: Sequence[Cause]) -> Exception:
        if node.function.program.ctas > 1:  # how CTAs share arrivals and bytes is up to layouts
            return NotJudged(
                "it waits at an mbarrier of a cluster for what the executor has not seen"
            )
        lacks = barrier.lacks(lanes[barrier.holds(lanes, parity)][0])
        lines = sorted({place.line for place in map(frame.machine.line, others) if place})
        also = "".join(f"; another partition waits at line {line}" for line in lines)
        return Deadlock(cause(f"waits for ever at an mbarrier: {lacks}{also}"))

    cause = partial(frame.cause, node.op, kind=FaultKind.DEADLOCK)
    turns = warp_group(frame).block.turns
    if turns is None:
        raise error(())
    turns.pause(Wait(lambda: not barrier.holds(lanes, parity).any(), error, cause("waits")))
