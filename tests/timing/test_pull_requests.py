"""Many small pull requests, timed on the stand-in for a GPU. A name says what each must come to."""

import re
from pathlib import Path

import pytest

from passblame.compare import Profiling, compare
from tests.pairing.samples import USUAL, follow_up
from tests.results.samples import launch, passed, section
from tests.timing import jobs

pytestmark = pytest.mark.full("imports torch three times, and runs each test many times")

TEXT = Path(__file__).with_name("pull_requests.txt").read_text()
CASES = dict(each.split("\n", 1) for each in TEXT.split("=== ")[1:])
VERDICTS = {"slower": "regressed", "suspected": "inconclusive", "untimed": "inconclusive"}
COMMON = """import functools, torch, triton
@triton.jit
def scale(x, y, BLOCK): pass
@triton.jit
def shift(x, y, BLOCK): return
def launch(x, warps=4, kernel=scale):
    y = torch.empty_like(x)
    kernel[(1,)](x, y, BLOCK=1, num_warps=warps)
    return y
def ensure_contiguous(fn):
    @functools.wraps(fn)
    def wrapper(ctx, *args):
        return fn(ctx, *[a.contiguous() if torch.is_tensor(a) else a for a in args])
    return wrapper
"""
UTILS = """import torch
def T(rows=8): return torch.randn(rows, 4096, dtype=torch.bfloat16)
def assert_verbose_allclose(a, b): torch.isclose(a[:1, :1], b[:1, :1])
"""


def files_of(name):
    code, test = CASES[name].rsplit("---\n", 1)
    code, _, helper = code.partition("--- helper\n")
    imports = f"import pytest, torch, triton\nfrom tests import h_{name} as h\n"
    imports += f"from lib import m_{name}_ops as m\nfrom tests.utils import *\n"
    return {
        f"lib/m_{name}_ops.py": f"from lib.common import *\n{code}",
        f"tests/h_{name}.py": f"import torch\n{helper}",
        f"tests/test_{name}.py": imports + test,
    }


def write(folder, names, dropped):
    files = {"lib/common.py": COMMON, "tests/utils.py": UTILS, "tests/__init__.py": ""}
    for path, text in [*files.items(), *(each for n in names for each in files_of(n).items())]:
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(re.sub(r" #[BH]\n", "\n", re.sub(rf".* {dropped}\n", "", text)))


def verdict(calls):
    """As if every test had passed before, with the same binary on both sides."""

    def side(tests, **options):
        both = ((launch(test=test, resources=USUAL, inputs="i"), passed(test)) for test in tests)
        return section(*(record for each in both for record in each), **options)

    tests = {call.test for call in calls} or {"tests/test_it.py::test_unseen"}
    base = side(tests - {c.test for c in calls if not c.on_base}, side="base")
    head = side(tests, device="cuda")
    again = follow_up(base, head, calls=calls)
    return compare(
        base, head, profiling=Profiling(profile=True, asked=True), follow_up=again
    ).verdict


def edits_the_project(name):
    return re.search(r" #[BH]\n", files_of(name)[f"lib/m_{name}_ops.py"]) is not None


@pytest.mark.parametrize("of_the_project", [True, False])
def test_each_comes_to_what_it_is_named(tmp_path, of_the_project):
    names = [name for name in CASES if edits_the_project(name) == of_the_project]
    (project := tmp_path / "project").mkdir()
    write(project, names, "#H")
    jobs.stand_in(project)
    timed = jobs.timed(project, lambda folder: write(folder, names, "#B"), tmp_path).timed
    found = {
        name: verdict([call for call in timed if call.test.startswith(f"tests/test_{name}.py")])
        for name in names
    }
    assert found == {name: VERDICTS.get(name.partition("_")[0], "clean") for name in names}
    if of_the_project:
        (swapped,) = (call for call in timed if "swapped" in call.test)
        assert {part.name: part.formerly for part in swapped.parts} == {"a2": "a", "b2": "b"}
