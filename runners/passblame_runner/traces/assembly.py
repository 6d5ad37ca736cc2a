"""Builds the model from events that name their launch and place, at any origin of time."""

from collections.abc import Sequence

import numpy as np

from passblame_runner.traces.model import (
    LAUNCH,
    MARKER,
    MAX_ROWS,
    RANGE,
    TIME_BITS,
    WARP,
    Clock,
    Numbering,
    Table,
    Tool,
    Trace,
    TraceError,
    table,
)

# Columns of equal length: `launch`, `place`, `start` and `end`, and for ranges and markers `name`
# and perhaps `payload_type` and `payload`.
Events = dict[str, Table]
_LATEST = np.iinfo(np.int64).max


def no_events() -> Events:
    return {key: np.empty(0, np.int64) for key in ("launch", "place", "start", "end", "name")}


def assemble(
    tool: Tool,
    clock: Clock,
    launches: Sequence[tuple[str, int]],
    names: Sequence[str],
    places: Table,
    ranges: Events,
    markers: Events,
    lifetimes: Events,
) -> Trace:
    """A launch is its kernel and shape. A place is a row: its block's x, y, z and its warp."""
    listed = sum(len(events["start"]) for events in (ranges, markers, lifetimes))
    if listed > MAX_ROWS:
        raise TraceError(f"it holds more than {MAX_ROWS:,} events")
    kinds = ranges, markers, lifetimes = [_finished(e) for e in (ranges, markers, lifetimes)]

    # Two rows can name one warp, and a launch with no event has no known time.
    places, place_of = _distinct_rows(places)
    keys = np.concatenate([e["launch"] * len(places) + place_of[e["place"]] for e in kinds])
    keys, warp_of = _distinct(keys)
    kept, launch_of = _distinct(keys // max(len(places), 1))
    of_range, of_marker, of_lifetime = np.split(
        warp_of, np.cumsum([len(ranges["start"]), len(markers["start"])])
    )

    starts, ends = (np.concatenate([events[key] for events in kinds]) for key in ("start", "end"))
    first, last = _extents(warp_of, len(keys), starts, ends)
    origin, finish = _extents(launch_of, len(kept), first, last)
    if ((finish - origin) >> TIME_BITS).any():
        raise TraceError("a launch lasts more than 18 minutes, so its timestamps are damaged")
    born, died = _extents(of_lifetime, len(keys), lifetimes["start"], lifetimes["end"])
    first, last = np.where(born <= died, born, first), np.where(born <= died, died, last)
    began, ended = _extents(launch_of, len(kept), first, last)
    origin = origin[launch_of]

    def relative(dtype: np.dtype[np.void], events: Events, warp: Table) -> Table:
        columns = {key: events[key] for key in dtype.names or () if key in events}
        times = {key: events[key] - origin[warp] for key in ("start", "end") if key in columns}
        return table(dtype, warp=warp, **columns | times)

    kernels = Numbering()
    kernel_of = [kernels[launches[at][0]] for at in kept.tolist()]
    shapes = [launches[at][1] for at in kept.tolist()]
    place = places[keys % max(len(places), 1)]
    return Trace(
        tool,
        clock,
        tuple(kernels),
        tuple(names),
        table(LAUNCH, kernel=kernel_of, shape=shapes, span=ended - began),
        table(
            WARP,
            launch=launch_of,
            block=place[:, :3],
            warp=place[:, 3],
            start=first - origin,
            end=last - origin,
        ),
        relative(RANGE, ranges, of_range),
        relative(MARKER, markers, of_marker),
        unfinished=listed - len(warp_of),
    )


def _finished(events: Events) -> Events:
    sound = (events["start"] >= 0) & (events["end"] >= events["start"])
    return events if sound.all() else {key: column[sound] for key, column in events.items()}


def _distinct(keys: Table) -> tuple[Table, Table]:
    """`np.unique` with its inverse, quicker for keys that come in runs, as a warp's events do."""
    heads = np.flatnonzero(np.diff(keys, prepend=-1))
    found, inverse = np.unique(keys[heads], return_inverse=True)
    return found, np.repeat(inverse, np.diff(heads, append=len(keys)))


def _distinct_rows(places: Table) -> tuple[Table, Table]:
    order = np.lexsort((places[:, 3], places[:, 0], places[:, 1], places[:, 2]))
    ordered = places[order]
    is_new = np.ones(len(places), bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    inverse = np.empty(len(places), np.int64)
    inverse[order] = np.cumsum(is_new) - 1
    return ordered[is_new], inverse


def _extents(group: Table, groups: int, starts: Table, ends: Table) -> tuple[Table, Table]:
    first, last = np.full(groups, _LATEST), np.full(groups, -1)
    np.minimum.at(first, group, starts)
    np.maximum.at(last, group, ends)
    return first, last
