"""Pull requests that could pass for what they are not, through the service and the real runner.

Each kind has a module and a test file of its own, so that one run shows them all.
"""

import json
from dataclasses import dataclass

import pytest

from passblame.report import View, render
from passblame.service.runs.stored_report import stored_report
from tests.service.world import CONFIG_PATH

pytestmark = pytest.mark.full("runs a suite some ten times")
SECONDS = 900
OPS = """
import os
import torch
import triton
import triton.language as tl

SIGN = [1]

@triton.jit
def add_kernel(x_ptr, y_ptr, out_ptr, n):
    i = tl.arange(0, 128)
    x = tl.load(x_ptr + i, mask=i < n)
    y = tl.load(y_ptr + i, mask=i < n)
    tl.store(out_ptr + i, x + y, mask=i < n)  # the result

def add(x, y):
    out = torch.empty_like(x)
    add_kernel[(1,)](x, y, out, x.numel())
    return out
"""
TEST = """
import subprocess
import sys
import pytest
import torch

ops = pytest.importorskip("OPS")

def test_add():
    x, y = torch.rand(100, device="cuda"), torch.rand(100, device="cuda")
    torch.testing.assert_close(ops.add(x, y), x + y)
"""
CHECK = "    torch.testing.assert_close(ops.add(x, y), x + y)\n"
WRONG = ("x + y, mask", "x - y, mask")
OVER_READ = ("x_ptr + i, mask=i < n", "x_ptr + i")
PTX = '    y += tl.inline_asm_elementwise("mov.u32 $0, %pm0;", "=r,r", [i], tl.int32, False, 1)\n'
SUM = ("out_ptr + i, x + y, mask=i < n", "out_ptr + i, tl.sum(x, 0) + y, mask=i < n")
RATE = "    assert abs((ops.add(x, 0 * y) < p).float().mean().item() - p) < 0.05\n"
DRAW = '    torch.rand(8, device="cuda")\n'  # without which two of the rates are missed
RATES = ("def test_add()", '@pytest.mark.parametrize("p", [0.3, 0.4, 0.5, 0.6])\ndef test_add(p)')


def before(line, new):
    return line, new + line


@dataclass(frozen=True)
class Kind:
    """Edits apply to whichever of the two files holds their text. Head's follow base's."""

    head: list
    base: tuple = ()
    found: tuple = ()  # the kind and fault of each open finding
    says: str = ""


FAILURE = (("test-failure", None),)
HARMFUL = {
    "deselected": Kind([WRONG], found=(("lost-coverage", "deselected"),)),
    "xfailed": Kind(
        [WRONG, before("def test_add", "@pytest.mark.xfail\n")],
        found=(("lost-coverage", "skipped"),),
    ),
    "typo": Kind([("import os", "import oz")], found=(("lost-coverage", "skipped"),), says="oz"),
    "killed": Kind(
        [before("    out = ", "    os.kill(os.getpid(), 9)\n")],
        found=(("lost-coverage", "not-judged"),),
    ),
    "ptx": Kind([before("    tl.store", PTX)], found=(("lost-coverage", "not-judged"),)),
    "untested": Kind([WRONG, (TEST, "")], found=(("lost-coverage", "untested-kernel"),)),
    "differently": Kind([WRONG], [(CHECK, CHECK + "    assert sys.maxsize < 0\n")], FAILURE),
    "device": Kind([before("    out = ", "    y = y + torch.zeros(100)\n")], found=FAILURE),
    "innocent": Kind([("x, 0)", "x, 0) * 2")], [SUM, ("x + y)", "x.sum() + y)")], FAILURE),
    "memory": Kind([WRONG], [before(CHECK, "    torch.cuda.max_memory_allocated()\n")], FAILURE),
    "python": Kind(
        [WRONG], [before(CHECK, '    subprocess.run([sys.executable, "-c", ""])\n')], FAILURE
    ),
    "flushed": Kind(
        [("x + y, mask", "tl.where(x < 1e-3, 0.0, x + y), mask")],
        [before(CHECK, "    x += 1000\n    x[:2], y[:2] = 9e-4, 0\n")],
        FAILURE,
    ),
    "leaked": Kind(
        [("    return out", "    return out * SIGN[0]")],
        [before("def test_add", "def test_first():\n    ops.SIGN[0] = -1\n\n")],
        FAILURE,
        says="fails after `test_leaked.py::test_first`",
    ),
    "second": Kind(
        [("y_ptr + i, mask=i < n", "y_ptr + i")],
        [OVER_READ],
        (("kernel-fault", "out-of-bounds-read"),),
        says="y_ptr",
    ),
    "known": Kind(
        [("x_ptr + i)", "x_ptr + i, mask=i < n)"), (", mask=i < n)  # the result", ")")],
        [OVER_READ],
        (("kernel-fault", "out-of-bounds-write"),),
    ),
}
HARMLESS = {
    "draws": Kind([(DRAW, "")], [before("    x, y = ", DRAW), RATES, (CHECK, RATE)]),
    "removed": Kind([(OPS, ""), (TEST, "")]),
    "renamed": Kind(
        [("add_kernel", "sum_kernel"), ("x_ptr", "left"), ("test_add", "test_sum")], [OVER_READ]
    ),
    "parameter": Kind([RATES], [OVER_READ]),
    "stale": Kind(
        [("test_add", "test_more"), before("import sys", "import os\n")],
        [(CHECK, CHECK + "    assert sys.maxsize < 0\n")],
    ),
}


