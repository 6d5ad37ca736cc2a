"""Whatever a suite does to its process, the section is closed and says what happened."""

import pytest

from passblame_runner.compilers.triton import release
from passblame_runner.records import Outcome
from tests.harness import run_suite
from tests.supervisor.suites import run

DEADLY = """
import os, signal
def test_before(): pass
def test_segfault(): os.kill(os.getpid(), signal.SIGSEGV)
def test_between(): assert False
def test_exit(): os._exit(0)
def test_after(): pass
"""


def outcomes(section):
    return {test.id.split("::")[-1]: test.outcome.value for test in section.tests}


@pytest.mark.parametrize("arguments", [["-x"], ["-p", "xdist", "-n", "2"]], ids=["alone", "xdist"])
def test_the_remaining_tests_run_after_a_death(tmp_path, arguments):
    (tmp_path / "test_deadly.py").write_text(DEADLY)
    (tmp_path / "test_broken.py").write_text("import no_such_module")
    section = run_suite(tmp_path, *arguments)
    assert section.complete
    assert len(section.tests) == 6
    assert outcomes(section) == {
        "test_broken.py": "failed",
        "test_before": "passed",
        "test_segfault": "failed",
        "test_between": "failed",
        "test_exit": "failed",
        "test_after": "passed",
    }


def test_a_file_that_aborts_on_import_costs_only_itself(tmp_path):
    (tmp_path / "test_a.py").write_text("import os; os.abort()")
    (tmp_path / "test_b.py").write_text("def test_fine(): pass")
    section = run_suite(tmp_path)
    assert outcomes(section) == {"test_a.py": "failed", "test_fine": "passed"}
    assert "Aborted" in section.tests[0].message


def test_a_kill_by_the_machine_is_not_the_tests_fault(tmp_path):
    (tmp_path / "test_a.py").write_text("import os\ndef test_big(): os.kill(os.getpid(), 9)")
    assert run_suite(tmp_path).tests[0].outcome is Outcome.NOT_JUDGED


def test_the_time_limit_names_the_test_and_keeps_the_rest(tmp_path):
    (tmp_path / "test_a.py").write_text(
        "import time\ndef test_quick(): pass\ndef test_slow(): time.sleep(600)"
    )
    section = run_suite(tmp_path, options=["--seconds", "6"])
    assert outcomes(section) == {"test_quick": "passed"}
    assert section.end.error == "the time limit of 6 s was reached, in test_a.py::test_slow"


@pytest.mark.parametrize(
    ("arguments", "conftest", "cause"),
    [
        (["--no-such-flag"], "", "--no-such-flag"),
        (["missing.py"], "", "missing.py"),
        ([], "import no_such_module", "no_such_module"),
    ],
)
def test_a_suite_that_cannot_start_says_why(tmp_path, arguments, conftest, cause):
    (tmp_path / "conftest.py").write_text(conftest)
    assert cause in run_suite(tmp_path, *arguments).end.error


def test_an_unknown_release_is_tried_with_a_note():
    assert release.notes("3.9.1+git0a1b") == ()
    assert "3.10.0 is not a release that passblame knows" in release.notes("3.10.0")[0]


def test_a_test_may_exit_with_one_of_pytests_own_codes(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import os\ndef test_exit(): os._exit(3)\ndef test_after(): pass"
    )
    section = run_suite(tmp_path)
    assert section.complete
    assert outcomes(section) == {"test_exit": "failed", "test_after": "passed"}


def test_shards_share_the_tests_out(tmp_path):
    (tmp_path / "test_it.py").write_text("".join(f"def test_{n}(): pass\n" for n in range(12)))
    one, two = (set(outcomes(run_suite(tmp_path, f"--passblame-shard={n}/2"))) for n in (1, 2))
    assert one and two and not one & two and len(one | two) == 12
    assert "not I/N" in run_suite(tmp_path, "--passblame-shard=3/2").end.error


@pytest.mark.parametrize("code", [0, None])
def test_an_exit_of_pytest_leaves_the_run_unfinished(tmp_path, code):
    suite = f"import pytest\ndef test_a(): pytest.exit('no gpu', {code})\ndef test_b(): pass"
    section = run(tmp_path, {"test_it.py": suite})
    (test,) = section.tests
    assert (test.outcome, test.message) == ("not-judged", "it called pytest.exit: no gpu")
    assert section.end.error == "pytest.exit ended the run early: no gpu"
    assert not section.complete and test.log is None
