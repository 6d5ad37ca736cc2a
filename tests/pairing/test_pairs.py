"""The pairing step on real compiles. Head's compiler is this one, with some passes patched."""

import contextlib
import json
import os
import time
import warnings
from dataclasses import replace

import numpy as np
import pytest
from triton._C.libtriton import passes

from passblame_runner import cards, device
from passblame_runner.capture.triton.kernels import Kernels
from passblame_runner.compilers.triton.pipeline import TritonPipeline, target_for
from passblame_runner.pairing.__main__ import main
from passblame_runner.pairing.pairs import Pairing
from passblame_runner.pairing.sides import SavedSide
from passblame_runner.records import (
    Confidence,
    Edit,
    Launch,
    Owner,
    Pace,
    Untimed,
    Verdict,
    to_line,
)
from passblame_runner.saved import write
from passblame_runner.saved.read import SavedLaunch
from passblame_runner.saved.write import Saver
from passblame_runner.semantics.model import Call, Storage, Tensor
from tests.compilers.kernels import matmul_source
from tests.pairing.samples import timing
from tests.results.samples import environment

MEMORY = Storage(1 << 40, np.arange(64, dtype=np.uint8))
CALL = Call((1, 1, 1), (*(Tensor(name, MEMORY, 0, "f16", (32,), (1,)) for name in "abc"), 32))


def compile_in(folder, **options):
    options = {"enable_fp_fusion": True, **options}
    return Kernels(folder / "cache", 60).find(matmul_source(), target_for("sm_90"), options)


def side(folder, tests=("test",), **options):
    compiled = compile_in(folder, **options)
    Saver(folder).save(tests[0], "matmul", 0, compiled.kernel, compiled.folder, CALL)
    launch = Launch("", "matmul", 0, Verdict.AGREES, resources=compiled.resources(), inputs="i")
    return SavedSide(folder, [replace(launch, test=test) for test in tests], device="cuda")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return side(tmp_path_factory.mktemp("base"), ("test", "again"))


@pytest.fixture
def head(tmp_path, monkeypatch):
    def make(*dropped, tests=("test",), **options):
        for name in dropped:
            owner = passes.ttgpuir if hasattr(passes.ttgpuir, name) else passes.ttir
            monkeypatch.setattr(owner, name, lambda *arguments: None)
        (tmp_path / write.NO_MODULES).touch()
        return side(tmp_path, tests, **options)

    return make


def pairs(base, head, profile=False, seconds=600):
    written = Pairing(base, head, profile, False, time.monotonic() + seconds).pairs()
    return list({pair.test: pair for pair in written}.values())


def cause(base, head):
    (pair,) = pairs(base, head)
    return pair.resources_cause


def test_a_dropped_pass_is_named_and_a_harmless_one_is_not(base, head):
    found = cause(base, head("add_coalesce", "add_triton_licm"))
    assert (found.owner, found.edit) == (Owner.COMPILER, Edit.DROPPED)
    assert (found.culprit.name, found.culprit.confidence) == ("tritongpu-coalesce", "confirmed")
    assert "sizePerThread = [1, 8]" in found.ir_diff


def test_a_pass_is_named_where_it_acts_and_not_where_its_cost_shows(base, head, monkeypatch):
    real = passes.ttgpuir.add_assign_latencies
    monkeypatch.setattr(passes.ttgpuir, "add_assign_latencies", lambda pm, stages: real(pm, 1))
    found = cause(base, head())
    assert (found.culprit.name, found.edit) == ("tritongpu-assign-latencies", Edit.CHANGED)


def test_a_loss_after_the_last_pass_is_llvms(base, head, monkeypatch):
    monkeypatch.setenv("DISABLE_LLVM_OPT", "1")
    culprit = cause(base, head()).culprit
    assert (culprit.name, culprit.confidence) == ("llvm", "confirmed")


def test_an_option_of_the_prs_is_the_prs_although_the_compiler_changed_too(base, head):
    found = cause(base, head("add_triton_licm", num_stages=1))
    assert (found.owner, found.culprit) == (Owner.PR, None)


def test_a_variable_that_a_test_set_is_not_taken_for_the_frontend(base, head, monkeypatch):
    with monkeypatch.context() as test:
        test.setenv("DISABLE_MMA_V3", "1")
        older = head()
    found = cause(base, older)
    assert (found.owner, found.culprit) == (Owner.UNKNOWN, None)


@pytest.fixture
def unreadable(monkeypatch):
    monkeypatch.setattr(TritonPipeline, "reprinted", lambda self, modules: [None] * len(modules))


