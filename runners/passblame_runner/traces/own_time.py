"""A range's own time: its length, less what the ranges inside it on the same warp cover."""

import numpy as np

from passblame_runner.traces.model import TIME_BITS, Table, TraceError

# The work grows with the ranges that are open at once on a warp. Real kernels have under ten.
MAX_MEAN_OPEN = 100
_ALWAYS_ALLOWED_PAIRS = 20_000_000
_PAIRS_AT_ONCE = 1 << 16


def own_times(ranges: Table) -> Table:
    """Ranges may overlap without nesting. Time that two inner ones share is taken off once."""
    own: Table = ranges["end"] - ranges["start"]
    order = _outer_first(ranges, own)
    # One axis of time for all warps, each far beyond the last.
    offset = ranges["warp"][order].astype(np.int64) << TIME_BITS
    start, end = ranges["start"][order] + offset, ranges["end"][order] + offset
    begun_inside = np.searchsorted(start, end) - np.arange(1, len(start) + 1)
    outer = np.flatnonzero(begun_inside)
    pairs = np.cumsum(begun_inside[outer])
    if len(outer) and pairs[-1] > max(_ALWAYS_ALLOWED_PAIRS, MAX_MEAN_OPEN * len(ranges)):
        raise TraceError(f"its warps have more than {MAX_MEAN_OPEN} ranges open at once")
    for batch in np.split(outer, np.flatnonzero(np.diff(pairs // _PAIRS_AT_ONCE)) + 1):
        if len(batch):
            own[order[batch]] -= _covered(start, end, batch, begun_inside[batch])
    return own


def _outer_first(ranges: Table, lengths: Table) -> Table:
    """The ranges that take any time, by warp and start, each before those inside it."""
    timed = np.flatnonzero(lengths)
    start = (ranges["warp"][timed].astype(np.int64) << TIME_BITS) + ranges["start"][timed]
    by_start = np.argsort(start, kind="stable")
    order, start = timed[by_start], start[by_start]
    same = start[1:] == start[:-1]
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    # The clock is coarse, so two can have the same start and end. Then the one whose name is
    # usually the longer range is the outer, and failing that the one that was written first.
    name = ranges["name"]
    usual = np.bincount(name, lengths) / np.maximum(np.bincount(name), 1)
    rows = order[tied]
    order[tied] = rows[np.lexsort((-usual[name[rows]], -lengths[rows], start[tied]))]
    return order


def _covered(start: Table, end: Table, outer: Table, candidates: Table) -> Table:
    """For each outer range, the length of the union of the next ranges that also end in it."""
    first = np.cumsum(candidates) - candidates
    inner = np.arange(candidates.sum()) + np.repeat(outer + 1 - first, candidates)
    inside = end[inner] <= np.repeat(end[outer], candidates)
    # Lay the outer ranges end to end, so that one running maximum serves them all.
    lengths = end[outer] - start[outer]
    shift = np.repeat(np.cumsum(lengths) - end[outer], candidates)
    reach = np.maximum.accumulate(np.where(inside, end[inner] + shift, 0))
    fresh = reach - np.maximum(start[inner] + shift, np.append(0, reach[:-1]))
    covered: Table = np.add.reduceat(np.maximum(fresh, 0), first)
    return covered
