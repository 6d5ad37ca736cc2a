"""Chooses small sizes for a KernelBench task, which still show what an answer gets wrong."""

import ast
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from passblame_runner.answers import tasks

Shapes = list[tuple[int, ...]]  # of a task's inputs, parameters and results

# Elements of the largest tensor. Sizes shrink towards the goal, and give up what they would keep
# only to get under the limit. The most is for sizes that an answer has written into its code.
GOAL, LIMIT, MOST = 1 << 14, 1 << 19, 1 << 23
LEAST_FOR_A_DOT = 16
GROUPS = 4
_GROUPS, _BATCH = re.compile(r"(?i)group|head(?!_dim)"), re.compile(r"(?i)batch")


@dataclass(frozen=True)
class Plan:
    values: list[int]  # for each of the task's sizes
    original: Shapes
    shapes: Shapes


@dataclass(frozen=True)
class _Keep:
    """What one stage of shrinking leaves to each size that has it."""

    blocks: int  # how many of the answer's blocks it spans
    batch_too: bool
    least: int
    distinct: bool  # or two sizes that an answer has mixed up would be the same


_STAGES = (
    _Keep(2, True, LEAST_FOR_A_DOT, True),
    _Keep(2, False, LEAST_FOR_A_DOT, True),  # or a loop would carry nothing
    _Keep(1, False, LEAST_FOR_A_DOT, True),
    _Keep(0, False, LEAST_FOR_A_DOT, True),
    _Keep(0, False, 8, True),
    _Keep(0, False, 8, False),
)


def halved(size: int) -> int:
    """A power of two stays one, and any other size is a multiple of no more than it was."""
    if size.bit_count() == 1 or size < 8:
        return size // 2 if size.bit_count() == 1 else size
    lowest, step = size & -size, 1 << (size.bit_length() - 3)
    half = size // (2 * step) * step + size % step
    if half % (2 * lowest) == 0 or half.bit_count() == 1:
        half += min(lowest, step)
    return half


def cost(shapes: Shapes) -> int:
    return max(map(math.prod, shapes), default=0)


@dataclass
class Shrinking:
    tree: ast.Module
    shapes_of: Callable[[str], Shapes]  # from a task's text. It raises if the sizes do not fit.
    blocks: Sequence[int] = ()
    kept: Sequence[int] = ()
    _tried: dict[tuple[int, ...], Shapes | None] = field(default_factory=dict)

    def plan(self) -> Plan:
        self._sizes = sizes = tasks.sizes_of(self.tree)
        self._values = [size.value for size in sizes]
        self._shapes = original = self.shapes_of(tasks.with_sizes(self.tree, self._values))
        if cost(original) > LIMIT:
            self._shrink()
        return Plan(self._values, original, self._shapes)

    def _shrink(self) -> None:
        # Equal sizes stay equal, since a task or an answer may count on a square.
        tied: dict[tuple[int, bool], list[int]] = {}
        for at, size in enumerate(self._sizes):
            if size.value in self.kept:
                continue
            if not _GROUPS.search(size.name):
                tied.setdefault((size.value, bool(_BATCH.search(size.name))), []).append(at)
            elif size.value % GROUPS == 0 and size.value > GROUPS:
                self._try([at], GROUPS, cheaper=False)  # or each group would end up with one value
        for keep in _STAGES:
            while cost(self._shapes) > (GOAL if keep is _STAGES[0] else LIMIT):
                largest_first = sorted(tied.items(), key=lambda each: -self._values[each[1][0]])
                if not any(self._halve(own, key[1], keep) for key, own in largest_first):
                    break
        if cost(self._shapes) > LIMIT:  # a size that must equal the batch's
            for (value, _), own in tied.items():
                both = [*own, *tied.get((value, True), ())]
                while cost(self._shapes) > LIMIT and self._halve(both, False, _STAGES[-1]):
                    pass

    def _halve(self, own: list[int], is_batch: bool, keep: _Keep) -> bool:
        original, size = self._sizes[own[0]].value, self._values[own[0]]
        least = (2 if not keep.batch_too else keep.least) if is_batch else keep.least
        if keep.batch_too or not is_batch:
            fitting = (block for block in self.blocks if block <= original)
            least = max(least, min(original, keep.blocks * max(fitting, default=0)))
        half = halved(size)
        others = {value for at, value in enumerate(self._values) if at not in own}
        while keep.distinct and half in others and least <= halved(half) < half:
            half = halved(half)
        taken = keep.distinct and half in others and half >= keep.least
        return least <= half < size and not taken and self._try(own, half, cheaper=True)

    def _try(self, own: list[int], value: int, cheaper: bool) -> bool:
        """A number that no tensor gets smaller by is no size, and is left as it is."""
        values = tuple(value if at in own else each for at, each in enumerate(self._values))
        if values not in self._tried:
            try:
                self._tried[values] = self.shapes_of(tasks.with_sizes(self.tree, values))
            except Exception:
                self._tried[values] = None
        shapes = self._tried[values]
        if shapes is None or not all(map(math.prod, shapes)):
            return False
        if cheaper and sum(map(math.prod, shapes)) >= sum(map(math.prod, self._shapes)):
            return False
        self._values, self._shapes = list(values), shapes
        return True