def test_modules_that_head_cannot_read_give_where_the_pipelines_part(base, head, unreadable):
    found = cause(base, head("add_pipeline", "add_triton_licm"))
    assert (found.culprit.name, found.culprit.confidence) == ("tritongpu-pipeline", "located")


def test_with_no_crossing_two_changes_blame_no_one(base, head, unreadable):
    found = cause(base, head(num_stages=1))
    assert (found.owner, found.culprit) == (Owner.UNKNOWN, None)


@pytest.fixture
def clock(monkeypatch):
    """Stands in for the GPU: a kernel is slower for each stage of buffers that it lacks."""

    def time_pair(gpu, base, head, comparisons, seconds):
        assert head.call.arguments[0].storage is head.call.arguments[1].storage
        return timing(1 + (base.metadata["shared"] - head.metadata["shared"]) / 100_000)

    monkeypatch.setattr(device, "open_gpu", contextlib.nullcontext)
    monkeypatch.setattr(device, "time_pair", time_pair)
    monkeypatch.setattr(device, "time_alone", lambda gpu, runnable: 12.5)


def test_the_same_search_follows_time(base, head, clock):
    slower = head("add_pipeline", "add_reorder_instructions", tests=("test", "again", "added"))
    first, again, added = pairs(base, slower, profile=True)
    assert (first.timing.pace, again.timing, again.time_cause) == (Pace.SLOWER, first.timing, None)
    assert first.time_cause.culprit.name == "tritongpu-pipeline"
    assert first.time_cause.culprit.confidence is Confidence.CONFIRMED
    assert (added.timing, added.alone_us) == (None, 12.5)


def relaunched(side, **fields):
    return replace(side, launches=[replace(each, **fields) for each in side.launches])


def test_what_is_not_timed_says_why(base, clock, monkeypatch):
    def why(head, seconds=600):
        return pairs(base, head, True, seconds)[0].untimed

    other = relaunched(base, inputs="j")
    assert (why(base), why(other)) == (Untimed.IDENTICAL, None)
    assert why(relaunched(other, verdict=Verdict.FAULTY)) is Untimed.WRONG
    assert why(replace(other, failed={"again"})) is Untimed.WRONG
    assert why(replace(other, folder=base.folder / "none")) is Untimed.NOT_SAVED
    assert why(other, seconds=0) is Untimed.OUT_OF_TIME

    def no_gpu():
        raise device.NoGpu("no GPU can be used")

    monkeypatch.setattr(device, "open_gpu", no_gpu)
    assert why(other) is Untimed.NO_GPU


def test_a_launch_that_kills_the_timer_costs_only_its_own_time(base, clock, monkeypatch):
    monkeypatch.setattr(device, "time_pair", lambda *arguments, **options: os.abort())
    head = relaunched(base, inputs="j")
    head.launches[1] = replace(head.launches[1], test="added")
    lost, added = pairs(base, head, profile=True)
    assert (lost.untimed, added.alone_us) == (Untimed.FAILED, 12.5)


def test_a_launch_past_the_budget_is_saved_without_its_tensors(base, tmp_path, monkeypatch):
    compiled = compile_in(base.folder)
    monkeypatch.setattr(write, "MAX_STORAGES_BYTES", 100)
    (tmp_path / write.NO_MODULES).touch()
    saver = Saver(tmp_path)
    large = Tensor("a", Storage(1 << 41, np.zeros(64, np.uint8)), 0, "f16", (32,), (1,))
    for ordinal, call in enumerate([CALL, CALL, Call((1, 1, 1), (large,))]):
        saver.save("test", "matmul", ordinal, compiled.kernel, compiled.folder, call)
    *kept, over = (SavedLaunch.find(tmp_path, "test", "matmul", ordinal) for ordinal in range(3))
    assert [bytes(each.call().arguments[0].storage.data) for each in kept] == [bytes(range(64))] * 2
    assert over.lacking and over.kernel().binary.metadata["name"] == "matmul"


def test_the_step_leaves_the_driver_to_its_forks(tmp_path, monkeypatch):
    opening = environment("head", device="cuda", gpu="NVIDIA H100", driver="580.1")
    (results := tmp_path / "sides.jsonl").write_text(to_line(opening))
    folders = [f"--{name}={tmp_path}" for name in ("base", "head", "out")]
    monkeypatch.setattr("sys.argv", ["pairing", str(results), *folders])
    monkeypatch.setattr(cards, "visible", lambda: pytest.fail("it has called cuInit"))
    with warnings.catch_warnings():
        main()
    written = json.loads((tmp_path / "results.jsonl").read_text().splitlines()[0])
    assert (written["device"], written["gpu"], written["driver"]) == ("cuda", opening.gpu, "580.1")
