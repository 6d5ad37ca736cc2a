"""Asynchronous work takes effect when it is issued. These groups say when a warp may rely on it."""

import numpy as np

from passblame_runner.semantics.formats import Array
from passblame_runner.semantics.ptx.decoding import Site
from passblame_runner.semantics.ptx.threads import WARP, Registers, Threads

COPIES, BULK, DOTS, TENSOR_STORES = "copies", "bulk copies", "dots", "stores to tensor memory"
WARP_GROUP = 4
KEPT = 64  # groups of one warp


def agents(threads: Threads, kind: str, lanes: Array, together: int = 1) -> Array:
    """For work that each of these lanes starts, in teams of so many warps."""
    warps = lanes % threads.width // WARP
    return np.asarray(threads.clocks.agents(kind) + warps - warps % together)


class _Commits(dict[str, Array]):
    """By kind, instance and warp: when the last groups were closed, the latest first."""

    def __init__(self, threads: Threads) -> None:
        self._shape = len(threads.ids), threads.clocks.warps, KEPT

    def __missing__(self, kind: str) -> Array:
        return self.setdefault(kind, np.zeros(self._shape, np.int32))


def commit(site: Site, kind: str) -> None:
    def step(registers: Registers, threads: Threads) -> None:
        times, warps = threads.state(_Commits)[kind], threads.warps(threads.on)
        times[warps, 1:] = times[warps, :-1]
        times[warps, 0] = threads.clocks.now

    site.emit(step)


def wait(site: Site, kind: str, allowed: int, together: int = 1) -> None:
    """Until no more than so many groups are running."""
    if not 0 <= allowed < KEPT:
        site.refuse(str(allowed))

    def step(registers: Registers, threads: Threads) -> None:
        own = agents(threads, kind, threads.every_lane[::WARP], together)
        times = threads.state(_Commits)[kind][..., allowed]
        threads.clocks.finish(threads.warps(threads.on), own.reshape(times.shape), times)

    site.emit(step)
