"""`torch.compile` through the whole runner."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from passblame.environments.overlay import overlay
from passblame_runner.records import Depth, Outcome, Verdict
from tests.harness import copy_suite, environment, launches_of, outcome_of, problems_of, run_suite

HERE = Path(__file__).parent
# PyPI's are CUDA builds. The one that is installed here is the CPU's.
OTHERS = [
    pytest.param(each, marks=pytest.mark.full("another torch")) for each in ("2.11.0", "2.16.0")
]
SLOW = pytest.mark.full("compiles many programs")
HELION = "1.5.2"


@pytest.fixture(params=[None, *OTHERS])
def release(request, monkeypatch):
    if request.param:
        folders = overlay([f"torch=={request.param}"], sys.executable)
        monkeypatch.setenv("PYTHONPATH", ":".join(map(str, folders)), prepend=":")
    return request.param


def line_of(words):
    lines = (HERE / "faults.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if words in line)


def all_right(section):
    assert section.complete, section.end
    wrong = (Outcome.FAILED, Outcome.NOT_JUDGED, Outcome.SKIPPED)
    assert {test.id: test.message for test in section.tests if test.outcome in wrong} == {}
    told = {(each.verdict, each.depth, each.configs_left_out) for each in section.launches}
    assert told == {(Verdict.AGREES, Depth.PTX, ())}


@pytest.mark.full("imports all of Inductor")
def test_the_release_has_each_private_name(release):
    code = "from passblame_runner.compilers.torch_names import Name\nfor n in Name: n.find()"
    subprocess.run([sys.executable, "-c", code], check=True, env=environment())


@pytest.mark.parametrize("some", ["branch or break or opcheck", pytest.param("", marks=SLOW)])
def test_suites_see_what_they_see_on_a_gpu(tmp_path, release, some):
    section = run_suite(copy_suite(HERE / "habits.py", tmp_path), "-k", some)
    all_right(section)
    torch = section.environment.compilers[1]
    assert torch.title == "torch.compile" and torch.version.startswith(release or "2.")


@pytest.mark.gpu
def test_a_real_gpu_meets_the_same_expectations():
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", HERE / "habits.py"]
    subprocess.run(command, check=True)


@SLOW
def test_right_programs_are_judged_and_have_no_finding(tmp_path, release):
    section = run_suite(copy_suite(HERE / "programs.py", tmp_path))
    all_right(section)
    generated = [each for each in section.launches if each.generator]
    assert {each.test for each in generated} == {test.id for test in section.tests}
    assert all(each.resources.registers for each in generated)
    assert any(len(each.configs) > 2 for each in generated)
    own = {each.kernel for each in section.launches if not each.generator}
    assert own == {"test_programs.double"}


@pytest.mark.parametrize(
    ("release", "device"),
    [
        (None, "cpu"),
        pytest.param(None, "cuda", marks=pytest.mark.gpu),
        *(pytest.param(*each.values, "cpu", marks=each.marks) for each in OTHERS),
    ],
    indirect=["release"],
)
def test_each_fault_is_its_own_maker_s(tmp_path, release, device):
    section = run_suite(copy_suite(HERE / "faults.py", tmp_path), device=device)
    (launch,) = launches_of(section, "test_a_generated_kernel_reads_too_far")
    assert launch.kernel == "torch.compile.shifted.triton_poi_fused_tan"
    problem = launch.problems[0]
    assert (problem.fault, problem.site.statement) == ("out-of-bounds-read", "return x.tan()")
    assert problem.location.line == line_of("the user's line")
    assert (problem.generated.by, problem.generated.operators) == ("torch.compile", ("aten.tan",))
    (marked,) = (line for line in problem.generated.code.splitlines() if line.startswith(">"))
    assert "tl.load(in_ptr0 + (1 + x0)" in marked

    (own,) = problems_of(section, "test_a_user_s_kernel_reads_too_far")
    assert own.generated is None and own.site.function == "unmasked"
    assert (own.location.path, own.location.line) == (
        "test_faults.py",
        line_of("kernel's own line"),
    )

    assert {each.fault for each in problems_of(section, "test_a_user_s_scatter")} == {"race"}
    if device == "cpu":  # a failed assertion costs a GPU its context
        assert {x.fault for x in problems_of(section, "test_a_bad_index")} == {"failed-assertion"}
    *_, mirrored = launches_of(section, "test_foreach")  # a release that mends it has two
    assert mirrored.location.line == line_of("pytorch#198033") and (release or mirrored.problems)

    def blamed(test):
        culprit = outcome_of(section, test).culprit
        return culprit and (culprit.stage, culprit.name)

    assert blamed("test_dynamo") == ("Dynamo", None)
    assert blamed("test_aot_autograd") == ("AOTAutograd", None)
    assert blamed("test_inductor") == ("Inductor", "lowerings: tan")
    assert blamed("test_wrong_either_way") is None
    gaps = [test.outcome for test in section.tests if "a_gap" in test.id]
    assert device == "cuda" or gaps == [Outcome.NOT_JUDGED] * 3


BREAKS = {
    "a name is gone": "import torch._inductor.runtime.triton_heuristics as m\n"
    "del m.CachingAutotuner.bench\n"
    "from passblame_runner.compilers.torch_names import Name; Name.TUNER_BENCH.use(print)",
    "a module is gone": "from passblame_runner.compilers import torch_names\n"
    "torch_names._missing_module = lambda: 'torch.elsewhere:name'",
    "fakes are the CPU's": "from passblame_runner.standin import fakes\n"
    "fakes.is_device = lambda tensor: False",
    "a name means another thing": "import torch._dynamo\n"
    "torch._C._dynamo.guards._empty_strided_cuda = lambda: None",
}


@pytest.mark.full("starts Dynamo for each")
@pytest.mark.parametrize("how", BREAKS)
def test_a_torch_that_cannot_be_followed_is_never_a_pass_nor_a_failure(tmp_path, how):
    test = "def test_it():\n    assert torch.compile(lambda x: x + 1)(torch.ones(1).cuda()) == 2"
    (tmp_path / "test_it.py").write_text(f"import torch\n{BREAKS[how]}\n{test}")
    (found,) = run_suite(tmp_path).tests
    assert found.outcome is Outcome.NOT_JUDGED
    assert "`torch.compile` cannot be followed" in found.message


LIBRARY = """
import torch