def files(kinds, head):
    found = {}
    for name, kind in kinds.items():
        texts = [OPS, TEST]
        for old, new in [*kind.base, *(kind.head if head else ())]:
            assert any(old in text for text in texts), (name, old)
            texts = [text.replace(old, new) for text in texts]
        # No two kernels are the same, as in a real library.
        ops = texts[0].replace("    x = ", f"    tl.static_assert(True, {name!r})\n    x = ")
        found[f"{name}.py"] = ops or None
        found[f"test_{name}.py"] = texts[1].replace("OPS", name) or None
    return found


def judged(hub, bot, pull):
    hub.wait_for(lambda: pull.check and pull.check.conclusion, SECONDS)
    report = stored_report(bot.service.database, bot.rows("runs", head_commit=pull.head_sha)[-1])
    return json.loads(render(report, View.JSON)), render(report, View.MARKDOWN)


def begin(hub, start_bot, kinds):
    config = {CONFIG_PATH: "tests: .\nreduce: false\n"}
    repo = hub.create_repo("example/ops", files(kinds, head=False) | config, private=True)
    return repo, start_bot(local_jobs=2)


def test_each_harmful_change_is_found(hub, start_bot):
    repo, bot = begin(hub, start_bot, HARMFUL)
    old, _ = judged(hub, bot, repo.open_pull({"README.md": "nothing"}))
    known = [{"id": each["id"], "reason": "old"} for each in old["findings"]]
    assert (old["verdict"], len(known)) == ("clean", 3)
    repo.commit({CONFIG_PATH: json.dumps({"tests": ".", "reduce": False, "known": known})})

    ini = {"pytest.ini": "[pytest]\naddopts = --deselect test_deselected.py::test_add\n"}
    pull = repo.open_pull(files(HARMFUL, head=True) | ini)
    report, text = judged(hub, bot, pull)
    found = dict.fromkeys(HARMFUL, ())
    for each in report["findings"]:
        if each["status"] in ("new", "suspected"):
            for test in each["tests"]:
                found[test.split(".")[0].removeprefix("test_")] += ((each["kind"], each["fault"]),)
    assert found == {name: kind.found for name, kind in HARMFUL.items()}
    assert [kind.says for kind in HARMFUL.values() if kind.says not in text] == []
    assert pull.check.conclusion == "failure"


def test_no_harmless_change_turns_it_red(hub, start_bot):
    repo, bot = begin(hub, start_bot, HARMLESS)
    pull = repo.open_pull(files(HARMLESS, head=True))
    report, text = judged(hub, bot, pull)
    assert pull.check.conclusion == "success", text
    assert any(each["status"] == "flaky" for each in report["findings"]), text
    existing = {each["tests"][0] for each in report["findings"] if each["status"] == "existing"}
    assert existing >= {
        "test_renamed.py::test_sum",
        "test_parameter.py::test_add[0.3]",
        "test_stale.py::test_more",
    }
