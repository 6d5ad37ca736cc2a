"""A test's records say what its code is, and where and how it failed."""

import ast
from types import SimpleNamespace

import pytest

from passblame_runner.artifacts import one_line
from passblame_runner.records import Location
from passblame_runner.worker.failures import failure, headline
from tests.supervisor.suites import by_name, excerpt, run

SUITE = {
    "conftest.py": """
        import pytest
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_call(item):
            return (yield)
        """,
    "checks.py": """
        def check(x):
            assert x > 0
        def divide(x):
            return 1 / x
        def wrapped(test):
            def wrapper():
                test()
            return wrapper
        """,
    "test_it.py": """
        import json, os, random, unittest, pytest
        from checks import check, divide, wrapped
        def test_helper():
            check(1)
            check(-1)
        @wrapped
        def test_decorated():
            check(1)
            check(-1)
        def test_error(): divide(0)
        def test_dies():
            os.abort()
        def test_long(): raise ValueError("the cause\\n" + "filler\\n" * 3000)
        def test_deep():
            json.dumps([[[[[[[[[[[[object()]]]]]]]]]]]], indent=1)
        def test_chained():
            try: test_deep()
            except TypeError as error: raise RuntimeError("outer") from error
        @pytest.fixture
        def first():
            yield
            raise KeyError("first")
        @pytest.fixture
        def second():
            yield
            pytest.fail("second")
        def test_thrice(first, second): assert 1 == 2
        def test_no_fixture(absent): pass
        @pytest.mark.skip(reason="too slow")
        def test_skipped():
            check(1)
            check(-1)
        @pytest.mark.xfail(reason="bug 7")
        def test_xfail(): assert False
        def test_imperative(): pytest.xfail("not yet")
        def test_draw(): pytest.skip(str(random.random()))
        def test_renamed(): pytest.skip(str(random.random()))
        class TestParts(unittest.TestCase):
            def test_parts(self):
                for n in range(3):
                    with self.subTest(n=n):
                        self.assertEqual(n, 1)
        class TestUncollected:
            @pytest.mark.parametrize("absent", [1])
            def test_it(self): pass
        """,
    "test_import.py": "x = 1\nraise ImportError('no kernels\\nsee the manual')",
    "test_syntax.py": "x = 1\ndef f(:",
}


@pytest.fixture(scope="module")
def tests(tmp_path_factory):
    section = run(tmp_path_factory.mktemp("suite"), SUITE, "--tb=long", "--showlocals")
    assert section.complete
    return by_name(section)


def test_an_assertion_is_placed_from_the_test_inwards(tests):
    for name in ("test_helper", "test_decorated"):
        (test,) = tests[name]
        assert (test.site.function, test.site.statement) == (name, "check(-1) > assert x > 0")
        assert test.location == Location("checks.py", 2)
    assert tests["test_helper"][0].site.shape == tests["test_decorated"][0].site.shape


def test_another_error_is_placed_likewise(tests):
    (test,) = tests["test_error"]
    assert (test.site.function, test.site.statement) == ("test_error", "divide(0) > return 1 / x")
    assert test.location == Location("checks.py", 4)


def message_of(error):
    settings = SimpleNamespace(root="/checkout", owns=lambda path: False)
    return one_line(failure(error, headline(error), "", settings, "test_it.py").message)


def test_a_compile_error_gives_the_error_and_its_line():
    errors = pytest.importorskip("triton.compiler.errors")

    def error_at(line, why):
        source = "def kernel():\n" + f"    {'x' * 80} = 1\n" * 12 + f"    {line}"
        return errors.CompilationError(source, ast.Pass(lineno=14, col_offset=4), why)

    outer = error_at("helper()", None)
    outer.__cause__ = error_at("y = z", "z is not defined")
    assert message_of(outer) == "CompilationError: z is not defined, in `helper() > y = z`"
    wrapper = RuntimeError(f"no kernel: {outer}")
    wrapper.__cause__ = outer
    assert message_of(wrapper) == "RuntimeError: no kernel: z is not defined, in `helper() > y = z`"


