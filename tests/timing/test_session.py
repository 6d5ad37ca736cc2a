"""Matching calls and sharing out rounds, with timers whose times are made up."""

import random
import time
from dataclasses import replace

import pytest

from passblame.jobs.timing import only_tests_differ
from passblame.jobs.timing.matching import Edit, match
from passblame.jobs.timing.session import Session
from passblame.jobs.timing.timers import Broken
from passblame_runner.laps import Call, Lap, Ready, Winner, Work
from passblame_runner.records import Ask, Outcome, Pace, Test, Untimed

X = "float32[64, 64]"


def call(function="f", kernel="k", us=50.0, backward=False, **fields):
    work = (Work(kernel, not kernel.startswith("aten::"), backward, 1, us),)
    return Call(
        function,
        **{"inputs": (X,), "size": 100, "us": us, "work": work} | fields,
        backward=backward,
    )


def matched(base, head, edited=True):
    found = match(base, head, Edit(edited))
    return [tuple("+".join(c.function for c in side) for side in (m.base, m.head)) for m in found]


@pytest.mark.parametrize(
    ("base", "head", "pairs"),
    [
        ([call(), call("g")], [call("g"), call()], [("g", "g"), ("f", "f")]),
        (
            [call(body="1"), call("g", "l")],
            [call("i", "l"), call("h", "m", body="1")],
            ["fh", "gi"],
        ),
        ([call()], [call("g", "l")], ["fg"]),
        ([call()], [call("f", "aten::mul")], ["ff"]),
        ([call()], [call("g", "aten::mul")], ["fg"]),
        ([call(), call("g", "l")], [call("h", "m")], [("f+g", "h")]),
        ([call()], [call("g", "l"), call("h", "m")], [("f", "g+h")]),
        ([call(), call("g", "l", fed_by=("f",))], [call("g", "l")], [("g+f", "g")]),
        ([call(), call("g", "l")], [call("g", "l")], ["gg"]),
        ([call("ref", "aten::mul")], [call("ref", "aten::mul")], []),
        ([call(), call("a", "aten::mul")], [call("g", "l"), call("b", "aten::mul")], ["fg"]),
        ([call()], [call(inputs=("float32[128, 64]",))], ["ff"]),
        ([call()], [call("g", "l", inputs=("float32[128, 64]",))], [("", "g")]),
        ([call()], [call(), call("g", "l", fed_by=("f",))], ["ff", ("", "g")]),
        ([call()], [call(outputs=(X,)), call("g", "l", fed_by=("f",))], [("f", "f+g")]),
        ([call()], [call(benched=True)], [("", "f")]),
    ],
)
def test_calls_match_through_renames_fusions_and_splits(base, head, pairs):
    assert matched(base, head) == [tuple(pair) for pair in pairs]


@pytest.mark.parametrize("more", [{"inputs": (X, "int32[4]")}, {"scalars": ("steps=9",)}])
def test_only_an_edited_test_can_ask_for_more(more):
    base = call(scalars=("steps=3",))
    edits = Edit(), Edit(test=True), Edit(only_tests=True)
    asks = [match([base], [replace(base, **more)], edit)[0].ask for edit in edits]
    assert asks == [None, Ask.OTHER, Ask.ONLY_TESTS]


def test_a_backward_that_the_test_gained_is_left_out():
    sides = [call()], [call(backward=True)]
    assert [match(*sides, Edit(edited))[0].forward_only for edited in (True, False)] == [
        True,
        False,
    ]


class Timers:
    """`us` gives a lap's time, or its whole reply, from the timer's name and the test."""

    def __init__(self, us, tests=("t.py::test",), sides=("base", "head", "control")):
        self.us, self.orders, self.restarts = us, [], 0
        self.ready = dict.fromkeys(sides, Ready(tuple(Test(t, Outcome.PASSED) for t in tests)))

    def restart(self):
        self.restarts += 1

    def lap(self, name, order, until):
        self.orders.append((name, order))
        found = self.us(name, order.test)
        return found if isinstance(found, Lap) else Lap(calls=(call(us=found),))

    def timed(self, seconds=600, first=(), every=True):
        session = Session(self, first, every, time.monotonic() + seconds)
        session.run()
        return session.records()


def noisy(ratio, spread=0.01):
    rng = random.Random(0)
    return lambda name, test: 50 * (ratio if name == "head" else 1) * rng.lognormvariate(0, spread)


MANY = [f"t.py::test[{n}]" for n in range(60)]


