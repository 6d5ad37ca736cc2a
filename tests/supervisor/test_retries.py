"""A retry runs tests with other seeds, and in their real order."""

import pytest

from passblame_runner.recording.selection import Selection
from tests.supervisor.suites import by_name, outcomes, run

CHANCE = {
    "test_it.py": """
        import os, random, pytest
        RUNS = []
        @pytest.fixture(scope="module")
        def drawn(): return random.random()
        def test_toss(drawn):
            RUNS.append(drawn)
            assert drawn < 0.5
        def test_after(): assert len(RUNS) == 1
        def test_always(): assert random.random() > 1
        def test_dies(): os._exit(9)
        def test_dies_later():
            if os.path.exists("ran"): os._exit(9)
            open("ran", "w")
        def test_skips_later():
            if os.path.exists("seen"): pytest.skip()
            open("seen", "w")
        """
}
LEAKS = {
    "state.py": "leaked = set()",
    "test_a.py": """
        from state import leaked
        def test_innocent(): pass
        def test_leaks(): leaked.add("sign")
        def test_half(): leaked.add("half")
        """,
    "test_b.py": """
        import pytest
        from state import leaked
        def test_fine(): pass
        def test_victim(): assert "sign" not in leaked
        def test_second_victim(): assert "sign" not in leaked
        def test_of_two(): assert not {"sign", "half"} <= leaked
        def test_of_an_import(): assert "import" not in leaked
        def test_skips():
            if "sign" in leaked: pytest.skip("no sign")
        def test_last(): open("too-far", "w")
        """,
    "test_c.py": "from state import leaked\nleaked.add('import')",
}


def counts(test):
    return test.passes, [failure.count for failure in test.failures]


def in_order(folder, *names, files=LEAKS, options=(), arguments=()):
    only = [f"test_b.py::{name}" for name in names]
    return run(folder, files, *arguments, only=only, options=["--in-order", *options])


def test_further_seeds_are_counted_and_change_no_first_run(tmp_path):
    section = run(tmp_path, CHANCE, only=["test_it.py"], options=["--seeds", "12"])
    tests = {name: test for name, (test,) in by_name(section).items()}
    assert section.complete and tests["test_after"].outcome == "passed"
    passes, (failures,) = counts(tests["test_toss"])
    assert passes and passes + failures == 12
    assert counts(tests["test_always"]) == (0, [12])
    assert tests["test_always"].failures[0].site == tests["test_always"].site
    assert counts(tests["test_dies"]) == counts(tests["test_skips_later"]) == (0, [])
    assert counts(tests["test_dies_later"]) == (0, [1])


def test_a_whole_run_retries_what_failed_and_at_least_twice(tmp_path):
    files = {"test_it.py": "def test_good(): pass\ndef test_bad(): assert False"}
    section = run(tmp_path, files, options=["--seeds", "50", "--seed-seconds", "0"])
    assert [counts(test) for test in section.tests] == [(0, []), (0, [2])]


def test_a_fault_of_the_first_call_does_not_pass_for_chance(tmp_path):
    files = {
        "test_it.py": "CALLS = []\ndef test_cold():\n    CALLS.append(1)\n    assert CALLS[1:]"
    }
    (test,) = run(tmp_path, files, options=["--seeds", "3"]).tests
    assert counts(test) == (0, [3])


def test_a_script_gets_the_same_seeds_every_time(tmp_path):
    files = {"toss.py": "import random, sys\nassert random.random() < float(sys.argv.pop())"}
    one = run(tmp_path, files, "toss.py", "0", options=["--seeds", "5"])
    assert counts(one.tests[0]) == (0, [5])
    files["toss.py"] = "import random\nraise ValueError(random.random())"
    one, two = (run(tmp_path, files, "toss.py", options=["--seeds", "1"]) for _ in range(2))
    assert one.tests[0].message != one.tests[0].failures[0].message
    assert one.tests[0].failures == two.tests[0].failures


def test_a_failure_that_needs_an_earlier_test_names_it(tmp_path):
    section = in_order(tmp_path, "test_fine", "test_victim", "test_second_victim", "test_skips")
    assert section.complete and not (tmp_path / "too-far").exists()
    assert outcomes(section) == {
        "test_fine": ["passed"],
        "test_victim": ["passed", "failed"],
        "test_second_victim": ["passed", "failed"],
        "test_skips": ["passed", "not-judged"],
    }
    for name in ("test_victim", "test_second_victim"):
        test = by_name(section)[name][1]
        assert test.in_order and test.needs == ("test_a.py::test_leaks",)
        assert test.site.function == name and "assert 'sign' not in" in test.log


@pytest.mark.full("runs a suite many times")
def test_it_may_need_two_tests_or_an_import(tmp_path):
    tests = by_name(in_order(tmp_path, "test_of_two", "test_of_an_import"))
    assert tests["test_of_two"][1].needs == ("test_a.py::test_leaks", "test_a.py::test_half")
    assert tests["test_of_an_import"][1].needs == ("test_c.py",)


def test_an_order_that_cannot_be_finished_is_said(tmp_path):
    files = LEAKS | {"test_a.py": "import pytest\ndef test_quits(): pytest.exit('enough')"}
    section = in_order(tmp_path, "test_fine", files=files)
    assert section.complete and outcomes(section) == {"test_fine": ["passed", "not-judged"]}
    assert "enough" in section.tests[1].message


def test_the_further_runs_need_no_xdist(tmp_path):
    xdist, seeds = ["-p", "xdist", "-n", "1"], ["--seeds", "2"]
    (test,) = in_order(tmp_path, "test_fine", options=seeds, arguments=xdist).tests
    assert counts(test) == (2, [])


def test_a_test_keeps_the_id_that_an_older_xdist_gave_it():
    selection = Selection(["a.py::test[x@y]@group", "a.py::test[x@z]"], outcomes_only=True)
    assert selection.id_of("a.py::test[x@y]") == "a.py::test[x@y]@group"
    assert selection.id_of("a.py::test[x@z]") == "a.py::test[x@z]"