def age(frames):
    {before}
    {update}
    return frames
"""
TEST = """
import torch
from library import age

def test_age():
    assert torch.compile(age)(torch.rand(8, 1024, device="cuda")).shape == (8, 1024)
"""
RACES, SAFE = "frames[1:] = frames[:-1].clone()", "frames = frames.roll(1, 0)"


@pytest.mark.full("runs both sides")
@pytest.mark.parametrize(
    ("base", "head", "statuses"),
    [
        (("pass", SAFE), ("pass", RACES), ["new"]),
        (("pass", RACES), ("age.first = frames[0].softmax(0)", RACES), ["existing"]),
        (("pass", RACES), ("older = frames[:-1].clone()", "frames[1:] = older"), ["existing"]),
        (("pass", SAFE), ("frames = frames.sin()", SAFE), []),
    ],
)
def test_a_pull_request_answers_only_for_what_it_brings(tmp_path, base, head, statuses):
    """The race is pytorch#197829."""

    def git(*words):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *words], cwd=tmp_path)

    (tmp_path / "test_age.py").write_text(TEST)
    git("init", "-q")
    for before, update in (base, head):
        (tmp_path / "library.py").write_text(LIBRARY.format(before=before, update=update))
        git("add", "-A")
        git("commit", "-qm", "Edit")
    command = [sys.executable, "-m", "passblame", "triage", "--base=HEAD~", "--device=cpu"]
    done = subprocess.run([*command, "--format=json"], cwd=tmp_path, capture_output=True)
    report = json.loads(done.stdout)
    assert [each["status"] for each in report["findings"]] == statuses
    assert report["verdict"] == ("regressed" if "new" in statuses else "clean")
    for each in report["findings"]:
        assert (each["fault"], each["location"]["path"]) == ("race", "library.py")


@pytest.mark.full("needs Helion")
def test_helion_s_kernels_are_judged_at_the_user_s_lines(tmp_path, monkeypatch):
    folders = overlay([f"helion=={HELION}"], sys.executable)
    monkeypatch.setenv("PYTHONPATH", ":".join(map(str, folders)), prepend=":")
    section = run_suite(copy_suite(HERE / "tiles.py", tmp_path))
    assert {test.outcome for test in section.tests} == {Outcome.PASSED}
    (right,) = launches_of(section, "test_right")
    assert (right.kernel, right.verdict) == ("test_tiles.scaled", Verdict.AGREES)
    (source,) = section.sources
    assert right.body in {each.body for each in source.kernels}
    (problem,) = problems_of(section, "test_racing")
    assert (problem.fault, problem.generated.by) == ("race", "Helion")
    assert problem.site.statement == "x[tile.index + 1] = x[tile] * 2"
