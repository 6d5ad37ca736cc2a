"""Passes that were woken, and where two compilers part."""

import base64
import lzma
import random
import shutil
from dataclasses import replace

import pytest

from passblame.compare import compare
from passblame.report import CellResult, Report, View, render
from passblame_runner.records import BACKENDS, Build, Stage
from tests.compare.test_compare import run
from tests.harness import TESTS
from tests.pairing.projects import passblame, triton_without
from tests.report.rendered import Rendered
from tests.results.samples import launch


def built(steps, id="a", test="t.py::test", **fields):
    """`steps` is like `cse:1 dce llvm:2`: the passes, each with its output if it has one."""
    names, outputs = zip(*(each.partition(":")[::2] for each in steps.split()), strict=True)
    last = Stage(BACKENDS, "", ("ptxas",), (f"of {[*filter(None, ('0', *outputs))][-1]}",))
    stages = Stage("ttgir", "", names, outputs), last
    return launch(test=test, builds=(Build(id, "0", stages, **fields),))


def parted(base, head, version="3.9.0"):
    return compare(run(base), run(head, version=version)).binaries


def test_each_distinct_kernel_counts_once():
    launches = built("cse dce:1 dce:2 licm"), built("cse:3 dce:4 licm", "b", "t.py::other")
    found = compare(None, run(*launches, launches[0])).passes
    assert {name: (each.kernels, each.test) for name, each in found.items()} == {
        "cse": (1, "t.py::other"),
        "dce": (2, "t.py::test"),
        "licm": (0, None),
    }


def test_tvm_s_compiles_count_alike():
    stages = (Stage("tir", "", ("Simplify", "Unroll"), ("1", "")),)
    compiles = (launch(test=test, stages=stages, inputs=test[-1]) for test in ("a1", "b1", "c2"))
    found = compare(None, run(*compiles)).passes
    assert {name: each.kernels for name, each in found.items()} == {"Simplify": 2, "Unroll": 0}


@pytest.mark.parametrize(
    ("base", "head", "name", "edit"),
    [
        ("a:1 b:2 c:3", "a:1 b:8 c:9", "b", "changed"),
        ("a:1 b:2 c:3", "a:1 c:9", "b", "dropped"),
        ("a:1 c:3", "a:1 b:8 c:9", "b", "added"),
        ("a:1 b:2 c:3", "a:1 b c:9", "b", "changed"),
        ("a:1 b c:3", "a:1 b:8 c:9", "b", "changed"),
        ("a:1 b:2 c:3", "a:7 b:2 c:9", "c", "changed"),  # the first difference was healed
        ("a:1 b:2 a:3", "a:1 b:2", "a", "dropped"),
    ],
)
def test_binaries_are_grouped_where_they_part_for_good(base, head, name, edit):
    (found,) = parted(built(base), built(head)).partings
    assert (found.name, found.edit, found.count) == (name, edit, 1)


def test_any_dropped_pass_is_named():
    chance = random.Random(0)
    for _ in range(200):
        names = [chance.choice("abcdef") for _ in range(12)]
        acts, gone = [chance.random() < 0.5 for _ in names], chance.choice(names)

        def steps(without, module="", names=names, acts=acts):
            kept = [(at, name) for at, name in enumerate(names) if name != without]
            return " ".join(
                f"{n}:{(module := f'{module}.{at}')}" if acts[at] else n for at, n in kept
            )

        found = parted(built(steps(None)), built(steps(gone))).partings
        woken = any(act and name == gone for act, name in zip(acts, names, strict=True))
        assert [(each.name, each.edit) for each in found] == [(gone, "dropped")] * woken


def test_equal_compilers_say_nothing_and_equal_binaries_say_so():
    same = built("a:1", compiler="x")
    assert parted(same, same, "3.8.0") is None
    for head in (run(same, version="3.9.0"), run(built("a:1", compiler="y"))):
        comparison = compare(run(same), head)
        text = render(Report((CellResult("default", comparison),)), View.COMMENT)
        assert comparison.verdict == "clean" and "cannot tell them apart" in text


@pytest.mark.parametrize(
    "modules", ["?", "AAAA", *(base64.b64encode(lzma.compress(x)).decode() for x in (b"[]", b"{"))]
)
def test_damaged_modules_cost_only_the_diff(modules):
    base, head = built("<b>:1", modules=modules), built("<b>:2", modules=modules)
    comparison = compare(run(base), run(replace(head), version="3.9.0"))
    assert comparison.binaries.partings[0].diff is None
    rendered = Rendered(render(Report((CellResult("default", comparison),)), View.COMMENT))
    assert "1 of 1 binary changed" in rendered.text and "b" not in rendered.tags


@pytest.mark.full("needs another release")
def test_the_workloads_wake_what_they_should(shared, tmp_path):
    shutil.copy(shared / "workloads/test_workloads.py", tmp_path)
    passes = passblame(tmp_path, "run", "--device=cpu", "--with=triton==3.8.0")["passes"]
    names = "convert-triton-to-tritongpu tritongpu-accelerate-matmul tritongpu-fuse-nested-loops"
    assert [passes[name] for name in names.split()] == [4, 2, 0]


@pytest.mark.full("runs both sides")
@pytest.mark.parametrize(
    ("adder", "name"),
    [
        ("add_pipeline", "tritongpu-pipeline"),
        ("add_coalesce", "tritongpu-coalesce"),
        ("add_fuse_nested_loops", None),
    ],
)
def test_a_triton_that_lacks_one_pass(shared, tmp_path, adder, name):
    (project := tmp_path / "project").mkdir()
    shutil.copy(shared / "workloads/test_workloads.py", project / "test_it.py")
    edited, page = triton_without(tmp_path / "edited", adder), tmp_path / "page.html"
    report = passblame(project, "triage", "--head-with", edited, "--device=cpu", "--html", page)
    found = report["cells"][0]["binaries"]
    assert [(x["pass"], x["edit"]) for x in found["partings"]] == [(name, "dropped")] * bool(name)
    assert all(each["diff"].startswith("@@") for each in found["partings"])
    assert "changed a kernel of these tests" in page.read_text() and name not in report["passes"]


@pytest.mark.full("runs both sides")
def test_reuse_changes_no_count(tmp_path):
    shutil.copy(TESTS / "capture/suites/reused.py", tmp_path / "test_it.py")
    both = "triage", "--head-with=pytest", "--device=cpu"
    reused, anew = (passblame(tmp_path, *both, flag) for flag in ("--reuse", "--no-reuse"))
    assert reused["launches"]["reused"] and reused["passes"] == anew["passes"]
    assert reused["cells"][0]["binaries"] is None
