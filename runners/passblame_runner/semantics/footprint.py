"""Which bytes each program instance reads and writes, as a run for addresses alone logs them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from passblame_runner.semantics import spans
from passblame_runner.semantics.access import Access
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ir.tree import Op
from passblame_runner.semantics.ir.types import Type
from passblame_runner.semantics.machine import Cause, Grade, Machine, worst
from passblame_runner.semantics.model import FaultKind, NotJudged, Storage
from passblame_runner.semantics.races import Use
from passblame_runner.semantics.spans import Spans
from passblame_runner.semantics.values import Marked

if TYPE_CHECKING:
    from passblame_runner.semantics.targets import Target

WORK_PER_RUN = 60.0  # of bytes that are written: each is sorted among the others
MAX_RUNS = 1 << 23  # in one storage
MAX_MEETINGS = 16  # in one storage, whose instances go into the sample
TMA_UNIT = 16  # TMA also writes the padding after a row's last element


@dataclass
class _Touch:
    use: Use
    access: Access
    ids: Array  # of the batch's instances
    padded: bool

    @property
    def common(self) -> bool:
        """Whether every instance touches the same bytes, which are listed once."""
        return self.access.shape[0] < len(self.ids)

    @cached_property
    def runs(self) -> tuple[Array, Array, Array]:
        """Each one's instance, its first byte, and the one after its last."""
        owners, starts, ends = self.access.runs()
        if self.padded:
            size = len(self.access.extent.buffer.data)
            ends = np.minimum(-(-ends // TMA_UNIT) * TMA_UNIT, size)
        return self.ids[owners], starts, ends


class Footprint:
    def __init__(self, steering: set[Op], readable: Callable[[Storage], bool], entry: Op) -> None:
        """Only the `steering` loads give values, and only from storages that are `readable`."""
        self._steering, self._readable = steering, readable
        self._why = Cause(FaultKind.UNDEFINED_RESULT, "", entry, ())
        self._unknowns: dict[object, Marked] = {}
        self._touches: dict[Storage, list[_Touch]] = defaultdict(list)
        self._notable: dict[object, Iterable[int]] = {}
        self.read: set[Storage] = set()  # whose values were used
        self.written: set[Storage] = set()
        self.atomic = False
        self.full_work = 0.0  # that these instances would take with all their values

    def unknown(self, machine: Machine, kind: Type) -> Marked:
        """Its mark shows if it ever reaches an address, a mask or a branch."""
        if (key := (len(kind.shape), kind.element)) not in self._unknowns:
            one = np.ones((1,) * (len(kind.shape) + 1), bool)
            mark = machine.mark(self._why, Grade.UNDEFINED, one)
            assert mark is not None
            self._unknowns[key] = Marked(np.zeros(one.shape, kind.element.dtype), mark)
        return self._unknowns[key]

    def note(self, target: "Target", use: Use) -> bool:
        """Returns whether a load has to give its values."""
        frame, machine, ids = target.frame, target.frame.machine, target.frame.ids
        mark = worst(target.address_mark, target.mask_mark)
        if mark is not None and machine.reached(mark, "an address"):
            raise NotJudged("an address hangs on a value that was not computed")
        storages = {access.extent.buffer.storage for access in target.accesses}
        padded = use is not Use.READ and target.op.name.startswith("tt.descriptor")
        for access in target.accesses:
            self._touches[access.extent.buffer.storage].append(_Touch(use, access, ids, padded))
            for how, owners in access.unusual_instances():
                self._notable.setdefault((target.op, frame.callers, how), ids[owners].tolist())
            if use is not Use.READ:
                machine.spend(WORK_PER_RUN * access.count_runs())
        self.atomic |= use is Use.ATOMIC
        if use is not Use.READ:
            self.written |= storages
        elif target.op in self._steering and all(map(self._readable, storages)):
            self.read |= storages
            return True
        return False

    def notable(self) -> list[int]:
        """For each load and store, an instance that makes it, and those that make it ragged."""
        return [each for ids in self._notable.values() for each in ids]

    def pages(self, ids: Array) -> dict[Storage, Array]:
        """A flag for each page that one of these instances touches."""
        found, wanted = {}, np.zeros(ids[-1] + 2, bool)
        wanted[ids] = True
        for storage, touches in self._touches.items():
            parts = [spans.NOWHERE]
            for touch in touches:
                if (chosen := wanted.take(touch.ids, mode="clip")).any():
                    _, *ends = touch.access.runs(spans.PAGE - 1, None if touch.common else chosen)
                    parts.append(np.stack(ends, axis=1))
            found[storage] = spans.pages_met(np.concatenate(parts), len(storage.data))
        return found

    def writes(self, storage: Storage) -> Spans:
        runs = [each.runs[1:] for each in self._touches[storage] if each.use is not Use.READ]
        return spans.merged(*map(np.concatenate, zip(*runs, strict=True)))

    def may_be_shared(self, storage: Storage) -> bool:
        """False only if no two instances touch the same byte of it. Notes some that may race."""
        touches = self._touches[storage]
        if sum(touch.access.count_runs() for touch in touches) > MAX_RUNS:
            return True
        if any(touch.common for touch in touches):
            return True
        runs = (touch.runs for touch in touches)
        owners, starts, ends = map(np.concatenate, zip(*runs, strict=True))
        order = np.argsort(starts, kind="stable")
        writes = np.concatenate([np.full(len(t.runs[0]), t.use is Use.WRITE) for t in touches])
        owners, starts, ends, writes = owners[order], starts[order], ends[order], writes[order]
        meets = starts[1:] < np.maximum.accumulate(ends)[:-1]
        if not (meets & (owners[1:] != owners[:-1])).any():
            return False
        # A write with what began before it, and anything with a write that did.
        for how, (reach, later) in enumerate([(ends, writes), (ends * writes, True)]):
            furthest = np.maximum.accumulate(reach)
            earlier = np.maximum.accumulate(np.arange(len(reach)) * (reach == furthest))[:-1]
            races = np.append(False, (starts[1:] < furthest[:-1]) & (owners[1:] != owners[earlier]))
            at = np.flatnonzero(races & later)
            at = at[:: 1 + len(at) // MAX_MEETINGS]
            self._notable[storage, how] = [*owners[at].tolist(), *owners[earlier[at - 1]].tolist()]
        return True
