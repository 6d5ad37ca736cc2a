"""What a change can reach, and what is taken to reach everything."""

from dataclasses import replace

import pytest

from passblame.config import Config, Triggers
from passblame.phases.changes import changed_functions
from passblame.phases.selection import narrowed, select, trace
from passblame.results import Section
from passblame_runner import records
from passblame_runner.records import End, Launch, Outcome, Use, Verdict

FILE = """import triton
SIZE = 4

@triton.autotune([1], key=[])
@triton.jit
def kernel(x):
    return x

def wrapper(x=1):
    return max(x, 2)

@functools.cache
def table():
    return 3

class Module(Base):
    width = 5
    def forward(self):
        return 6

def test_it():
    assert 7
"""


@pytest.mark.parametrize(
    ("old", "new", "starts"),
    [
        ("return x", "return -x", [4]),
        ("[1]", "[1, 2]", None),  # another kernel may share its configs
        ("def test_it", "@triton.jit\ndef new(): pass\ndef test_it", []),
        ("def test_it", "@register\n@triton.jit\ndef new(): pass\ndef test_it", None),
        ("def test_it", "@fixture(autouse=True)\ndef testing(): pass\ndef test_it", None),
        ("kernel(x)", "kernel(x, n)", [4]),
        ("x, 2", "x, 3", [9]),
        ("return 6", "return 0", [18]),
        ("SIZE = 4", "SIZE = (4)  # as before\r\n", []),
        ("def test_it", "@mark.slow\ndef test_it", [21]),
        ("def test_it", "def test_other", [21]),
        ("def test_it", "def helper(): pass\ndef test_it", []),
        ("def test_it", "def max(a, b): pass\ndef test_it", None),
        ("def test_it", "def pytest_configure(): pass\ndef test_it", None),
        ("def test_it", "@register\ndef helper(): pass\ndef test_it", None),
        ("def test_it", "def wrapper(): pass\ndef test_it", None),
        ("def wrapper", "def renamed", None),
        ("x=1", "x=setup()", None),
        ("SIZE = 4", "SIZE = 8", None),
        ("width = 5", "width = 1", None),
        ("width = 5", "width = 5\n    def backward(self): pass", None),
        ("import triton", "import triton, patches", None),
        ("return 3", "return 4", None),
        ("return x", "return (", None),
        ("return x", "return " + "(" * 5000, None),
    ],
)
def test_changed_functions(old, new, starts):
    assert FILE.count(old) == 1
    found = changed_functions(FILE.encode(), FILE.replace(old, new).encode("utf-8-sig"))
    assert (found and [lines.start for lines in found]) == starts


@pytest.mark.parametrize(
    ("paths", "traced"),
    [
        (["a.py"], True),
        (["a.py", "docs/a.md"], True),
        (["a.py", "data.json"], False),
        (["a.py", "new.py"], False),
        (["docs/a.md"], False),
        ([f"{n}.py" for n in range(26)], False),
        (None, False),
    ],
)
def test_only_edits_of_python_files_are_traced(paths, traced):
    config = Config(triggers=Triggers(ignore_paths=("docs",)))
    found = trace(config, paths, lambda path: (None if path == "new.py" else b"", b""))
    assert found == ({"a.py": []} if traced else None)


def base(*uses):
    ids = [f"test_{name}.py::test" for name in "abc"]
    own = [Use(f"test_{name}.py", f"{name}.py") for name in "abc"]
    return Section(
        tests=tuple(records.Test(id, Outcome.PASSED) for id in ids),
        launches=tuple(Launch(id, "k", 0, Verdict.AGREES) for id in ids[:2]),
        end=End(3, 2),
        uses=(*own, *uses),
    )


@pytest.mark.parametrize(
    ("path", "uses", "chosen"),
    [
        ("a.py", [], "a"),
        ("a.py", [Use("test_c.py", "a.py")], "ac"),
        ("a.py", [Use("test_b.py", Use.ANY)], "ab"),
        ("a.py", [Use(Use.ANY, "a.py", 9)], "a"),
        ("a.py", [Use(Use.ANY, "a.py", 5)], ""),
        ("a.py", [Use(Use.ANY, "a.py")], ""),
        ("a.py", [Use(Use.ANY, Use.ANY)], ""),
        ("unseen.py", [], ""),
        ("c.py", [], ""),  # with no launch, a run could not be clean
    ],
)
def test_select(path, uses, chosen):
    assert select(base(*uses), {path: [range(5, 9)]}) == tuple(f"test_{n}.py" for n in chosen)


def test_what_base_did_not_trace_runs():
    changes, whole = {"a.py": []}, base()
    assert select(replace(whole, uses=whole.uses[:2]), changes) == ("test_a.py", "test_c.py")
    assert select(replace(whole, end=None), changes) == ()


def test_base_is_narrowed_to_match():
    part, left_out = narrowed(base(), ["test_a.py"])
    assert (len(part.tests), len(part.launches), left_out) == (1, 1, 2)
