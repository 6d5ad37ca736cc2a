import json

import pytest

from passblame_runner.traces import Summary, TraceError, compare
from tests.traces.samples import PAIRS, launch, sample, summary_of


def marks(comparison):
    return [(change.name, change.mark) for change in comparison.kernels[0].ranges]


def launches(*lengths, name="a", grid=1):
    return [launch((name, 0, length), grid=grid) for length in lengths]


def leader(comparison):
    first = comparison.kernels[0]
    return (first.ranges or [first.time])[0]


@pytest.mark.parametrize(("pair", "slower"), PAIRS.items())
def test_what_became_slower_leads_and_nothing_else_is_marked(pair, slower):
    stored = [json.dumps(summary_of(sample(f"{pair}-{s}")).to_json()) for s in ("base", "head")]
    base, head = (Summary.from_json(json.loads(text)) for text in stored)
    comparison = compare(base, head)
    assert (leader(comparison).name, leader(comparison).mark) == (slower, "slower")
    marked = {change.name for kernel in comparison.kernels for change in kernel.marked}
    assert marked == {slower, comparison.kernels[0].name}
    assert leader(compare(head, base)).mark == "faster"
    assert not compare(head, base).is_slower


@pytest.mark.parametrize(
    ("pattern", "slower"),
    [
        ("iket/4.6-{}", "compute"),
        ("proton/{}-trace.chrome_trace", "compute"),
        ("torch/{}.json", "matmul"),
    ],
)
def test_further_real_pairs(pattern, slower, shared):
    sides = (summary_of(shared / "traces" / pattern.format(side)) for side in ("base", "head"))
    assert leader(compare(*sides)).name == slower


@pytest.mark.parametrize("again", ["base-again", "cuda-graph", "one-cta"])
def test_the_same_code_again_marks_nothing(again):
    sides = (summary_of(sample(f"iket-4.8-{side}")) for side in ("base", again))
    assert not compare(*sides).kernels[0].marked


@pytest.mark.parametrize(
    ("base", "head", "mark"),
    [
        ([64] * 3, [96] * 3, None),  # the clock's step
        ([64] * 3, [128] * 3, "slower"),
        ([1000, 1200, 1400], [1500] * 3, None),  # the launches' spread
        ([1000, 1200, 1400], [1700] * 3, "slower"),
        ([10_000] * 3, [10_190] * 3, None),  # 2%
        ([10_000] * 3, [10_300] * 3, "slower"),
        ([10_000], [10_400], None),  # 5%, with no spread to go by
        ([10_000], [10_600], "slower"),
        ([9000, 1000, 1000, 1000, 1000], [1500] * 5, "slower"),  # a cold start is not spread
        ([1000] * 3, [1000] * 9, None),  # more launches are no slower
    ],
)
def test_what_counts_as_a_change(base, head, mark, summarised):
    assert marks(compare(summarised(*launches(*base)), summarised(*launches(*head)))) == [
        ("a", mark)
    ]


def test_launches_of_different_grids_are_not_each_others_spread(summarised):
    base = summarised(*launches(*[1000] * 3), *launches(*[50_000] * 3, grid=50))
    head = summarised(*launches(*[1200] * 3), *launches(*[60_000] * 3, grid=50))
    assert marks(compare(base, head)) == [("a", "slower")]


def test_ranges_rank_by_own_time_and_new_and_vanished_ones_are_listed(summarised):
    def side(**lengths):
        ranges, start = [], 0
        for name, length in lengths.items():
            ranges.append((name, start, start := start + length))
        return summarised(*[launch(*ranges, ("outer", 0, start + 64))] * 3)

    base, head = (
        side(small=100, big=5000, cut=3000, old=50),
        side(small=900, big=7000, cut=2000, x=70),
    )
    assert marks(compare(base, head)) == [
        *(("big", "slower"), ("cut", "faster"), ("small", "slower")),
        *(("x", "new"), ("old", "vanished"), ("outer", None)),
    ]


def test_kernels_rank_by_their_change_over_all_launches(summarised):
    def side(*kernels):
        return summarised(*(launch(("a", 0, t), kernel=k) for k, t, n in kernels for _ in range(n)))

    base = side(("rare", 1000, 3), ("often", 1000, 30), ("same", 90_000, 3), ("old", 80_000, 3))
    head = side(("rare", 2000, 3), ("often", 1300, 30), ("same", 90_000, 3))
    assert [k.name for k in compare(base, head).kernels] == ["often", "rare", "old", "same"]


@pytest.mark.parametrize("head", ["torch-head", "proton-kernels-head"])
def test_traces_that_were_measured_differently_are_not_compared(head):
    with pytest.raises(TraceError, match="base was"):
        compare(summary_of(sample("proton-scopes-base")), summary_of(sample(head)))
