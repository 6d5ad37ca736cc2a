"""Units, thresholds, change points and paired rounds."""

import math
import random
from pathlib import Path

import pytest

from benchmarks.change_points import false_alarms, placed
from passblame.history import (
    Series,
    change_points,
    drift,
    noise,
    reset,
    suspects,
    threshold,
)
from passblame.history import rounds as paired
from passblame.history.change_points import (
    DRIFT_LEVEL_RUNS,
    DRIFT_RUNS,
    DRIFT_WINDOW,
    MIN_LEVEL_RUNS,
    MIN_STEP,
    MIN_STEP_SIGMAS,
    SIGMAS,
    SPIKE_RUNS,
)
from passblame.history.suspects import Move, nominate
from passblame.results.units import spoken, unit_of
from passblame_runner.records import Better, Pace


def noisy(levels, sigma, seed=0):
    chance = random.Random(seed)
    return [level * math.exp(chance.gauss(0, sigma)) for level in levels]


@pytest.mark.parametrize(
    ("label", "base", "scale", "better"),
    [
        ("µs", "s", 1e-6, "lower"),
        ("Latency (ms)", "s", 1e-3, "lower"),
        ("median_ttft_ms", "s", 1e-3, "lower"),
        ("ms/token", "s/token", 1e-3, "lower"),
        ("TFLOPS", "FLOP/s", 1e12, "higher"),
        ("GFLOP/s", "FLOP/s", 1e9, "higher"),
        ("GB/s", "B/s", 1e9, "higher"),
        ("tokens_per_sec", "tokens/s", 1, "higher"),
        ("MiB", "B", 1 << 20, "lower"),
        ("speedup", "speedup", 1, "higher"),
        ("loss_min", "loss_min", 1, None),
        ("score", "score", 1, None),
        ("", "", 1, None),
    ],
)
def test_units(label, base, scale, better):
    assert unit_of(label)[:3] == (base, scale, better)


def test_values_are_spoken_in_a_fitting_unit():
    assert [spoken(*each) for each in ((1.23e-5, "s"), (2e12, "FLOP/s"), (5e9, ""))] == [
        "12.3 µs",
        "2 TFLOP/s",
        "5,000,000,000",
    ]


def test_a_series_id_never_changes():
    assert Series("a", "H100", "cold", "s").id == "f2555b475484ec17"


def test_a_threshold_follows_the_noise():
    assert threshold([1.0, 1.0]) == pytest.approx(0.10)
    assert threshold([1.0] * 9) == pytest.approx(0.08)
    assert threshold([1.0] * 9, exact=True) == pytest.approx(0.02)
    assert threshold([1.0, 1.2] * 5) == pytest.approx(1.2**2.5 - 1)
    assert threshold([1.0, 2.0] * 9 + [1.0] * 31) == pytest.approx(0.08)


def test_change_points_are_steps_and_not_spikes():
    values = noisy([1.0] * 20 + [1.2] * 15 + [1.0] * 20, 0.01)
    values[8], values[45] = 3.0, math.nan
    up, down = change_points(values)
    assert (up.index, down.index) == (20, 35)
    assert (up.before, up.after) == pytest.approx((1.0, 1.2), rel=0.02)


@pytest.mark.parametrize(
    ("values", "cuts"),
    [
        ([302, 301, 428, 423], [2]),
        ([300] * 6 + [302, 301, 428, 423], [8]),
        ([200] * 3 + [236, 200] + [230] * 5, [5]),
        ([200] * 9 + [236, 200, 230, 230], [11]),
        ([80] * 8 + [104, 103] + [130] * 6, [8, 10]),
        ([80, 80, 104, 103, 130, 130], [2, 4]),
        ([100] * 9 + [150] + [120] * 6, [9]),
        ([100] * 9 + [150] * 3 + [100] * 6, [9, 12]),
        ([100] * 9 + [150] * 2 + [100] * 6, []),
        ([100] * 9 + [150], []),
    ],
)
def test_a_cut_lies_between_the_runs_that_differ(values, cuts):
    assert [each.index for each in change_points(values)] == cuts


def test_a_clean_step_of_any_age_is_placed_at_the_right_runs():
    assert placed(1000, noise=0.01, steps=(0.1, 0.5)) >= 0.99


@pytest.mark.parametrize("runs", [3, 4, 5])
def test_a_noisy_night_does_not_hide_the_step_after_it(runs):
    assert [each.index for each in change_points([200, 236, 200] + [230] * runs)] == [3]


