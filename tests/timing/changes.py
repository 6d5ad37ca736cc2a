"""A pull request against `project/`. A test's name says what its calls' times must come to."""

import shutil
from pathlib import Path

PROJECT = Path(__file__).with_name("project")
SUITES = ("kept", "edited", "beside")
DOUBLE = "\n    return launch(scale, x, 2.0)"


def body(signature, new):
    return f"def {signature}:{DOUBLE}", f"def {signature}:\n    {new}"


EDITS = {
    "ops.py": [
        ("    return x * 2\n\n\ndef unch", "    return (x.double() * 2).to(x.dtype)\n\n\ndef unch"),
        body("copying(x)", "return launch(scale, x.float().bfloat16(), 2.0)"),
        body("twice(x)", "launch(scale, x, 2.0)" + DOUBLE),
        ("with_default(x, warps=4)", "with_default(x, warps=32)"),
        ("def old_kernel", "def new_kernel"),
        ("old_name(x):\n    return launch(old_kernel, x)", "new_name(x):\n    return slowly(x)"),
        ("def split", "def slowly(x):\n    return launch(new_kernel, x, warps=32)\n\n\ndef split"),
        body("split(x)", "return launch(scale, launch(shift, x, 0.0), 2.0)"),
        (
            "    return launch(scale, x, 2.0) + other",
            "    y = torch.empty_like(x)\n"
            "    scale_and_add[blocks(x)](x, other, y, BLOCK=1024)\n    return y",
        ),
        body(
            "second_half(x)",
            "y = torch.zeros_like(x)\n    scale[blocks(x)](x, y, 2.0, BLOCK=1024)\n    return y",
        ),
        ("(x, x, 2.0, BLOCK=1024)", "(x, x, 2.0, BLOCK=1024, num_warps=32)"),
        body("asking(x)", "assert not x.isnan().any().item()" + DOUBLE),
        body("by_torch(x)", "return (x.float() * 2).bfloat16()"),
        ("for warps in (4, 32)", "for warps in (16, 32)"),
        (
            "launch(scale, grad, 2.0)\n\n\nclass Steady",
            "launch(scale, grad.clone(), 2.0)\n\n\nclass Steady",
        ),
        (
            "(self, x):\n        return launch(scale, x,",
            "(self, x):\n        return launch(scale, +x * 1,",
        ),
    ],
    "test_edited.py": [
        ("def test_old_name():\n    x = tensor()", "def test_slower_renamed():\n    x = -tensor()"),
        ("ops.old_name", "ops.new_name"),
        ("function(x), x * 2)", "function(x), x.double() * 2)"),
        ("check(ops.unchanged, tensor())", "check(ops.unchanged, tensor().float().bfloat16())"),
        ("in [tensor()]", "in [tensor(), tensor(), tensor()]"),
        ("torch.mul(x, 2))", "torch.mul(x, 2))\n    ops.steady(x).backward(torch.ones_like(x))"),
        ("tensor(ROWS)", "tensor(2 * ROWS)"),
        ("repeated(x, 1)", "repeated(x, 3)"),
        ("ops.second_half(ops.first_half(x))", "ops.second_half(x)"),
    ],
    "test_beside.py": [
        ("WARPS = 4", "WARPS = 32"),
        ("    return start(x)\n", "    return start(x.clone())\n"),
        ("    return -x\n", "    return -x.double().bfloat16()\n"),
    ],
}


def write_base(folder):
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__*"))
    for name in SUITES:
        (folder / f"{name}.py").rename(folder / f"test_{name}.py")


def make_head(folder):
    for name, edits in EDITS.items():
        text = (folder / name).read_text()
        for old, new in edits:
            assert text.count(old) == 1, old
            text = text.replace(old, new)
        (folder / name).write_text(text)


def expected(test):
    return test.partition("::test_")[2].replace("[", "_").partition("_")[0]


def outcomes(calls):
    """By test, from its calls as the report's JSON has them. One that moved outweighs the rest."""
    found = {}
    for call in calls:
        outcome = call["untimed"] or (call["timing"]["pace"] if call["timing"] else "alone")
        outcome = "suspected" if outcome == "slower" and call["ask"] else outcome
        if found.get(call["test"], "same") in ("same", "alone"):
            found[call["test"]] = (
                outcome if outcome != "alone" else found.get(call["test"], outcome)
            )
    return found
