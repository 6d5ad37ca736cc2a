"""Whose change it is, through `passblame triage`: by time on a GPU, by resources with none."""

import shutil
from pathlib import Path

import pytest

from tests.harness import TESTS, copy_cases, truth
from tests.pairing.projects import commit, passblame, triton_without

SUITES = Path(__file__).with_name("suites")
SLOW = pytest.mark.full("runs a suite four times")
DEVICES = [pytest.param("cpu", marks=SLOW), pytest.param("cuda", marks=pytest.mark.gpu)]
KINDS = {"cpu": "resources", "cuda": "slowdown"}
SIZES = {"cpu": {"SIZE": "128", "BLOCK": "64"}, "cuda": {"SIZE": "2048", "BLOCK": "128"}}


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    shutil.copy(SUITES / "gemm.py", folder / "test_gemm.py")
    return folder


def profile(project, device, *words):
    return passblame(project, *words, "--profile", "--device", device, **SIZES[device])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("harmful", "harmless", "name"),
    [
        ("add_pipeline", "add_triton_licm", "tritongpu-pipeline"),
        ("add_coalesce", "add_reorder_instructions", "tritongpu-coalesce"),
    ],
)
def test_an_edited_compiler_is_blamed_for_the_harmful_pass(
    project, tmp_path, device, harmful, harmless, name
):
    edited = triton_without(tmp_path / "edited", harmful, harmless)
    (finding,) = profile(project, device, "triage", "--head-with", edited)["findings"]
    assert (finding["kind"], finding["status"], finding["kernel"]) == (KINDS[device], "new", "gemm")
    assert finding["culprit"].items() >= {"pass": name, "confidence": "confirmed"}.items()
    assert (finding["change"]["owner"], finding["change"]["edit"]) == ("compiler", "dropped")


@pytest.mark.parametrize("device", DEVICES)
def test_a_pr_that_lowers_num_stages_is_blamed_itself(project, device):
    commit(project)
    suite = project / "test_gemm.py"
    suite.write_text(suite.read_text().replace("STAGES = 4", "STAGES = 1"))
    report = profile(project, device, "triage", "--base", "HEAD")
    (finding,) = report["findings"]
    assert (finding["kind"], finding["culprit"]) == (KINDS[device], None)
    assert (finding["change"]["owner"], finding["change"]["reason"]) == ("pr", None)
    assert finding["change"]["settings"] == [{"name": "num_stages", "base": "4", "head": "1"}]
    untimed = {"cpu": {"no-gpu": 2}, "cuda": {"identical": 1}}[device]
    assert report["cells"][0]["profile"]["untimed"] == untimed


def test_a_loss_of_resources_gets_its_pass_with_no_gpu_and_no_flag(project, tmp_path):
    shutil.copy(SUITES / "idle.py", project / "test_gemm.py")
    edited = triton_without(tmp_path / "edited", "add_pipeline")
    report = passblame(project, "triage", "--head-with", edited, "--device", "cpu")
    (finding,) = report["findings"]
    assert (finding["fault"], finding["culprit"]["pass"]) == ("async-copies", "tritongpu-pipeline")


@pytest.mark.gpu
def test_the_other_way_round_is_faster_and_no_finding(project, tmp_path):
    edited = triton_without(tmp_path / "edited", "add_pipeline")
    report = profile(project, "cuda", "triage", "--base-with", edited)
    assert (report["verdict"], report["cells"][0]["profile"]["paces"]) == ("clean", {"faster": 1})


@pytest.mark.gpu
def test_one_side_is_timed_alone(project):
    gemm, count = profile(project, "cuda", "run")["cells"][0]["profile"]["launches"]
    assert (gemm["kernel"], count["kernel"]) == ("gemm", "count")
    assert gemm["alone_us"] > count["alone_us"] > 0


@pytest.mark.full("needs other releases of Triton")
@pytest.mark.parametrize(
    "name",
    [path.name for path in TESTS.glob("cases/*/") if truth(path.name)["kind"] == "resources"],
)
def test_real_regressions(name, tmp_path):
    known = truth(name)
    bad = known["bad"][0]
    good = max(release for release in known["good"] if release < bad)
    sides = ["--base-with", f"triton=={good}", "--head-with", f"triton=={bad}"]
    report = passblame(copy_cases(tmp_path, [name]), "triage", *sides, "--device", "cpu")
    found = [(each["kind"], each["status"], each["culprit"]["pass"]) for each in report["findings"]]
    assert found == [("resources", "new", known["pass"])]
