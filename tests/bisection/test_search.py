import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame.bisection.search import MAX_SKIPS, Ending, Found, Mark, search

MARKS = {"g": Mark.GOOD, "b": Mark.BAD, "s": Mark.SKIP}


def searched(first_runs, second_runs=None):
    asked = []

    def probe(place, turn):
        asked.append((place, turn))
        return MARKS[(first_runs if turn == 1 else second_runs or first_runs)[place]]

    return search(len(first_runs) - 1, probe), asked


@pytest.mark.parametrize(
    ("marks", "found"),
    [
        ("gb", Found(Ending.FOUND, 0, 1)),
        ("gggbbbbb", Found(Ending.FOUND, 2, 3)),
        ("gsssgbsb", Found(Ending.FOUND, 4, 5)),
        ("ggssbb", Found(Ending.RANGE, 1, 4)),
        ("gbbg", Found(Ending.NOT_REPRODUCED, 0, 3)),
        ("bggb", Found(Ending.ALWAYS_THERE, 0, 3)),
        ("sggb", Found(Ending.UNTESTABLE, 0, 3)),
        ("ggbs", Found(Ending.UNTESTABLE, 0, 3)),
    ],
)
def test_endings(marks, found):
    assert searched(marks)[0] == found


def test_the_ends_come_first_and_the_culprit_last():
    _, asked = searched("ggggbbbbb")
    assert asked[:2] == [(8, 1), (0, 1)]
    assert asked[-2:] == [(4, 2), (3, 2)]


@pytest.mark.parametrize("again", ["gggg", "bbbb", "ggsb"])
def test_what_a_second_run_does_not_bear_out_is_not_blamed(again):
    assert searched("ggbb", again)[0].ending is Ending.UNSTABLE


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(1, 300), st.integers(1, 300), st.sets(st.integers(1, 598), max_size=40))
def test_the_culprit_is_always_within_the_answer(good, bad, skipped):
    marks = "g" * good + "b" * bad
    marks = "".join("s" if i in skipped and i < len(marks) - 1 else m for i, m in enumerate(marks))
    found, asked = searched(marks)
    assert found.good < good <= found.bad
    assert len(set(asked)) == len(asked)
    skips = sum(marks[place] == "s" for place, _ in asked)
    if skips < MAX_SKIPS:
        assert set(marks[found.good + 1 : found.bad]) <= {"s"}
    if not skips:
        assert len(asked) <= 4 + math.ceil(math.log2(len(marks)))


def test_a_long_broken_stretch_costs_a_bounded_number_of_jobs():
    found, asked = searched("g" + "s" * 5000 + "b")
    assert (found.ending, len(asked)) == (Ending.RANGE, MAX_SKIPS + 4)
