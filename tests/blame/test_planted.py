"""A fault planted after a pass is traced to that pass, and never to another."""

import json
import random
import shutil

import pytest

from passblame_runner.compilers.stepped import Plan
from passblame_runner.records import Confidence, Kind
from tests.compilers.kernels import matmul_pipeline
from tests.harness import TESTS, copy_suite, problems_of, run_suite


def run_trials(folder, trials, *arguments):
    shutil.copy(TESTS / "blame" / "planting.py", folder / "conftest.py")
    (folder / "trials.json").write_text(json.dumps(trials))
    section = run_suite(copy_suite(TESTS / "blame" / "planted.py", folder), *arguments)
    assert len(section.tests) == len(trials)
    return [problems_of(section, f"test_trial[{trial}]") for trial in range(len(trials))]


@pytest.mark.parametrize("count", [9, pytest.param(120, marks=pytest.mark.full("many trials"))])
def test_wrong_values_are_traced_to_the_pass(tmp_path, count):
    runs = [step.run for step in matmul_pipeline().compile(Plan()).steps if not step.lowered]
    trials = [["values", *run] for run in random.Random(count).choices(runs, k=count)]
    named = [[p.culprit.name for p in problems] for problems in run_trials(tmp_path, trials)]
    assert all(names in ([], [trial[1]]) for names, trial in zip(named, trials, strict=True))
    # Nearly every dropped operation changes the output, so every trial counts.
    print(f"{sum(map(bool, named))} of {count} traced")
    assert sum(map(bool, named)) >= 0.95 * count


def test_an_abort_and_a_hang_name_their_pass_and_the_rest_runs(tmp_path):
    trials = [["abort", "tritongpu-coalesce"], ["hang", "triton-licm"], ["abort", "no-such-pass"]]
    (abort,), (hang,), none = run_trials(tmp_path, trials, "--passblame-pass-seconds=2")
    assert (abort.kind, abort.culprit.name) == (Kind.CRASH, "tritongpu-coalesce")
    assert (hang.kind, hang.culprit.name) == (Kind.CRASH, "triton-licm")
    assert abort.culprit.confidence is hang.culprit.confidence is Confidence.CONFIRMED
    assert "hangs" in hang.message
    assert none == []
