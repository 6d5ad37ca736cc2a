"""Finds elements that two program instances touch with nothing to order them.

The run only logs its accesses. Afterwards three sieves follow one another, each dearer than the
last: whether the instances' address ranges overlap at all, which elements they share, and what
happened at those elements.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from passblame_runner.semantics.access import Access
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ir.tree import Op
from passblame_runner.semantics.machine import Cause, Frame
from passblame_runner.semantics.memory import Buffer, typed
from passblame_runner.semantics.model import FaultKind

MAX_LOGGED_BYTES = 96 << 20  # for each buffer; later accesses to it go unchecked
MAX_KEPT_BYTES = 64 << 20  # of stored values, in all
MAX_EVENTS = 1 << 21  # examined at shared elements
_ENTRY_BYTES = 1500
_NEVER = np.iinfo(np.int64).max
_SEVERAL = 0xFFFF


def tag(ids: Array) -> Array:
    """Stands for an instance in two bytes, and is never zero."""
    return np.asarray(ids % (_SEVERAL - 1) + 1, np.uint16)


class Use(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2


@dataclass(slots=True)
class Entry:
    use: Use
    op: Op
    callers: tuple[Op, ...]
    access: Access
    ids: Array  # of the instances
    time: int
    values: Array | None = None  # what a store wrote, as `Access.arrange` gives it

    @property
    def common(self) -> bool:
        """Whether every instance touches the same elements, and they are listed once."""
        return self.access.shape[0] < len(self.ids)

    def cause(self, message: str = "") -> Cause:
        return Cause(FaultKind.RACE, message, self.op, self.callers, self.access.extent.argument)

    def owners(self) -> tuple[Array, Array]:
        """The instance of each whole row, and of each single lane."""
        access = self.access
        rows = np.arange(access.row_count) if access.rows is None else access.rows
        lanes = access.lanes // access.window_size
        return self.ids[access.instance_of_rows(rows)], self.ids[access.instance_of_rows(lanes)]


@dataclass(frozen=True, eq=False)
class Race:
    buffer: Buffer
    entry: Entry  # a read, or a write that meets another write
    other: Entry
    instances: tuple[int, int]
    position: int
    writers: Array  # for each element that several instances touch, the `tag` of its writer


class AccessLog:
    def __init__(self) -> None:
        self.entries: dict[Buffer, list[Entry]] = defaultdict(list)
        self._bytes: dict[Buffer, int] = defaultdict(int)
        # Instances that write one element in no order, with values that were not kept.
        self.unsure: set[int] = set()
        self.handed_over: set[Cause] = set()  # stores that only atomics order with another's access
        self._kept = 0
        self._time = 0
        self._acquires: list[tuple[Array, int]] = []
        self._releases: list[tuple[Array, int]] = []

    def read(self, frame: Frame, op: Op, access: Access, volatile: bool) -> None:
        if volatile:  # how a kernel watches a flag, so no race in itself
            self._time += 1
            self._acquires.append((frame.ids, self._time))
        else:
            self._add(Use.READ, frame, op, access)

    def write(self, frame: Frame, op: Op, access: Access, values: Array, atomic: bool) -> None:
        if atomic:
            self.atomic(frame, op, access, observed=False)
        elif entry := self._add(Use.WRITE, frame, op, access):
            self._kept += values.nbytes
            entry.values = values if self._kept <= MAX_KEPT_BYTES else None

    def atomic(self, frame: Frame, op: Op, access: Access, observed: bool) -> None:
        self._add(Use.ATOMIC, frame, op, access)
        self._releases.append((frame.ids, self._time))
        if observed:
            self._acquires.append((frame.ids, self._time))

    def _add(self, use: Use, frame: Frame, op: Op, access: Access) -> Entry | None:
        self._time += 1
        buffer = access.extent.buffer
        if self._bytes[buffer] > MAX_LOGGED_BYTES:
            return None
        if not buffer.written and self._bytes[buffer] > MAX_LOGGED_BYTES // 4:
            return None  # most likely an input
        self._bytes[buffer] += _ENTRY_BYTES + 24 * (access.row_count + len(access.lanes))
        self.entries[buffer].append(Entry(use, op, frame.callers, access, frame.ids, self._time))
        return self.entries[buffer][-1]

    def races(self) -> Iterator[Race]:
        for buffer, entries in self.entries.items():
            uses = {entry.use for entry in entries}
            if uses in ({Use.READ}, {Use.ATOMIC}) or not _ranges_overlap(entries):
                continue
            for width in {entry.access.width for entry in entries}:
                alike = [entry for entry in entries if entry.access.width == width]
                writers = _shared_elements(alike, len(buffer.data) // width)
                if writers.any():
                    yield from self._examine(buffer, alike, writers)

    def _examine(self, buffer: Buffer, entries: list[Entry], writers: Array) -> Iterator[Race]:
        width = entries[0].access.width
        events = _Events(entries, writers)
        acquired = _times(self._acquires[::-1], events.instance, _NEVER)
        released = _times(self._releases, events.instance, -1)
        # An access is taken as ordered when its instance has looked at an atomic before it, or
        # goes on to write one. That misses some races, and never blames a lock.
        follows = acquired <= events.time
        signals = (
            (released >= events.time) | follows | (bool(self._acquires) and not self._releases)
        )
        initial = typed(buffer.storage.data, np.dtype(f"u{width}"))
        found: set[tuple[int, int]] = set()
        for group in events.groups():
            for first, second in events.conflicts(group, follows, signals, initial):
                if (events.cause[first], events.cause[second]) not in found:
                    found.add((events.cause[first], events.cause[second]))
                    pair = entries[events.entry[first]], entries[events.entry[second]]
                    instances = int(events.instance[first]), int(events.instance[second])
                    position = int(events.position[first])
                    yield Race(buffer, *pair, instances, position, writers)
        self.unsure |= events.unsure
        self.handed_over |= {entries[at].cause() for at in events.handed_over}


def _times(moments: list[tuple[Array, int]], instances: Array, default: int) -> Array:
    """For each of the instances, the time of the last of the moments that it took part in."""
    if not moments:
        return np.full(len(instances), default)
    ids = np.concatenate([ids for ids, _ in moments])[::-1]
    times = np.repeat([time for _, time in moments], [len(ids) for ids, _ in moments])[::-1]
    known, first = np.unique(ids, return_index=True)
    at = np.minimum(np.searchsorted(known, instances), len(known) - 1)
    return np.where(known[at] == instances, times[first[at]], default)


def _ranges_overlap(entries: list[Entry]) -> bool:
    """Whether any two instances' runs of addresses meet."""
    owners, lows, highs = [], [], []
    for entry in entries:
        if entry.common:
            return True
        access = entry.access
        for ids, starts, reach in zip(
            entry.owners(), (access.starts, access.positions), (access.reach, 0), strict=True
        ):
            if len(ids):
                first = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
                owners.append(ids[first])
                lows.append(np.minimum.reduceat(starts, first) * access.width)
                highs.append((np.maximum.reduceat(starts, first) + reach + 1) * access.width)
    if not owners:
        return False
    low = np.concatenate(lows)
    order = np.argsort(low, kind="stable")
    owner, high = np.concatenate(owners)[order], np.concatenate(highs)[order]
    touches = low[order][1:] < np.maximum.accumulate(high)[:-1]
    return bool((touches & (owner[1:] != owner[:-1])).any())


