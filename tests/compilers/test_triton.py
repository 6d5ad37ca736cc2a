"""Triton, run one pass at a time, is still Triton."""

import pytest
import triton

from passblame_runner.compilers.stepped import PassRun, Plan
from passblame_runner.compilers.triton import diagnostics, stepper
from passblame_runner.compilers.triton.pipeline import TritonPipeline, target_for
from tests.compilers.kernels import matmul_pipeline, matmul_source

PIPELINER = PassRun("tritongpu-pipeline")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
def test_the_binary_is_the_one_that_triton_makes(arch, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    ours = matmul_pipeline(arch).compile(Plan())
    assert not list(tmp_path.iterdir())
    theirs = triton.compile(matmul_source(), target_for(arch), {"enable_fp_fusion": True})
    assert ours.outputs["ptx"].decode() == theirs.asm["ptx"]
    assert ours.metadata["shared"] == theirs.metadata.shared


def test_a_pass_left_out_stays_out_of_later_compiles():
    pipeline = matmul_pipeline()
    without = pipeline.compile(Plan(leave_out=frozenset({PIPELINER})))
    assert PIPELINER not in [step.run for step in without.steps]
    assert "async_copy" not in without.last
    assert "async_copy" in pipeline.compile(Plan()).last


def test_a_pipeline_resumes_from_its_description_and_a_module():
    pipeline = matmul_pipeline(num_stages=4)
    steps = pipeline.compile(Plan(keep_modules=True, stop_after=PIPELINER)).steps
    *_, before, after = [step.module for step in steps if step.module]
    plan = Plan(start=PIPELINER, module=pipeline.generic(before), stop_after=PIPELINER)
    resumed = TritonPipeline.resumed(pipeline.describe()).compile(plan)
    assert [step.run for step in resumed.steps] == [PIPELINER]
    assert resumed.last == after


def test_resuming_at_an_unknown_pass_is_an_error():
    pipeline = matmul_pipeline()
    death = pipeline.compile(Plan(start=PassRun("no-such-pass"), module=pipeline.source)).death
    assert death.run is None


def test_a_backend_that_cannot_be_stepped_is_compiled_whole(monkeypatch):
    monkeypatch.setattr(stepper, "_pass_adders", lambda module: [])
    compilation = matmul_pipeline().compile(Plan())
    assert (compilation.death, compilation.steps) == (None, ())
    assert "warp_group_dot" in compilation.last


def test_options_are_part_of_the_key():
    assert matmul_pipeline().key() == matmul_pipeline().key() != matmul_pipeline(num_warps=8).key()


@pytest.mark.parametrize(
    ("log", "headline"),
    [
        ("python: a.cpp:1: f(): Assertion `ok()' failed.\n", "Assertion `ok()' failed."),
        ("k.py:1:1: error: Failures have been detected\nk.py:3:1: error: bad op\n", "bad op"),
        ("ptxas /t/a.ptx, line 3; error   : No such thing\n", "error : No such thing"),
        ("", "signal 11 (Segmentation fault)"),
    ],
)
def test_the_telling_line_is_picked(log, headline):
    assert diagnostics.headline(log, "signal 11 (Segmentation fault)") == headline
