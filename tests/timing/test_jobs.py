"""Whole jobs that time calls: on a GPU, and with the real profiler on a stand-in for one."""

from dataclasses import asdict

import pytest

from passblame_runner.records import Pace
from tests.timing import changes, jobs

STAND_IN = pytest.mark.full("imports torch three times, and runs each test many times")


@pytest.fixture
def folders(tmp_path):
    for name in ("project", "scratch"):
        (tmp_path / name).mkdir()
    return tmp_path / "project", tmp_path / "scratch"


@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=STAND_IN), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_each_change_comes_to_what_its_test_is_named(folders, device, monkeypatch):
    project, scratch = folders
    changes.write_base(project)
    if device == "cpu":
        jobs.stand_in(project)
        monkeypatch.setenv("DEVICE", "cpu")
        monkeypatch.setenv("ROWS", "8")
    section = jobs.timed(project, changes.make_head, scratch)
    found = changes.outcomes(map(asdict, section.timed))
    assert section.complete and len(found) == 27
    assert found == {test: changes.expected(test) for test in found}

    def first(test):
        call = next(each for each in section.timed if each.test.endswith(test))
        part = call.parts[0]
        return call.function, part.name, part.formerly, part.base_count, part.backward

    assert first("slower[copying]") == ("copying", "aten::to", None, 0, False)
    assert first("slower_renamed") == ("new_name", "new_kernel", "old_kernel", 1, False)
    assert first("slower_backward[own]") == ("differentiable", "aten::clone", None, 0, True)
    assert first("slower_layer")[0] == "Layer.forward"


KERNEL = """
import os, torch, triton

@triton.jit
def kernel(x, BLOCK):
    pass

def call(x):
    kernel[(1,)](x, BLOCK=1, num_warps=8)
"""
TROUBLED = """
runs = []

def test_dies():
    call(torch.empty(8192))
    os._exit(3) if "16" == "8" else None

def test_only_once():
    runs.append(call(torch.empty(8192)))
    assert len(runs) == 1

def test_after_them():
    call(torch.empty(8192))
"""


def widen(path):
    return lambda folder: (folder / path).write_text(
        (folder / path).read_text().replace("warps=8", "warps=16").replace('"8"', '"16"')
    )


@STAND_IN
def test_a_test_that_cannot_be_timed_says_why_and_costs_no_other_its_time(folders):
    project, scratch = folders
    jobs.stand_in(project)
    (project / "test_it.py").write_text(KERNEL + TROUBLED)
    dies, once, after = jobs.timed(project, widen("test_it.py"), scratch).timed
    assert (dies.untimed, dies.side, once.untimed, once.side) == ("failed", "head", "failed", None)
    assert "exited with code 3" in dies.detail and "when it is run again" in once.detail
    assert (after.untimed, after.timing.pace) == (None, Pace.SLOWER)


@STAND_IN
def test_a_script_is_timed_with_what_it_hands_to_do_bench(folders, monkeypatch):
    project, scratch = folders
    jobs.stand_in(project)
    (project / "conftest.py").rename(project / "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(project))
    bench = "x = torch.empty(8192)\nprint(triton.testing.do_bench(lambda: call(x), 1, 1))\n"
    (project / "speed.py").write_text(KERNEL + bench)
    (call,) = jobs.timed(project, widen("speed.py"), scratch, pytest_args=("speed.py",)).timed
    assert (call.test, call.function, call.benched) == ("speed.py", "call", True)
    assert call.timing.ratio == pytest.approx(2, rel=0.02)


@pytest.mark.full("imports torch three times")
def test_with_no_gpu_the_section_says_so(folders, monkeypatch):
    project, scratch = folders
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (project / "test_it.py").write_text("def test_it(): pass")
    section = jobs.timed(project, lambda folder: None, scratch)
    assert (section.end.error, section.timed) == ("torch finds no GPU", ())


STREAMS = """
import torch, triton, triton.language as tl

@triton.jit
def spin(x):
    value = tl.load(x)
    for _ in range(1000):
        value = tl.sin(value)
    tl.store(x, value)

def both(x, y):
    own = torch.cuda.current_stream()
    other = torch.cuda.Stream()
    other.wait_stream(own)
    spin[(1,)](x)
    with torch.cuda.stream(other):
        spin[(1,)](y)
    own.wait_stream(other)

def test_it():
    both(torch.ones(1, device="cuda"), torch.ones(1, device="cuda"))
"""


@pytest.mark.gpu
def test_a_call_whose_streams_no_longer_overlap_is_slower(folders):
    project, scratch = folders
    (project / "test_it.py").write_text(STREAMS)
    head = STREAMS.replace("    other.wait_stream(own)\n", "").replace(
        "    with torch", "    other.wait_stream(own)\n    with torch"
    )
    section = jobs.timed(project, lambda folder: (folder / "test_it.py").write_text(head), scratch)
    (found,) = section.timed
    assert found.timing.pace is Pace.SLOWER and found.timing.ratio > 1.5