def test_equal_calls_raise_no_alarm_and_take_few_rounds():
    timings = [each.timing for each in Timers(noisy(1), MANY).timed()]
    assert {each.pace for each in timings} == {Pace.SAME}
    assert sorted(each.rounds for each in timings)[len(MANY) // 2] <= 8


def test_three_percent_is_caught_in_shuffled_rounds():
    timers = Timers(noisy(1.03), MANY[:20])
    assert sum(each.timing.pace is Pace.SLOWER for each in timers.timed()) >= 19
    last = [name for name, _ in timers.orders[-72:]]
    assert len({tuple(last[at : at + 3]) for at in range(0, 72, 3)}) > 2


@pytest.mark.parametrize(("again", "pace"), [(1.0, Pace.SAME), (1.02, Pace.SLOWER)])
def test_a_small_change_has_to_show_again_in_new_processes(again, pace):
    timers = Timers(lambda *who: (second if timers.restarts else first)(*who))
    first, second = noisy(1.02, 0.002), noisy(again, 0.002)
    assert (timers.timed()[0].timing.pace, timers.restarts) == (pace, 1)


def test_times_that_rule_nothing_out_are_no_answer():
    (found,) = Timers(noisy(1, spread=0.5)).timed()
    assert (found.timing, found.untimed) == (None, Untimed.NOISY)


def test_what_there_was_no_time_for_is_listed():
    found = Timers(noisy(1), MANY[:2]).timed(seconds=-1)
    assert [(each.test, each.untimed) for each in found] == [(t, "out-of-time") for t in MANY[:2]]


def test_the_named_tests_come_first_or_alone():
    def order(every):
        return [each.test for each in Timers(noisy(1), MANY[:3]).timed(600, MANY[2:3], every)]

    assert (order(True), order(False)) == ([MANY[2], *MANY[:2]], [MANY[2]])


def test_a_timer_that_dies_costs_one_test():
    def us(name, test):
        if (name, test) == ("base", MANY[0]):
            raise Broken("it died")
        return 50

    timers = Timers(us, MANY[:2])
    lost, kept = timers.timed()
    assert (lost.untimed, lost.side, lost.detail) == (Untimed.FAILED, "base", "it died")
    assert (kept.timing.pace, timers.restarts) == (Pace.SAME, 1)


def test_a_slowdown_that_went_with_the_timers_is_not_cleared():
    def us(name, test):
        if test == MANY[1]:
            raise Broken("it died")
        return 100 if name == "head" and not timers.restarts else 50

    found, _ = (timers := Timers(us, MANY[:2])).timed()
    assert (found.timing, found.untimed, found.side) == (None, Untimed.FAILED, "head")


@pytest.mark.parametrize(("ratio", "suspected"), [(0.5, False), (2, False), (3, True)])
def test_a_test_that_doubles_its_tensors_may_double_the_time(ratio, suspected):
    larger = Lap(calls=(call(us=50 * ratio, inputs=("float32[128, 64]",), size=200),), asked="new")
    (found,) = Timers(lambda name, _: larger if name == "head" else 50).timed()
    assert (found.ask, bool(found.timing), bool(found.alone_us)) == (
        "other",
        suspected,
        not suspected,
    )


@pytest.mark.parametrize(
    ("head", "only"),
    [
        ({"tests/test_a.py": None, "README.md": "2"}, True),
        ({"tests/test_b.py": "1", "lib/__pycache__/ops.pyc": None}, True),
        ({"tests/test_a.py": "2", "lib/configs.json": "2"}, False),
        ({"tests/test_a.py": "2", "lib/ops.py": None}, False),
        ({"tests/requirements.txt": "1"}, False),
        ({}, False),
    ],
)
def test_any_other_file_may_be_the_projects(head, only):
    base = {"tests/test_a.py": "1", "lib/ops.py": "1", "README.md": "1"}
    assert only_tests_differ(base, base | head) is only


@pytest.mark.parametrize(("head", "untimed"), [(1, Untimed.FAILED), (2, None), (3, None)])
def test_a_call_on_fewer_streams_is_not_cleared(head, untimed):
    timers = Timers(lambda name, _: Lap(calls=(call(streams=head if name == "head" else 2),)))
    assert [each.untimed for each in timers.timed()] == [untimed]


def test_a_call_on_fewer_streams_is_cleared_if_those_of_base_overlapped():
    two = call(streams=2, work=(Work("k", True, False, 2, 90.0),))
    timers = Timers(lambda name, _: Lap(calls=(call() if name == "head" else two,)))
    assert [each.timing.pace for each in timers.timed()] == [Pace.SAME]


def test_a_call_that_comes_and_goes_is_not_timed():
    laps = iter(range(1000))
    (found,) = Timers(lambda *_: Lap(calls=(call(inputs=(f"int32[{next(laps)}]",)),))).timed()
    assert (found.untimed, found.timing) == (Untimed.FAILED, None)


@pytest.mark.parametrize("sides", [("head",), ("base", "head", "control")])
def test_with_no_base_that_passes_a_call_is_timed_alone(sides):
    (found,) = Timers(lambda name, _: 50 if name == "head" else Lap("no"), sides=sides).timed()
    assert (found.alone_us, found.on_base, found.untimed) == (50, False, None)


def test_only_bases_autotuner_is_followed():
    def us(name, test):
        return Lap(calls=(call(),), winners=(Winner("k", "key", name),))

    (timers := Timers(us)).timed()
    told = [(n, w.config, order.wholly) for n, order in timers.orders for w in order.winners]
    assert told == [("base", "base", True), ("head", "base", False)]
