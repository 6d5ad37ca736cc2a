import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame_runner.traces import Summary, TraceError, own_time
from passblame_runner.traces.model import RANGE, table
from tests.traces.samples import launch, sample, summary_of


def by_name(summary):
    return {timing.name: timing for timing in summary.kernels[0].ranges}


def test_each_figure(summarised):
    inner = [
        ("inner", 0, length, at // 2, at % 2) for at, length in enumerate([100, 300, 600, 600])
    ]
    outer = [("outer", 0, 1000, block, warp) for block in (0, 1) for warp in (0, 1)]
    ranges = by_name(summarised(launch(*inner, *outer)))
    inner, outer = ranges["inner"], ranges["outer"]
    assert (inner.count, inner.median, inner.p95, inner.total) == (4, 450, 600, 1600)
    assert (outer.total, outer.own, outer.share, outer.typical) == (4000, 2400, 0.6, 600)
    assert inner.warp_imbalance == (300 + 600) / (200 + 600)
    assert inner.block_imbalance == round(600 / 450, 3)
    assert (outer.warp_imbalance, outer.block_imbalance) == (1, 1)


def test_the_95th_percentile_is_by_nearest_rank(summarised):
    ranges = [("a", 1000 * at, 1000 * at + at) for at in range(1, 101)]
    assert by_name(summarised(launch(*ranges)))["a"].p95 == 95


def test_a_kernels_time_runs_from_its_first_warps_start_to_its_last_ones_end():
    (kernel,) = summary_of(sample("iket-4.8-base")).kernels
    assert (kernel.time.count, kernel.time.median) == (5, 12192)
    assert kernel.markers == (("done", 40), ("entered", 40))


def test_overlapping_ranges_are_taken_off_their_parent_once_and_not_off_each_other(summarised):
    ranges = by_name(summarised(launch(("b", 40, 80), ("all", 0, 100), ("a", 10, 50))))
    assert {name: timing.own for name, timing in ranges.items()} == {"all": 30, "a": 40, "b": 40}


def test_of_two_ranges_with_the_same_times_the_usually_longer_is_the_outer(summarised):
    ranges = [("in", 0, 64), ("out", 0, 64), ("out", 100, 196), ("in", 100, 164)]
    found = by_name(summarised(launch(*ranges)))
    assert (found["in"].own, found["out"].own) == (128, 32)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 20), st.integers(0, 15)), min_size=1),
    st.integers(1, 20),
)
def test_own_time_is_what_no_inner_range_covers(rows, batch):
    rows = [(warp, start, start + length) for warp, start, length in rows]
    expected = []
    for at, (warp, start, end) in enumerate(rows):
        own = set(range(start, end))
        for other, row in enumerate(rows):
            inside = row[0] == warp and start <= row[1] and row[2] <= end
            if inside and (row != rows[at] or other > at):
                own -= set(range(row[1], row[2]))
        expected.append(len(own))
    warp, start, end = np.array(rows).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(own_time, "_PAIRS_AT_ONCE", batch)
        assert (
            own_time.own_times(table(RANGE, warp=warp, start=start, end=end)).tolist() == expected
        )


def test_absurd_nesting_is_refused():
    start = np.arange(100_000)
    with pytest.raises(TraceError, match="open at once"):
        own_time.own_times(table(RANGE, start=start, end=300_000 - start))


def test_a_range_that_never_ended_is_left_out_and_counted(summarised):
    summary = summarised(launch(("a", 0, 64), ("a", 96, -5)))
    assert (by_name(summary)["a"].count, summary.unfinished) == (1, 1)


def test_long_names_are_shortened_and_stay_apart(summarised):
    summary = summarised(*(launch(("a", 0, 1), kernel="k" * 5000 + end) for end in "12"))
    assert len({kernel.name for kernel in summary.kernels}) == 2
    assert Summary.from_json(summary.to_json()) == summary


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"version": 1', '"version": 2'),
        ('"iket"', '"other"'),
        ('"median": 2752', '"median": NaN'),
        ('"median": 2752', '"median": "2752"'),
        ('"count": 160', '"count": -1'),
        ('"name": "compute"', '"name": []'),
        ('"ranges"', '"rangers"'),
    ],
)
def test_a_stored_summary_is_checked(old, new):
    text = json.dumps(summary_of(sample("iket-4.8-base")).to_json())
    assert old in text
    with pytest.raises(TraceError, match="summary"):
        Summary.from_json(json.loads(text.replace(old, new)))
