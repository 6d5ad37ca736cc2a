"""Shards cover every test once, take about the same time, and read as one side."""

import random
from dataclasses import replace

import pytest

from passblame.phases.shards import joined, split
from passblame.results import Section
from passblame_runner import records
from passblame_runner.node_ids import PLACES, number_of
from passblame_runner.records import End, Launch, Outcome, Verdict
from tests.results.samples import environment


def timed(seconds):
    tests = (records.Test(f"t.py::t{n}", Outcome.PASSED, seconds=s) for n, s in enumerate(seconds))
    return Section(tests=tuple(tests))


@pytest.mark.parametrize("seed", range(20))
def test_they_cover_every_place_and_are_balanced(seed):
    draw = random.Random(seed)
    count, seconds = draw.randint(1, 9), [draw.expovariate(1) ** 2 for _ in range(seed**2)]
    shards = split(count, base := timed(seconds))
    assert [s.start for s in shards] == [0, *(s.stop for s in shards[:-1])]
    assert shards[-1].stop == PLACES and len(shards) <= count
    for shard in shards:
        own = [
            t.seconds for t in base.tests if shard.start <= number_of(t.id) % PLACES < shard.stop
        ]
        assert shard.start < shard.stop
        assert sum(own) <= sum(seconds) / count + max(seconds, default=0)


def test_a_small_selection_gets_fewer():
    assert len(split(8, timed([1] * 20), timed([1] * 80))) == 2


def shard(*ids, outcome=Outcome.PASSED, error=None, **about):
    tests = tuple(records.Test(id, outcome) for id in ids)
    launches = tuple(Launch(id, "k", 0, Verdict.AGREES) for id in ids)
    return Section(replace(environment(), **about), tests, launches, End(0, 0, error))


def test_what_each_shard_imports_counts_once_and_at_its_worst():
    side = joined([shard("a.py", "a.py::x"), shard("a.py", "a.py::y", outcome=Outcome.FAILED)])
    found = [(test.id, test.outcome) for test in side.tests]
    assert found == [("a.py::x", "passed"), ("a.py", "failed"), ("a.py::y", "failed")]
    assert side.complete and len(side.launches) == 3


@pytest.mark.parametrize(
    "other",
    [
        Section(damage="lost"),
        shard("a.py::y", error="late"),
        shard("a.py::y", compiler_version="1"),
    ],
)
def test_one_that_falls_short_leaves_the_side_incomplete(other):
    for side in (joined([shard("a.py::x"), other]), joined([other, shard("a.py::x")])):
        assert not side.complete and "a.py::x" in [test.id for test in side.tests]
