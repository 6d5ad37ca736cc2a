"""What each warp knows to have ended.

An *agent* is a warp, a kind of a warp's asynchronous work, or the copies that signal an mbarrier.
Time counts accesses. A warp's clock has a time for each agent, before which it has seen all of that
agent's accesses end.
"""

from collections.abc import Hashable

import numpy as np

from passblame_runner.semantics.formats import Array


class Clocks:
    def __init__(self, instances: int, warps: int, now: int) -> None:
        self.warps = warps
        self.now = now
        # By instance, warp and agent. Accesses keep it, so it is replaced and never changed.
        self.known: Array = np.zeros((instances, warps, warps), np.int32)
        self._agents: dict[Hashable, int] = {}

    def agents(self, kind: Hashable, count: int | None = None) -> int:
        """The first of a kind's agents. There is one for each warp, unless a count is given."""
        if kind not in self._agents:
            self._agents[kind] = self.known.shape[-1]
            self.known = widened(self.known, self.known.shape[-1] + (count or self.warps))
        return self._agents[kind]

    def published(self) -> Array:
        """What each warp passes on to those that it signals now."""
        told, own = self.known.copy(), np.arange(self.warps)
        told[:, own, own] = self.now
        return told

    def learn(self, warps: Array, told: Array) -> None:
        """`warps` has a flag for each, and `told` broadcasts to their clocks."""
        told = widened(told, self.known.shape[-1])
        self.known = np.maximum(self.known, told * warps[..., None])

    def finish(self, warps: Array, agents: Array, times: Array) -> None:
        """Each of these warps has waited for an agent's work. All are by instance and warp."""
        self.known = known = self.known.copy()
        instance, warp = np.nonzero(warps)
        at = instance, warp, agents[instance, warp]
        known[at] = np.maximum(known[at], times[instance, warp])

    def meet(self) -> None:
        """Every warp of each instance hears from all the others."""
        told = self.known.max(1, keepdims=True)
        told[..., : self.warps] = self.now
        self.known = told.repeat(self.warps, 1)


def widened(clocks: Array, agents: int) -> Array:
    """Nothing is known of the agents that came later."""
    if clocks.shape[-1] == agents:
        return clocks
    wide = np.zeros((*clocks.shape[:-1], agents), clocks.dtype)
    wide[..., : clocks.shape[-1]] = clocks
    return wide


def joined(one: Array, other: Array) -> Array:
    width = max(one.shape[-1], other.shape[-1])
    return np.maximum(widened(one, width), widened(other, width))
