"""The verdict on real paired samples, and on made-up ones whose truth is known."""

import itertools
import json

import numpy as np
import pytest

from passblame_runner.paces import LOOKS, estimate
from passblame_runner.records import Pace
from tests.harness import TESTS

SAMPLES = {
    gpu: json.loads((TESTS / "device" / "timings" / f"{gpu}.json").read_text())
    for gpu in ("h100", "h200")
}
# Builds that end in one compiler's ptxas with the same PTX, or that lack a pass which did nothing.
SAME_BINARY = [
    ("h100", "matmul/3.8.0", ["", "/add_fuse_nested_loops", "/add_loop_unroll", "/add_prefetch"]),
    ("h200", "matmul/3.8.0", ["", "/from-3.7.1-ttir", "/from-3.7.1-ttgir"]),
    ("h200", "attn/3.7.1", ["", "/from-3.6.0-ttir", "/from-3.6.0-ttgir"]),
    ("h200", "softmax/3.7.1", ["", "/from-3.6.0-ttir", "/from-3.6.0-ttgir", "/from-3.6.0-llir"]),
    ("h200", "softmax/3.8.0", ["", "/from-3.7.1-ttir", "/from-3.7.1-ttgir"]),
]


def triples(kinds=("matmul", "attn", "softmax")):
    for gpu, name, variants in SAME_BINARY:
        if name.startswith(kinds):
            yield from itertools.permutations([SAMPLES[gpu][name + v] for v in variants], 3)


def test_equal_kernels_raise_no_alarm():
    paces = {estimate(*triple, comparisons=1).pace for triple in triples()}
    assert paces <= {Pace.SAME, Pace.UNSURE}


def test_two_percent_is_caught_in_kernels_of_50_us_or_more():
    found = [
        estimate(base, np.multiply(head, 1.02), control, comparisons=1)
        for base, head, control in triples(("matmul", "attn"))
    ]
    assert sum(e.pace is Pace.SLOWER for e in found) >= 0.95 * len(found)
    assert all(e.low < 1.02 < e.high for e in found if e.high - e.low > 0.012)


@pytest.mark.parametrize(
    ("base", "copy", "head", "pace", "ratio"),
    [
        ("attn/3.6.0", "attn/3.6.0/from-3.5.1-ttir", "attn/3.7.1", Pace.SLOWER, 1.028),
        ("attn/3.7.1", "attn/3.7.1/from-3.6.0-ttir", "attn/3.6.0", Pace.FASTER, 0.974),
        (
            "attn/3.6.0",
            "attn/3.6.0/from-3.5.1-ttir",
            "attn/3.7.1/from-3.6.0-llir",
            Pace.SAME,
            1.003,
        ),
    ],
)
def test_real_changes(base, copy, head, pace, ratio):
    found = estimate(*(SAMPLES["h200"][name] for name in (base, head, copy)), comparisons=1)
    assert (found.pace, found.ratio) == (pace, pytest.approx(ratio, abs=0.003))


def noisy(seed, rounds, *medians, spread=0.01):
    rng = np.random.default_rng(seed)
    return [median * np.exp(spread * rng.standard_t(3, rounds)) for median in medians]


def test_more_kernels_widen_the_interval():
    few, many = (estimate(*noisy(0, 48, 100, 103, 100), comparisons=n) for n in (1, 1000))
    assert many.low < few.low < 1.03 < few.high < many.high


def test_a_control_that_drifts_as_far_leaves_the_verdict_unsure():
    assert estimate(*noisy(1, 96, 100, 105, 104), comparisons=1).pace is Pace.UNSURE


def test_too_few_rounds_say_nothing():
    found = estimate(*noisy(2, 6, 100, 150, 100), comparisons=1)
    assert (found.pace, found.settled) == (Pace.UNSURE, False)


def test_looking_after_each_batch_does_not_add_alarms():
    alarms = 0
    for seed in range(200):
        samples = noisy(seed, LOOKS[2], 60, 60, 60, spread=0.05)
        looks = (estimate(*(s[:n] for s in samples), comparisons=1) for n in LOOKS[:3])
        alarms += any(found.pace in (Pace.SLOWER, Pace.FASTER) for found in looks)
    assert alarms <= 2
