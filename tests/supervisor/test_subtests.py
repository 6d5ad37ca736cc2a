"""A subtest that is skipped speaks for itself alone."""

import pytest

from passblame_runner.records import Outcome
from passblame_runner.worker.subtests import MAX_SUBTESTS, Subtests
from passblame_runner.worker.worker import Result
from tests.supervisor.suites import by_name, outcomes, run

SUITE = """
    import os, unittest, pytest
    class TestTypes(unittest.TestCase):
        def test_types(self):
            for bits in (16, 8):
                with self.subTest(bits=bits):
                    if bits == 8: self.skipTest("no fp8")
    def test_dies(): os._exit(1)
    @pytest.mark.parametrize("x", ["a"])
    def test_twice(subtests, x):
        with subtests.test("b"): assert False
        with subtests.test("b"): pass
    """


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="it reports no subtests")
def test_subtests_have_records_through_a_restart_and_a_retry(tmp_path):
    names = ["TestTypes::test_types[bits=8]", "test_dies", "test_twice[a-b #2]"]
    only = [f"test_it.py::{name}" for name in names]
    section = run(tmp_path, {"test_it.py": SUITE}, only=only, options=["--seeds", "1"])
    assert section.complete and outcomes(section) == {
        "test_types": ["passed"],
        "test_types[bits=16]": ["passed"],
        "test_types[bits=8]": ["skipped"],
        "test_dies": ["failed"],
        "test_twice[a]": ["failed"],
        "test_twice[a-b #2]": ["passed"],
    }
    tests = {name: records[0] for name, records in by_name(section).items()}
    assert (tests["test_types"].passes, tests["test_types[bits=8]"].message) == (1, "no fp8")
    assert tests["test_types[bits=16]"].values != tests["test_types[bits=8]"].values


def test_a_skip_past_the_limit_still_shows():
    subtests = Subtests("test_it[a]", {"test_it[a-0]"})
    for number in range(MAX_SUBTESTS + 2):
        subtests.add(str(number), Result(Outcome.PASSED))
    subtests.add("last", Result(Outcome.SKIPPED))
    results = subtests.results()
    assert len(results) == MAX_SUBTESTS + 1 and "test_it[a-0]" not in results
    rest = results["test_it[a-further subtests]"]
    assert (rest.outcome, rest.message) == (Outcome.SKIPPED, "1 of 3 were skipped")
