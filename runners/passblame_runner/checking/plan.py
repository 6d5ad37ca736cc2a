"""Chooses which instances of a launch are executed, and so which of its bytes are copied."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from passblame_runner import calls
from passblame_runner.device import Gpu
from passblame_runner.semantics import (
    DEFAULT_BUDGET,
    Call,
    NotJudged,
    Sample,
    Storage,
    execute,
    load,
    spans,
)
from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.survey import Outline, survey

# The test gets its values from the GPU, so a sample of a large launch loses it nothing.
BUDGET = DEFAULT_BUDGET / 10
# For a launch whose every instance was shown to keep to memory of its own. What is left to go
# wrong is values, and the same code makes those in every instance.
LIGHT_BUDGET = BUDGET / 50
SMALL_LAUNCH = 32 << 20  # bytes that are copied sooner than they are surveyed
MAX_STEERING_BYTES = 64 << 20  # of one table of integers
MAX_COPIED_BYTES = 8 << 30
# Such a kernel reaches memory that none of its arguments names.
_MAKES_POINTERS = ('"tt.int_to_ptr"', "!tt.ptr<!tt.ptr<")


@dataclass(frozen=True)
class Plan:
    pages: dict[Storage, Array]  # a flag for each one that is copied
    sample: Sample | None = None  # with none, the executor chooses as it goes
    sound: bool = False  # no instance leaves its tensors, in the sample or not
    light: bool = False  # the sample is smaller than it could be

    @property
    def size(self) -> int:
        return sum(min(int(p.sum()) * spans.PAGE, len(s.data)) for s, p in self.pages.items())


def plan(
    gpu: Gpu, module: str, call: Call, thorough: bool, watched: Callable[[Storage], bool]
) -> Plan:
    """Before the launch. `module` is the source, in generic form. Raises NotJudged.

    Only a storage whose changes are `watched` on the GPU may be copied in part.
    """

    @cache
    def fetch(storage: Storage, most: int = MAX_STEERING_BYTES) -> bool:
        if fits := len(storage.data) <= most:
            gpu.download(storage.address, storage.data)
        return fits

    storages = list(dict.fromkeys(tensor.storage for tensor in calls.tensors(call)))
    made = Plan({storage: _every_page(storage) for storage in storages})
    if any(sign in module for sign in _MAKES_POINTERS):
        for storage in _bounded(made).pages:
            fetch(storage, MAX_COPIED_BYTES)
        memory = execute(load(module), call, budget=BUDGET, check_faults=False).machine.memory
        reached = [*calls.storages(call), *(each.storage for each in memory.buffers.values())]
        made = Plan({storage: _every_page(storage) for storage in reached})
    elif made.size > SMALL_LAUNCH and (found := survey(_outline(module), call, fetch)):
        light = found.apart and not thorough
        batches = found.sample(LIGHT_BUDGET if light else BUDGET, BUDGET)
        ids = np.concatenate(batches)
        touched = found.footprint.pages(ids)
        for storage, pages in made.pages.items():
            # A replay runs every instance, so it needs all that steers them.
            if watched(storage) and storage not in found.footprint.read:
                pages[:-1] = touched[storage][:-1] if storage in touched else False
                if found.writes and storage.address in found.writes:
                    pages |= _written_in_part(found.writes[storage.address], storage)
        light = light and len(ids) < len(found.seen)
        made = Plan(made.pages, Sample(batches, found.writes), found.sound, light)
    return _bounded(made)


@lru_cache(maxsize=64)
def _outline(module: str) -> Outline:
    return Outline(module)


def _every_page(storage: Storage) -> Array:
    return np.ones(spans.count_pages(len(storage.data)), bool)


def _written_in_part(writes: spans.Spans, storage: Storage) -> Array:
    """That such a page has changed does not show whether the rest of it was left alone."""
    size = len(storage.data)
    return spans.pages_met(writes, size) & ~spans.pages_filled(writes, size)


def _bounded(made: Plan) -> Plan:
    if made.size > MAX_COPIED_BYTES:
        raise NotJudged(f"more than {MAX_COPIED_BYTES >> 30} GiB of it would have to be copied")
    return made
