"""Checks that run beside the tests, from partial copies: on a fake GPU, and on a real one."""

import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import triton

from passblame_runner.checking import capacity
from passblame_runner.device import Gpu, digests
from passblame_runner.recording.backlog import Backlog
from passblame_runner.recording.journal import Journal, drain
from passblame_runner.records import Kind, Outcome, Test, Verdict
from passblame_runner.semantics import Storage
from passblame_runner.semantics.spans import PAGE
from tests.device.fake_driver import page_digests
from tests.harness import TESTS, copy_suite, launches_of, outcome_of, problems_of, run_suite, truth

SUITE = TESTS / "capture" / "suites" / "large.py"
GIB = 1 << 30


def on_the_fake(folder, *arguments, checkers="lag", suite=SUITE, **more):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHECKERS", checkers)
        patch.setenv("PYTHONPATH", str(TESTS.parent), prepend=":")
        copy_suite(suite, folder)
        return run_suite(folder, "-p", "tests.device.fake_gpu", *arguments, **more)


def wrong(section, test):
    (problem,) = problems_of(section, test)
    assert problem.kind is Kind.WRONG_VALUES
    return problem


PLACES = {
    "in_the_last": (6000, 2999),
    "in_the_first": (0, 0),
    "in_a_rare_branch": (2777, 5),
    "between_rows": (2777 * 3008 + 3001,),
    "outside_the_sample": (2777, 5),
}