def _shared_elements(entries: list[Entry], size: int) -> Array:
    """The writer's tag for elements that one instance writes and another touches, else zero."""
    writer = np.zeros(size, np.uint16)
    shared = np.zeros(size, np.uint16)

    def tags(entry: Entry) -> tuple[Array, Array]:
        rows, lanes = map(tag, entry.owners())
        return rows.reshape((-1,) + (1,) * len(entry.access.sizes)), lanes

    def note(entry: Entry, places: Array) -> None:
        is_read = entry.use is Use.READ
        shared[places] = np.maximum(shared[places], writer[places]) if is_read else _SEVERAL

    for entry in entries:
        if entry.use is not Use.READ:
            rows, lanes = tags(entry)
            if len(rows):
                entry.access.windows(writer)[entry.access.starts] = rows
            writer[entry.access.positions] = lanes
    for entry in entries:
        access = entry.access
        rows, lanes = (np.zeros(1, np.uint16),) * 2 if entry.common else tags(entry)
        if len(access.starts):
            seen = access.windows(writer)[access.starts]
            if (others := (seen != rows) & (seen != 0)).any():
                row, within = np.nonzero(others.reshape(len(others), -1))
                note(entry, access.starts[row] + access.pattern()[within])
        seen = writer[access.positions]
        note(entry, access.positions[(seen != lanes) & (seen != 0)])
    return shared