def test_a_long_error_keeps_its_ending():
    assert message_of(ValueError("a frame\n" * 100 + "no such axis")).endswith("... no such axis")


def test_equal_code_has_an_equal_body_however_the_test_ends(tests):
    same = {tests[name][0].body for name in ("test_helper", "test_decorated", "test_skipped")}
    assert len(same) == 1
    assert len({*same, tests["test_error"][0].body, tests["test_dies"][0].body, None}) == 4


def test_each_failure_of_a_test_has_its_record(tests):
    functions = [test.site.function for test in tests["test_thrice"]]
    assert (functions[0], sorted(functions[1:])) == ("test_thrice", ["first", "second"])
    assert tests["TestUncollected"][0].outcome == "failed"


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="it reports no subtests")
def test_subtests_fail_apart(tests):
    assert [test.message[:5] for test in tests["test_parts"]] == ["[n=0]", "[n=2]"]
    assert len({test.site.shape for test in tests["test_parts"]}) == 2


def test_a_skip_says_why(tests):
    assert tests["test_skipped"][0].message == "too slow"
    assert tests["test_xfail"][0].message == "expected to fail: bug 7"
    assert tests["test_imperative"][0].message == "expected to fail: not yet"


def test_a_renamed_test_draws_the_same_numbers(tests):
    assert tests["test_draw"][0].message == tests["test_renamed"][0].message


@pytest.mark.parametrize(
    ("name", "place", "exception"),
    [
        ("test_dies", "test_it.py:12", "Fatal Python error: Aborted"),
        ("test_long", "test_it.py:13", "ValueError: the cause"),
        ("test_deep", "test_it.py:15", "TypeError: Object of type object"),
        ("test_chained", "test_it.py:18", "TypeError: Object of type object"),
        ("test_import.py", "test_import.py:2", "ImportError: no kernels"),
        ("test_syntax.py", "test_syntax.py", "SyntaxError: "),
    ],
)
def test_an_excerpt_shows_the_exception_and_its_line(tests, name, place, exception):
    (test,) = tests[name]
    assert place in excerpt(test.log) and exception in excerpt(test.log)
    assert f"{test.location.path}:{test.location.line}".startswith(place)
    assert "Extension modules" not in test.log and test.site is not None


def test_a_message_is_the_exception(tests):
    assert tests["test_import.py"][0].message == "ImportError: no kernels see the manual"
    assert tests["test_syntax.py"][0].message.startswith("SyntaxError: ")
    assert tests["test_no_fixture"][0].message == "fixture 'absent' not found"


def test_a_script_is_placed_too(tmp_path):
    files = {"checks.py": SUITE["checks.py"], "main.py": "import checks\nchecks.check(0)"}
    (test,) = run(tmp_path, files, "main.py").tests
    assert test.site.statement == "checks.check(0) > assert x > 0"
    assert "runpy" not in test.log


def test_each_death_under_xdist_has_its_own_line(tmp_path):
    files = {"test_it.py": "import os\ndef test_a(): os.abort()\ndef test_b(): os.abort()"}
    tests = by_name(run(tmp_path, files, "-p", "xdist", "-n", "1"))
    assert [tests[name][0].location.line for name in ("test_a", "test_b")] == [2, 3]


@pytest.mark.parametrize(
    "fault",
    [
        "raise OSError('no driver\\nsee the error log')",
        "def pytest_collection_modifyitems(): raise OSError('no driver')",
    ],
    ids=["import", "hook"],
)
def test_what_is_printed_at_exit_does_not_hide_why_pytest_gave_up(tmp_path, fault):
    noise = "import atexit\natexit.register(lambda: 1 / 0)\natexit.register(print, 'error\\n' * 40)"
    end = run(tmp_path, {"conftest.py": f"{noise}\n{fault}"}).end
    assert end.error.endswith(": OSError: no driver")
    assert "conftest.py" in excerpt(end.log) and "no driver" in excerpt(end.log)
