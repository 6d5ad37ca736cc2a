"""A launch's memory before and after it ran, as far as its check needs that."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from passblame_runner import calls
from passblame_runner.checking.plan import BUDGET, Plan
from passblame_runner.checking.staging import Lease, Staging
from passblame_runner.device.digests import Digests
from passblame_runner.semantics import (
    UNWRITTEN_WORD,
    Call,
    Difference,
    Program,
    Reference,
    Sample,
    Storage,
    spans,
)
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ptx.launch import Binary
from passblame_runner.semantics.spans import NOWHERE, PAGE, Spans


@dataclass
class _Copied:
    """One storage. `before` and `after` are places in the lease."""

    address: int
    size: int
    held: Spans
    before: int
    changed: Spans = field(default_factory=lambda: NOWHERE)  # may have, of what is held
    after: int = 0
    stray: int | None = None  # the start of a page that changed, and that no instance writes

    def holding(self, data: Array) -> Storage:
        held = self.held
        if self.stray is not None:
            # What the page held is not known. With this in it, a replay shows a write of zeros too.
            data[self.stray :][:PAGE].view(np.uint32)[:] = UNWRITTEN_WORD
            held = spans.merged(*np.append(held, [[self.stray, self.stray + PAGE]], axis=0).T)
        return Storage(self.address, data, held=None if held.tolist() == [[0, self.size]] else held)


@dataclass(frozen=True)
class Copy:
    """All that a check needs, beside the staging."""

    module: str  # the source, in generic form
    binary: Binary
    call: dict[str, Any]
    sample: Sample | None
    lease: Lease
    storages: list[_Copied]

    def open(self, staging: Array) -> "Opened":
        def read(into: Array, at: int, which: Spans) -> Array:
            for target, source in self.lease.pieces(at, which):
                into[target] = staging[source]
            return into

        left, strays = {}, {}
        for copied in self.storages:
            before = read(np.zeros(copied.size, np.uint8), copied.before, copied.held)
            storage = copied.holding(before)
            after = storage.copy_data() if len(copied.changed) else before
            left[storage] = read(after, copied.after, copied.changed)
            if copied.stray is not None:
                strays[storage] = copied.stray
        return Opened(calls.on_storages(self.call, list(left)), self.sample, left, strays)


@dataclass(frozen=True)
class Opened:
    call: Call  # with its inputs
    sample: Sample | None
    left: dict[Storage, Array]
    strays: dict[Storage, int]

    def reference(self, program: Program) -> Reference:
        return Reference(program, self.call, budget=BUDGET, sample=self.sample)

    def difference(self, reference: Reference) -> Difference | None:
        return reference.compare_memory(self.left, self.strays)


class Copier:
    """Makes one launch's `copy`."""

    def __init__(self, digests: Digests, staging: Staging, plan: Plan) -> None:
        self._gpu, self._digests, self._staging, self._plan = digests.gpu, digests, staging, plan
        self._seen: dict[Storage, Array] = {}

    def before(self, module: str, binary: Binary, call: Call, lease: Lease) -> Copy:
        copied = []
        for storage, pages in self._plan.pages.items():
            size = len(storage.data)
            if self._digests.watch(storage):
                self._seen[storage] = self._digests.of(storage)
            held = spans.of_pages(pages, size)
            at = self._staging.copy(self._gpu, storage.address, held, lease)
            copied.append(_Copied(storage.address, size, held, at))
        described = calls.to_json(call, list(self._plan.pages))
        return Copy(module, binary, described, self._plan.sample, lease, copied)

    def after(self, copy: Copy) -> None:
        writes = copy.sample.writes if copy.sample else None
        for (storage, pages), copied in zip(self._plan.pages.items(), copy.storages, strict=True):
            changed = pages.copy()
            if storage in self._seen:
                now = self._digests.of(storage)
                changed[: len(now)] = now != self._seen[storage]
            if writes is not None:
                written = spans.pages_met(writes.get(storage.address, NOWHERE), copied.size)
                strays = np.flatnonzero(changed & ~pages & ~written)
                copied.stray = int(strays[0]) * PAGE if len(strays) else None
            copied.changed = spans.of_pages(changed & pages, copied.size)
            copied.after = self._staging.copy(
                self._gpu, storage.address, copied.changed, copy.lease
            )