class _Events:
    """Every access to a sample of the shared elements, by element and then by time."""

    def __init__(self, entries: list[Entry], shared: Array) -> None:
        self.unsure: set[int] = set()
        self.handed_over: set[int] = set()  # entries
        watched = np.zeros(len(shared), bool)
        watched[_some(np.flatnonzero(shared), 256)] = True
        # Each statement adds some of its own, or one that shares much would crowd out the others.
        causes: dict[Cause, int] = {}
        for entry in entries:
            if entry.cause() not in causes and len(places := _touched(entry.access, shared)[1]):
                causes[entry.cause()] = len(causes)
                watched[_some(places, 8)] = True
        columns: list[list[Array]] = []
        count = 0
        for number, entry in enumerate(entries):
            access = entry.access
            lanes, positions = _touched(access, watched)
            ids = entry.ids[access.instance_of_rows(lanes // access.window_size)]
            if entry.common:
                ids, positions = np.tile(entry.ids, len(lanes)), positions.repeat(len(entry.ids))
            values = np.zeros(len(ids), np.uint64)
            if entry.values is not None:
                values[:] = entry.values[np.unravel_index(lanes, entry.values.shape)]
            facts = (number, entry.use, entry.time, entry.values is not None)
            columns.append([positions, ids, values, *(np.full(len(ids), fact) for fact in facts)])
            if (count := count + len(ids)) > MAX_EVENTS:
                break
        joined = [np.concatenate(column) for column in zip(*columns, strict=True)]
        order = np.argsort(joined[0], kind="stable")
        self.position, self.instance, self.value, self.entry, self.use, self.time, self.known = (
            column[order] for column in joined
        )
        self.cause = np.array([causes.get(entry.cause(), -1) for entry in entries])[self.entry]

    def groups(self) -> list[Array]:
        return np.split(np.arange(len(self.position)), np.flatnonzero(np.diff(self.position)) + 1)

    def conflicts(
        self, group: Array, follows: Array, signals: Array, initial: Array
    ) -> Iterator[tuple[int, int]]:
        """Pairs of events at one element whose order changes what is read or left there."""
        writes = group[self.use[group] != Use.READ]
        plain = group[self.use[group] != Use.ATOMIC]
        # A few events stand for the rest.
        for event in np.union1d(_some(plain, 8), self._one_of_each(plain[::-1])):
            own = writes[self.instance[writes] == self.instance[event]]
            rivals = writes[self.instance[writes] != self.instance[event]]
            later = rivals > event
            ordered = np.where(
                later, signals[event] & follows[rivals], signals[rivals] & follows[event]
            )
            if self.use[event] == Use.READ:
                before = own[own < event]
                sure = not len(before) or self.known[before[-1]]
                value = self.value[before[-1]] if len(before) else initial[self.position[event]]
                differs = (self.value[rivals] != value) | ~self.known[rivals] if sure else True
            elif event == own[-1] or self.use[own[-1]] == Use.ATOMIC:
                # Only each instance's last store can be what stays.
                _, from_end = np.unique(self.instance[rivals][::-1], return_index=True)
                differs = np.zeros(len(rivals), bool)
                differs[len(rivals) - 1 - from_end] = True
                known = self.known[rivals] & self.known[event]
                plain_store = self.use[rivals] == Use.WRITE
                if len(unknown := rivals[differs & plain_store & ~known & ~ordered]):
                    self.unsure |= set(self.instance[[event, unknown[0]]].tolist())
                differs &= known
                differs &= self.value[rivals] != self.value[event]
                differs |= self.use[rivals] == Use.ATOMIC
            else:
                continue
            stores = rivals[differs & ordered & (self.use[rivals] == Use.WRITE)]
            self.handed_over.update(self.entry[self._one_of_each(stores)].tolist())
            if len(racing := rivals[differs & ~ordered]):
                yield from ((int(event), int(rival)) for rival in self._one_of_each(racing))

    def _one_of_each(self, events: Array) -> Array:
        """The first event of each statement."""
        return events[np.unique(self.cause[events], return_index=True)[1]]


def _some(items: Array, count: int) -> Array:
    """Evenly spaced."""
    return items[np.linspace(0, len(items) - 1, min(len(items), count)).astype(np.int64)]


def _touched(access: Access, flags: Array) -> tuple[Array, Array]:
    """The lanes that touch a flagged element, and those elements."""
    return access.find(np.flatnonzero(access.arrange(access.read(flags))))
