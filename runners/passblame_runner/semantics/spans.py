"""Parts of a storage: as sorted, disjoint ranges of bytes, or as a flag for each page."""

import numpy as np

from passblame_runner.semantics.formats import Array

Spans = Array  # a row for each range: its first byte, and the one after its last
PAGE = 1 << 16
NOWHERE: Spans = np.zeros((0, 2), np.int64)


def merged(starts: Array, ends: Array) -> Spans:
    """Of ranges in any order, which may overlap."""
    if not len(starts):
        return NOWHERE
    order = np.argsort(starts, kind="stable")
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    gap = starts[1:] > ends[:-1]
    return np.stack([starts[np.append(True, gap)], ends[np.append(gap, True)]], axis=1)


def contain(spans: Spans, starts: Array, ends: Array) -> bool:
    at = np.searchsorted(spans[:, 0], starts, "right") - 1
    return bool((at >= 0).all() and (ends <= spans[at, 1]).all())


def bytes_in(spans: Spans, start: int, stop: int) -> Array:
    """A flag for each byte from `start` to `stop`."""
    near = spans[np.searchsorted(spans[:, 1], start) : np.searchsorted(spans[:, 0], stop)]
    borders = np.concatenate([[start], np.clip(near, start, stop).reshape(-1), [stop]])
    return np.repeat(np.arange(len(borders) - 1) % 2 == 1, np.diff(borders))


def count_pages(size: int) -> int:
    return -(-size // PAGE)


def pages_met(spans: Spans, size: int) -> Array:
    return _flags(spans[:, 0] // PAGE, -(-spans[:, 1] // PAGE), size)


def pages_filled(spans: Spans, size: int) -> Array:
    return _flags(-(-spans[:, 0] // PAGE), spans[:, 1] // PAGE, size)


def of_pages(flags: Array, size: int) -> Spans:
    borders = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return np.minimum(borders * PAGE, size).reshape(-1, 2)


def _flags(firsts: Array, ends: Array, size: int) -> Array:
    pages, some = count_pages(size), firsts < ends
    opened, closed = (np.bincount(each[some], minlength=pages + 1) for each in (firsts, ends))
    return np.cumsum(opened[:pages] - closed[:pages]) > 0
