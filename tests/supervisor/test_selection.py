"""Which tests run, and which of the others are recorded."""

import pytest

from tests.supervisor.suites import by_name, outcomes, run

DESELECTING = {
    "pytest.ini": """
        [pytest]
        markers = slow
        addopts = -m 'not slow' --deselect test_it.py::test_named
        """,
    "conftest.py": """
        def pytest_collection_modifyitems(config, items):
            config.hook.pytest_deselected(items=[x for x in items if x.name == "test_told"])
            items[:] = [x for x in items if x.name not in ("test_told", "test_dropped")]
        """,
    "test_it.py": """
        import os, pytest
        def test_dies(): os._exit(0)
        def test_runs(): pass
        @pytest.mark.slow
        def test_marked(): pass
        def test_named(): pass
        def test_word(): pass
        def test_told(): pass
        def test_dropped(): pass
        """,
}
TWO_FILES = {
    "test_a.py": "def test_a(): pass",
    "test_b.py": "def test_b(): pass\ndef test_c(): pass",
}


@pytest.mark.parametrize("arguments", [[], ["-p", "xdist", "-n", "2"]], ids=["alone", "xdist"])
def test_a_deselected_test_is_recorded_once_with_the_reason(tmp_path, arguments):
    section = run(tmp_path, DESELECTING, "-k", "not word", *arguments)
    tests = {name: test for name, (test,) in by_name(section).items()}
    assert section.complete and tests["test_runs"].outcome == "passed"
    assert {name: x.message for name, x in tests.items() if x.outcome == "deselected"} == {
        "test_marked": "deselected by -m 'not slow'",
        "test_named": "deselected by --deselect",
        "test_word": "deselected by -k 'not word'",
        "test_told": "deselected by conftest.py",
        "test_dropped": "dropped by a conftest or a plugin, in pytest_collection_modifyitems",
    }
    assert tests["test_marked"].body == tests["test_runs"].body


def test_what_we_leave_out_ourselves_has_no_record(tmp_path):
    section = run(tmp_path, DESELECTING, only=["test_it.py::test_named"])
    assert outcomes(section) == {"test_named": ["deselected"]}
    assert "deselected" in section.end.log
    one, two = (run(tmp_path, {}, f"--passblame-shard={n}/2").tests for n in (1, 2))
    assert len(one) + len(two) == 7


def test_only_works_whatever_the_arguments_name(tmp_path):
    only = ["test_b.py::test_b", "test_b.py::test_absent", "test_absent.py"]
    section = run(tmp_path, TWO_FILES, "test_a.py::test_a", "test_b.py", only=only)
    assert section.complete and outcomes(section) == {"test_b": ["passed"]}


def test_ids_are_relative_to_the_rootdir(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]")
    arguments = "test_a.py::test_a", "test_b.py::test_c"
    section = run(tmp_path / "part", TWO_FILES, *arguments, only=["part/test_b.py"])
    assert [test.id for test in section.tests] == ["part/test_b.py::test_c"]


def test_only_base_may_lack_a_test_that_an_argument_names(tmp_path):
    arguments = "test_a.py::test_new", "test_b.py::test_b"
    base = run(tmp_path, TWO_FILES, *arguments, options=["--drop-absent"])
    assert base.complete and outcomes(base) == {"test_b": ["passed"]}
    assert "not found: test_a.py::test_new" in run(tmp_path, {}, *arguments).end.error


@pytest.mark.parametrize("fault", ["import no_such_module", "import os; os.abort()"])
def test_a_named_test_whose_file_cannot_be_imported_costs_only_that_file(tmp_path, fault):
    files = TWO_FILES | {"test_a.py": fault}
    section = run(tmp_path, files, "test_a.py::test_a", "test_b.py::test_b")
    assert section.complete
    assert outcomes(section) == {"test_a.py": ["failed"], "test_b": ["passed"]}