@pytest.fixture(
    params=[
        pytest.param("fake", marks=pytest.mark.full),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def run(request, tmp_path):
    def run(*tests):
        chosen = ["-k", " or ".join(tests)]
        if request.param == "fake":
            section = on_the_fake(tmp_path, *chosen)
        else:
            section = run_suite(copy_suite(SUITE, tmp_path), *chosen, device="cuda")
        assert section.complete
        return section

    return run


@pytest.mark.parametrize("test", PLACES)
def test_a_wrong_value_is_found_in_its_own_test(run, test):
    section = run(test, "test_right", "after_all_that")
    values = wrong(section, test).values
    assert (values.buffer, values.count, values.first[0].index) == ("out", 1, PLACES[test])
    right = [*launches_of(section, "test_right"), *launches_of(section, "after_all_that")]
    assert [(x.verdict, x.sampled, x.surveyed, x.repeat) for x in right] == [
        (Verdict.AGREES, True, True, repeat) for repeat in (False, True, False)
    ]


def test_a_wild_write_is_found_in_a_page_that_was_not_copied(run):
    problem = wrong(run("to_an_input"), "to_an_input")
    assert "`x` in bytes 33,292,288 to 33,357,823" in problem.message


def test_faults_of_one_instance_are_found(run):
    section = run("one_instance", "after_all_that")
    assert [each.fault for each in problems_of(section, "races")] == ["race"]
    (killer,) = problems_of(section, "kills_the_gpu")
    assert (killer.fault, killer.fails_test) == ("out-of-bounds-write", True)
    assert outcome_of(section, "test_after_all_that").outcome is Outcome.PASSED


@pytest.mark.full
def test_a_test_whose_check_was_lost_with_its_worker_runs_again(tmp_path):
    section = on_the_fake(tmp_path, "-k", "in_the_last or no_launch or dies")
    assert section.complete and len(section.launches) == 1
    assert outcome_of(section, "test_no_launch").outcome is Outcome.PASSED
    assert wrong(section, "in_the_last").values.first[0].index == (6000, 2999)


@pytest.mark.full
def test_a_check_that_is_lost_after_the_last_test_breaks_the_run(tmp_path):
    dies = "import os, pytest\n@pytest.hookimpl(tryfirst=True)\n"
    (tmp_path / "conftest.py").write_text(dies + "def pytest_sessionfinish(): os._exit(0)")
    section = on_the_fake(tmp_path, "-k", "test_right")
    assert "died before the launches of test_large.py::test_right were" in section.end.error


@pytest.mark.full
@pytest.mark.parametrize("checkers", ["die", "overrun"])
def test_the_worker_does_what_a_checker_could_not(tmp_path, checkers):
    section = on_the_fake(tmp_path, "-k", "test_right or races", checkers=checkers)
    assert [x.verdict for x in section.launches] == [Verdict.AGREES] * 2 + [Verdict.FAULTY]


@pytest.mark.full
def test_small_launches_and_tables_of_pointers(tmp_path):
    tests = "pointer_table or after_the_faults or one_of_two"
    section = on_the_fake(tmp_path, "-k", tests, suite=SUITE.with_name("on_gpu.py"))
    assert [(x.verdict, x.sampled) for x in section.launches] == [
        (verdict, False) for verdict in (Verdict.FAULTY, Verdict.AGREES, Verdict.AGREES)
    ]


@pytest.mark.full
def test_a_miscompile_gets_its_pass_and_reproducer_from_a_survey(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "from passblame_runner.checking import plan\nfrom passblame_runner.device import digests\n"
        "plan.SMALL_LAUNCH = plan.LIGHT_BUDGET = digests.SMALL = 0"
    )
    case, answer = TESTS / "cases" / "chunk-offsets" / "case.py", truth("chunk-offsets")
    section = on_the_fake(tmp_path, suite=case, triton=answer["bad"][-1], options=["--reduce"])
    problem = problems_of(section, "")[0]
    assert problem.culprit.name == answer["pass"] and problem.reproducer


def test_records_wait_for_their_checks_in_order(tmp_path):
    journal, ended = Journal(tmp_path), set()
    backlog = Backlog(journal)

    def end(test, *checks):
        journal.begin(test)
        pending = [SimpleNamespace(ready=lambda at=at: at in ended, result=list) for at in checks]
        backlog.end([Test(test, Outcome.PASSED)], pending)

    end("a", 1)
    end("b")
    end("c", 2)
    ended.add(1)
    end("d")
    journal.begin("dies")
    assert [(x.id, x.ended, x.unchecked) for x in drain(tmp_path, {})] == [
        ("a", True, False),
        ("b", True, False),
        ("c", False, True),
        ("d", False, True),
        ("dies", False, False),
    ]


def test_the_kernel_for_digests_assembles(tmp_path):
    (tmp_path / "digests.ptx").write_text(digests.PTX)
    command = [triton.knobs.nvidia.ptxas.path, "-arch=sm_80", "digests.ptx"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert b"page_digests" in (tmp_path / "elf.o").read_bytes()


@pytest.mark.gpu
def test_a_gpu_digests_pages_as_the_fake_does(monkeypatch):
    import torch

    monkeypatch.setattr(digests, "PAGES_AT_ONCE", 3)
    words = torch.randint(1 << 62, (PAGE + 5,), device="cuda")
    found = digests.Digests(Gpu()).of(Storage(words.data_ptr(), np.empty(words.nbytes, np.uint8)))
    assert np.array_equal(found, page_digests(words[:PAGE].cpu().numpy().view(np.uint64)))


@pytest.mark.parametrize(
    ("groups", "files", "workers", "checkers", "gib"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 1, 15, 4.4),
        ("0::/", {}, 4, 3, 1.1),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 1, 2, 5.2),
        ("0::/", {"memory.max": 5 * GIB, "memory.stat": f"anon {GIB}\nfile {4 * GIB}"}, 1, 2, 0.2),
        ("0::/", {"cpu.max": "50000 100000", "memory.max": GIB // 2}, 1, 1, 0),
        (
            "4:cpu,cpuacct:/docker/x\n3:memory:/docker/x",
            {
                "cpu/cpu.cfs_quota_us": 400_000,
                "cpu/cpu.cfs_period_us": 100_000,
                "memory/memory.limit_in_bytes": 16 * GIB,
            },
            1,
            3,
            1.1,
        ),
    ],
)
def test_checkers_keep_to_the_containers_share(monkeypatch, groups, files, workers, checkers, gib):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))
    monkeypatch.setenv("PYTEST_XDIST_WORKER_COUNT", str(workers))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    files |= {"proc/self/cgroup": groups, "proc/meminfo": f"MemAvailable:  {64 << 20} kB"}
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(f"{text}\n")
        found = capacity.measure(Path(root))
    assert (found.checkers, round(found.copied_bytes / GIB, 1)) == (checkers, gib)