@pytest.mark.parametrize(("around", "nights"), [(40, 3), (150, 3), (150, 5)])
def test_a_slowdown_that_was_reverted_shows_in_a_long_series(around, nights):
    chance, levels = random.Random(1), [100] * around + [115] * nights + [100] * around
    drawn = ([each * math.exp(chance.gauss(0, 0.01)) for each in levels] for _ in range(50))
    found = [[point.index for point in change_points(values)] for values in drawn]
    assert found.count([around, around + nights]) >= 48


def test_bad_nights_seldom_make_a_change_point():
    assert false_alarms(300, noise=0.01, length=90, spikes=0.05) <= 0.06


def test_noise_alone_has_next_to_no_change_points_or_drift():
    series = [noisy([1.0] * 90, 0.05, seed) for seed in range(100)]
    assert sum(bool(change_points(values)) for values in series) <= 2
    assert not any(drift(values, Better.LOWER) for values in series)


def test_drift_is_a_loss_in_small_steps_until_it_is_accepted():
    values = noisy([1.0] * 15 + [1.01**day for day in range(20)], 0.005)
    found = drift(values, Better.LOWER)
    assert 14 <= found.index <= 21
    assert found.after / found.before == pytest.approx(1.2, abs=0.03)
    assert drift(values, Better.HIGHER) is None
    assert drift([1.0] * 15 + [1.5] * 15, Better.LOWER) is None
    assert drift([*reset(values, len(values) - 1), values[-1]], Better.LOWER) is None


def test_a_reset_keeps_the_noise():
    values = noisy([1.0] * 30 + [2.0], 0.05)
    assert threshold(reset(values, 30)) == pytest.approx(threshold(values), rel=0.4)


def kernels(quiet, loud, slowed=None):
    """Six kernels, each of four quiet rows and four launch-bound ones."""
    return [
        Move(str(kernel), change + (0.095 if kernel == slowed else 0), False, 0.0, own)
        for kernel in range(6)
        for change, own in [(quiet, 0.01)] * 4 + [(loud, 0.1)] * 4
    ]


def test_a_kernels_quiet_rows_speak_for_its_noisy_ones():
    assert nominate(kernels(0, 0, slowed=1)).suspects == list(range(8, 16))


def test_a_slow_host_is_told_from_a_loss_everywhere():
    assert nominate(kernels(0, 0.4)).suspects == []
    assert len(nominate(kernels(0.4, 0.4)).suspects) == 48


@pytest.mark.parametrize(("t", "freedom"), [(4.541, 3), (3.747, 4), (3.365, 5), (2.764, 10)])
def test_students_tail_matches_the_tables(t, freedom):
    assert paired._tail(t, freedom) == pytest.approx(0.01, rel=0.002)


def paces(loss, sigma):
    chance = random.Random(1)
    trials = ([chance.gauss(loss, sigma) for _ in range(paired.ROUNDS)] for _ in range(1000))
    return [paired.pace(changes, rows=10, suspected=0.1) for changes in trials]


def test_rounds_convict_a_loss_and_not_noise():
    assert paces(0.1, 0.01).count(Pace.SLOWER) >= 990
    assert paces(0.0, 0.01).count(Pace.SAME) == 1000
    assert paces(0.0, 0.2).count(Pace.SLOWER) <= 3
    assert paces(0.1, 0.05).count(Pace.SAME) <= 20


def test_the_doc_gives_the_constants():
    doc = " ".join((Path(__file__).parents[2] / "docs/internals/noise.md").read_text().split())
    shares = (noise.FLOOR, noise.EXACT_FLOOR, noise.DEFAULT, paired.MIN_LOSS, paired.FALSE_ALARMS)
    shares += (suspects.TOGETHER_FLOOR, suspects.TOGETHER_SHARE, suspects.QUIET)
    phrases = [f"{100 * each:g}%" for each in shares]
    phrases += [f"{noise.MARGIN} times", f"last {noise.WINDOW} runs", f"{paired.ROUNDS} rounds"]
    phrases += [
        f"lasts {MIN_LEVEL_RUNS} runs or more",
        f"back where it was after {SPIKE_RUNS} runs",
        f"at least {MIN_STEP:.0%}, {SIGMAS:g} standard errors and {MIN_STEP_SIGMAS:g} standard dev",
        f"last {DRIFT_LEVEL_RUNS} runs against the best earlier level of {DRIFT_LEVEL_RUNS} runs",
        f"{DRIFT_RUNS} to {DRIFT_WINDOW} runs",
    ]
    assert [phrase for phrase in phrases if phrase not in doc] == []
