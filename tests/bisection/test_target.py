import json

import pytest

from passblame.bisection.target import Sight, Target, look_for
from passblame.compare import compare
from tests.results.samples import (
    TEST,
    crash,
    failed,
    launch,
    miscompile,
    passed,
    section,
    skipped,
    unjudged,
)

FILE, OTHER = TEST.partition("::")[0], "tests/test_pool.py::test_other"


def target_of(*records, base=()):
    head = section(*records)
    target = Target.of(compare(section(launch(), *base), head).findings[0], head)
    assert Target.load(json.loads(json.dumps(target.stored()))) == target
    return target


@pytest.mark.parametrize(
    ("records", "sight"),
    [
        ([launch(miscompile("another-pass"))], Sight.WRONG),
        ([launch(miscompile(), kernel="moved.pool_kernel")], Sight.WRONG),
        ([launch(), launch(miscompile(), test=OTHER)], Sight.WRONG),
        ([launch()], Sight.RIGHT),
        ([launch(), unjudged(ordinal=1)], Sight.RIGHT),
        ([unjudged(), launch(ordinal=1)], Sight.UNKNOWN),
        ([launch(crash()), failed()], Sight.UNKNOWN),
        ([failed(message="ImportError: no module")], Sight.UNKNOWN),
        ([failed(FILE, "SyntaxError")], Sight.UNKNOWN),
        ([skipped()], Sight.SKIPPED),
        ([passed()], Sight.ABSENT),
        ([launch(test=OTHER)], Sight.ABSENT),
    ],
)
def test_a_miscompile(records, sight):
    assert look_for(target_of(launch(miscompile())), section(*records)).sight is sight


@pytest.mark.parametrize(
    ("records", "sight"),
    [
        ([failed(message="ValueError: 7 is too many")], Sight.WRONG),
        ([failed(message="ImportError: no module")], Sight.UNKNOWN),
        ([passed()], Sight.RIGHT),
    ],
)
def test_a_failure_is_known_by_its_error(records, sight):
    target = target_of(launch(), failed(message="ValueError: 5 is too many"))
    assert look_for(target, section(*records)).sight is sight


def test_a_side_that_broke_says_nothing():
    seen = look_for(target_of(launch(miscompile())), section(launch(), error="out of time"))
    assert (seen.sight, seen.why) == (Sight.UNKNOWN, "out of time")


def test_a_crash_is_gone_once_the_test_passes_unjudged():
    assert look_for(target_of(launch(crash()), failed()), section(unjudged())).sight is Sight.RIGHT


def test_a_test_that_always_had_it_does_not_keep_it_alive():
    old = launch(miscompile(), test=OTHER)
    target = target_of(launch(miscompile()), old, base=[old])
    assert look_for(target, section(launch(), old)).sight is Sight.RIGHT
