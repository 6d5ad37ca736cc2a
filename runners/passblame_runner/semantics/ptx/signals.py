"""Finds stores that other blocks wait for, and that a block signals before all warps have made."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ptx.races import Doer, Hazard, Party
from passblame_runner.semantics.ptx.syntax import Instruction
from passblame_runner.semantics.ptx.threads import WARP


@dataclass(frozen=True, slots=True)
class Store:
    """To global memory, by an atomic too."""

    region: str
    doer: Doer
    batch: object
    time: int
    known: Array
    at: Array
    width: int


def too_early(stores: Sequence[Store], awaited: Callable[[Instruction], bool]) -> Iterator[Hazard]:
    """A store that atomics follow needs one of them to know of it. `stores` are in their order."""
    batch, heard = None, np.zeros(0)
    signals: dict[int, Party] = {}  # the last of each instance
    for store in reversed(stores):
        doer, (instances, count, _) = store.doer, store.known.shape
        if store.batch is not batch:
            batch, heard, signals = store.batch, np.zeros((instances, count)), {}
        warps = [divmod(each, count) for each in np.unique(doer.lanes // WARP).tolist()]
        if doer.atomic:
            for instance, warp in warps:
                np.maximum(
                    heard[instance], store.known[instance, warp, :count], out=heard[instance]
                )
                heard[instance, warp] = np.inf
                signals.setdefault(instance, Party(doer.instruction, warp, True))
        elif doer.agents is None and awaited(doer.instruction):
            late = [(i, warp) for i, warp in warps if i in signals and heard[i, warp] <= store.time]
            for instance, warp in late[:1]:
                writer = Party(doer.instruction, warp, True)
                yield Hazard(store.region, writer, signals[instance], store.time, None)
