"""Summarises a trace, by kernel and range.

`docs/internals/trace-figures.md` defines each figure.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from passblame_runner.traces.model import Clock, Table, Total, Trace, TraceError
from passblame_runner.traces.own_time import own_times
from passblame_runner.traces.summary import MAX_ENTRIES, MAX_NAME, KernelSummary, Summary, Timing

# Fewer launches of a shape than this show no spread, so a part of the launch's time stands in.
# These numbers are a matter of judgement.
ENOUGH_LAUNCHES = 3
ASSUMED_SPREAD = 0.05
LEAST_SPREAD = 0.02  # launches in one process agree better than two processes do
TRIMMED_FROM = 5  # with this many launches, the slowest tenth is taken for cold starts


def summarise(trace: Trace) -> Summary:
    kernels = _Events(trace).kernels()
    # A folder can hold both a tree and a timeline of one kernel. The timeline knows more.
    timed = set(trace.kernels)
    sums: defaultdict[str, list[Total]] = defaultdict(list)
    for total in trace.totals:
        if total.kernel not in timed:
            sums[total.kernel].append(total)
    kernels += [_from_sums(name, totals, trace.clock) for name, totals in sums.items()]
    _check_size(sum(1 + len(kernel.ranges) + len(kernel.markers) for kernel in kernels))
    kernels.sort(key=lambda kernel: (-kernel.time.total, kernel.name))
    return Summary(trace.tool, trace.clock, tuple(kernels), trace.unfinished)


def short_name(name: str) -> str:
    """C++ templates make very long names, which may differ only at the end."""
    if len(name) <= MAX_NAME:
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{name[: MAX_NAME - 9]}…{digest}"


class _Events:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        warps, launches = trace.warps, trace.launches
        self.launch_of = warps["launch"].astype(np.int64)
        self.kernel_of = launches["kernel"][self.launch_of].astype(np.int64)
        self.lifetimes = warps["end"] - warps["start"]
        self.warps_in = np.bincount(self.launch_of, minlength=len(launches))
        self.lived = np.bincount(self.kernel_of, self.lifetimes, len(trace.kernels))
        self.launches_of = np.bincount(launches["kernel"], minlength=len(trace.kernels))
        is_new = np.diff(self.launch_of, prepend=-1) != 0
        is_new[1:] |= (warps["block"][1:] != warps["block"][:-1]).any(axis=1)
        self.block_of = np.cumsum(is_new)

    def kernels(self) -> list[KernelSummary]:
        trace, own = self.trace, own_times(self.trace.ranges)
        ranges, markers = defaultdict(list), defaultdict(list)
        lengths, warp_of = trace.ranges["end"] - trace.ranges["start"], trace.ranges["warp"].copy()
        for kernel, name, rows in self._by_name(trace.ranges):
            ranges[kernel].append(
                self._range(kernel, name, warp_of[rows], lengths[rows], own[rows])
            )
        for kernel, name, rows in self._by_name(trace.markers):
            markers[kernel].append((name, len(rows)))
        warps = dict(_groups(self.kernel_of))
        return [
            KernelSummary(
                self._kernel(kernel, launches, warps.get(kernel)),
                _by_own_time(ranges[kernel]),
                tuple(sorted(markers[kernel])),
            )
            for kernel, launches in _groups(trace.launches["kernel"])
        ]

    def _by_name(self, events: Table) -> Iterator[tuple[int, str, Table]]:
        names = self.trace.names
        for key, rows in _groups(self.kernel_of[events["warp"]] * len(names) + events["name"]):
            yield key // len(names), short_name(names[key % len(names)]), rows

    def _kernel(self, kernel: int, launches: Table, warps: Table | None) -> Timing:
        spans = self.trace.launches["span"][launches]
        typical, spread = self._per_launch(kernel, launches, spans, spans)
        total = int(spans.sum())
        return Timing(
            short_name(self.trace.kernels[kernel]),
            len(spans),
            *_percentiles(spans),
            total,
            total,
            1.0,
            round(typical, 3),
            round(max(spread, self.trace.clock.step), 3),
            *(() if warps is None else self._imbalances(warps, self.lifetimes[warps])),
        )

    def _range(self, kernel: int, name: str, warp_of: Table, lengths: Table, own: Table) -> Timing:
        order = np.argsort(warp_of, kind="stable")
        by_warp = _heads(warp_of[order])
        warps = warp_of[order[by_warp]]
        by_launch = _heads(self.launch_of[warps])
        launches = self.launch_of[warps[by_launch]]
        # Each figure is for a mean warp, so that tracing fewer blocks changes nothing.
        everyone = self.warps_in[launches]
        values = np.add.reduceat(own[order], by_warp[by_launch]) / everyone
        times = np.diff(by_warp[by_launch], append=len(order)) / everyone
        part = np.diff(by_launch, append=len(warps)) / everyone
        scale = part * self.trace.launches["span"][launches]
        typical, spread = self._per_launch(kernel, launches, values, scale)
        steps = self.trace.clock.step * float(times.sum()) / int(self.launches_of[kernel])
        return Timing(
            name,
            len(lengths),
            *_percentiles(lengths),
            int(lengths.sum()),
            int(own.sum()),
            round(float(own.sum() / max(self.lived[kernel], 1)), 4),
            round(typical, 3),
            round(max(spread, steps), 3),
            *self._imbalances(warps, np.add.reduceat(lengths[order], by_warp)),
        )

    def _per_launch(
        self, kernel: int, launches: Table, values: Table, scales: Table
    ) -> tuple[float, float]:
        """The median and the spread of each shape's launches, averaged over all launches."""
        shapes = defaultdict(list)
        shape_of = self.trace.launches["shape"][launches].tolist()
        for shape, value, scale in zip(shape_of, values.tolist(), scales.tolist(), strict=True):
            shapes[shape].append((value, scale))
        typical = spread = 0.0
        for rows in shapes.values():
            rows.sort()
            count, last = len(rows), len(rows) - 1
            low, high = (last // 10, last * 9 // 10) if count >= TRIMMED_FROM else (0, last)
            assumed = ASSUMED_SPREAD * rows[last][1] if count < ENOUGH_LAUNCHES else 0
            typical += count * (rows[last // 2][0] + rows[count // 2][0]) / 2
            spread += count * max(rows[high][0] - rows[low][0], assumed)
        everyone = int(self.launches_of[kernel])
        return typical / everyone, max(spread, LEAST_SPREAD * typical) / everyone

    def _imbalances(self, warps: Table, times: Table) -> tuple[float | None, float | None]:
        """Between the warps of a block, and between blocks, each as slow as its slowest warp."""
        blocks = _heads(self.block_of[warps])
        slowest = np.maximum.reduceat(times, blocks)
        launches = _heads(self.launch_of[warps[blocks]])
        return _imbalance(times, blocks), _imbalance(slowest, launches)


def _imbalance(times: Table, heads: Table) -> float | None:
    means = np.add.reduceat(times, heads) / np.diff(heads, append=len(times))
    if len(heads) == len(times) or not means.sum():
        return None
    return round(float(np.maximum.reduceat(times, heads).sum() / means.sum()), 3)


def _from_sums(kernel: str, totals: Sequence[Total], clock: Clock) -> KernelSummary:
    named = defaultdict(list)
    for total in totals:
        named[total.name].append(total)
    lived = sum(total.own for total in totals)
    warps = max(sum(total.count for total in same) for same in named.values())

    def timing(name: str, count: int, total: float, own: float) -> Timing:
        noise = round(max(ASSUMED_SPREAD * lived / warps, clock.step), 3)
        mean, share = round(total / count, 3), round(own / max(lived, 1), 4)
        typical = round(own / warps, 3)
        return Timing(short_name(name), count, mean, None, total, own, share, typical, noise)

    ranges = [
        timing(
            name, sum(t.count for t in same), sum(t.total for t in same), sum(t.own for t in same)
        )
        for name, same in named.items()
        if name is not None
    ]
    time = timing(kernel, warps, lived, lived)
    if ranges:  # the tree does not count their launches
        time = replace(time, count=1, total=time.median, own=time.median)
    return KernelSummary(time, _by_own_time(ranges))


def _by_own_time(ranges: list[Timing]) -> tuple[Timing, ...]:
    return tuple(sorted(ranges, key=lambda timing: (-timing.own, timing.name)))


def _percentiles(values: Table) -> tuple[float, float]:
    """The median, and the 95th percentile by nearest rank."""
    ordered, count = np.sort(values), len(values)
    twice = int(ordered[(count - 1) // 2] + ordered[count // 2])
    return twice / 2 if twice % 2 else twice // 2, int(ordered[(count * 95 - 1) // 100])


def _heads(keys: Table) -> Table:
    """Where each run of equal keys starts."""
    return np.flatnonzero(np.diff(keys, prepend=-1))


def _groups(keys: Table) -> Iterator[tuple[int, Table]]:
    """Each key with the rows that have it, in their order."""
    # NumPy sorts 16-bit keys in linear time.
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")
    heads = _heads(keys[order])
    _check_size(len(heads))
    return zip(keys[order[heads]].tolist(), np.split(order, heads[1:]), strict=False)


def _check_size(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise TraceError(f"it has more than {MAX_ENTRIES:,} different kernels, ranges and markers")
