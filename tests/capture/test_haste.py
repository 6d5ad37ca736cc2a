"""Running ahead of the checks changes no record."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from passblame_runner.checking import capacity
from passblame_runner.supervisor.suite import STARTING_AGAIN
from tests.harness import RELEASES, copy_suite, run_suite

SUITE = Path(__file__).with_name("suites") / "hasty.py"
OLDER = [pytest.param(each, marks=pytest.mark.full("another release")) for each in RELEASES[:-1]]

pytestmark = pytest.mark.skipif(not capacity.measure().spare_core, reason="there is one core")


def records(section):
    assert section.complete, section.end
    return [replace(each, seconds=0) for each in (*section.tests, *section.launches)]


@pytest.mark.parametrize("release", [None, *OLDER])
def test_a_wrong_guess_leaves_what_one_core_would(tmp_path, release):
    said = []
    hasty = run_suite(copy_suite(SUITE, tmp_path), triton=release, echo=said.append)
    assert "".join(said).count(STARTING_AGAIN) == 1
    assert [test.outcome for test in hasty.tests] == ["passed"] * 5
    faults = [(each.test, p.fault) for each in hasty.launches for p in each.problems]
    assert faults == [("test_hasty.py::test_first", "out-of-bounds-read")]

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        alone = run_suite(tmp_path, triton=release, echo=said.append)
    finally:
        os.sched_setaffinity(0, cores)
    assert "".join(said).count(STARTING_AGAIN) == 1
    assert records(hasty) == records(alone)


@pytest.mark.parametrize(
    "where",
    [
        "    SEEN.append(os.getpid())\n    x =",
        "    with pytest.raises",
        "    SEEN.append(os.getpid())\n\n",
    ],
)
def test_a_side_effect_happens_once(tmp_path, where):
    text = SUITE.read_text()
    assert text.count(where) == 1
    (tmp_path / "test_it.py").write_text(text.replace(where, f"    os.mkdir('once')\n{where}"))
    assert [test.outcome for test in run_suite(tmp_path).tests] == ["passed"] * 5


def test_after_a_lost_check_and_a_side_effect_no_failure_is_trusted(tmp_path):
    dies = "from passblame_runner.checking import forks\nforks._let_go = lambda keep: 1 / 0\n"
    text = SUITE.read_text().replace("def test_first():", "def test_first():\n    os.mkdir('once')")
    (tmp_path / "test_it.py").write_text(text + dies)
    section = run_suite(tmp_path, "-k", "first or inputs")
    ran = [test.outcome for test in section.tests if test.outcome != "deselected"]
    assert "started again" in section.end.error and ran == ["not-judged", "passed", "passed"]
