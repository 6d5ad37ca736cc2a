"""What a checkout defines is listed whole, or not at all."""

import math
import subprocess

import pytest

from passblame_runner import sites
from passblame_runner.records import Location, Source
from passblame_runner.supervisor import sources
from tests.supervisor.suites import run, write

TEST = "def test_it(): pass"
KERNELS = """
    import triton
    from triton import jit as kernel
    @triton.autotune([], key=[])
    @triton.jit(debug=True)
    def decorated(x, n):
        return x + n
    def passed(y, m):
        return y + m
    triton.jit(passed)
    def factory():
        @kernel
        def nested(x, n):
            return x - n
    def build(): return compile("", "", "exec")
    """
TVM = """
    import re, tvm
    def outer():
        def lower(): return tvm.compile(None)
    def other(): return re.compile("")
    """


def test_kernels_have_the_bodies_that_their_launches_would(tmp_path):
    write(tmp_path, {"kernels.py": KERNELS, "lowering.py": TVM})
    kernels, lowering = (each.kernels for each in sources.sources_of(tmp_path, math.inf))
    assert [each.name for each in (*kernels, *lowering)] == [
        "decorated",
        "passed",
        "nested",
        "lower",
    ]
    bodies = [sites.body_at(Location(str(tmp_path / "kernels.py"), line)) for line in (5, 7, 12)]
    assert [each.body for each in kernels] == bodies
    assert kernels[0].parameters == kernels[2].parameters != kernels[1].parameters


CLASSES = """
    def _test_off():
        def test_local(): pass
    class Mixin:
        def test_one(self): pass
        def check(self): pass
        class TestInner:
            async def test_one(self): pass
    if True:
        class Half(Mixin): pass
    """


@pytest.mark.parametrize("ending", ["", "("], ids=["whole", "broken"])
def test_tests_are_named_as_in_their_ids(tmp_path, ending):
    text = CLASSES if not ending else CLASSES.replace("    if True:\n    ", "") + ending
    write(tmp_path, {"a.py": text, "model.py": "class Net(Module): pass"})
    write(tmp_path, {"test_b.py": "class Wide(Imported): pass\nclass Plain: pass"})
    inner = ("Mixin::TestInner", "Mixin::TestInner::test_one")
    assert [each.tests for each in sources.sources_of(tmp_path, math.inf)] == [
        ("_test_off", "Mixin", "Mixin::test_one", *inner, "Half"),
        ("Wide",),
    ]


def test_only_the_checkouts_own_files_count(tmp_path):
    foreign = ("env", ".tox", "build/lib", "lib/site-packages", "generated")
    own = {"a/build/__init__.py": TEST, "broken.py": f"{TEST}\n(", "plain.py": f"'{TEST}'"}
    write(tmp_path, {f"{folder}/test_it.py": TEST for folder in foreign} | own)
    write(tmp_path, {"env/pyvenv.cfg": "", ".gitignore": "generated/"})
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    found = sources.sources_of(tmp_path, math.inf)
    assert found == [Source(path, ("test_it",)) for path in ("a/build/__init__.py", "broken.py")]


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 1), ("MAX_PARSED_BYTES", 30)])
def test_past_a_limit_nothing_is_listed(tmp_path, monkeypatch, limit, value):
    write(tmp_path, {"test_a.py": TEST, "test_b.py": TEST})
    monkeypatch.setattr(sources, limit, value)
    assert sources.sources_of(tmp_path, math.inf) == []


def test_a_whole_run_lists_the_whole_checkout(tmp_path):
    write(tmp_path, {"other/test_b.py": TEST})
    section = run(tmp_path / "part", {"test_a.py": TEST}, options=["--top", ".."])
    assert [each.path for each in section.sources] == ["other/test_b.py", "part/test_a.py"]
    assert run(tmp_path / "part", {}, only=["test_a.py"]).sources == ()
