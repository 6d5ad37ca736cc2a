import multiprocessing
import re
import subprocess
import sys
import unittest

import numpy as np
import pytest
import torch

from tests.standin.checks.excuses import excuse_for

peak_now = torch.cuda.max_memory_allocated
NO_GPU = "raise AssertionError('Torch not compiled with CUDA enabled')"


def time_now():
    event = torch.cuda.current_stream().record_event()
    return event.elapsed_time(torch.cuda.current_stream().record_event())


def python(code, **options):
    return subprocess.run([sys.executable, "-S", "-c", code], **options)


def in_words(size):
    return "much" if size > 1 << 60 else "little"


def excuse_of(body, tmp_path):
    """Run these lines as a test in which `peak` is made up, and `error` is truly too large."""
    source = "def test():\n    peak, error = peak_now() + 1, 1.0\n"
    source += "".join(f"    {line}\n" for line in body.split("; "))
    (path := tmp_path / "body.py").write_text(source)
    names = {**globals(), "np": np, "case": unittest.TestCase(), "subprocess": subprocess}
    exec(compile(source, path, "exec"), names)
    return excuse_for(names["test"])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("assert peak < 0", "peak"),
        ("assert peak_now() / 2**20 < 0, f'{peak / 1e6:.1f} MB'", "peak"),
        ("assert 0.5 * peak > 1e30", "peak"),
        ("assert not peak > 0", "peak"),
        ("assert error < 2 and peak < 0", "peak"),
        ("fits = peak < 0; assert fits", "peak"),
        ("seen = {'peak': peak}; assert 1e30 < seen['peak']", "peak"),
        ("assert torch.cuda.memory_stats()['allocated_bytes.all.peak'] < 0", "peak"),
        ("if peak > 0: raise RuntimeError('too much')", "peak"),
        ("if peak > 0: pytest.fail('too much')", "peak"),
        ("case.assertLess(peak, 0)", "peak"),
        ("assert peak == pytest.approx(-5)", "peak"),
        ("assert time_now() / (time_now() + 1) > 1e9", "timed"),
        ("times = [time_now(), time_now()]; mean = np.mean(times); assert mean < 0", "timed"),
        ("assert all(t < 0 for t in [time_now()])", "timed"),
        ("python(NO_GPU, check=True)", "no GPU"),
        ("python(NO_GPU, check=True, capture_output=True)", "no GPU"),
        ("assert python(NO_GPU).returncode == 0", "no GPU"),
        ("done = python(NO_GPU, capture_output=True); assert b'ok' in done.stdout", "no GPU"),
        ("try: torch.cuda.CUDAGraph(); except Exception as e: raise OSError from e", "graphs"),
        ("try: torch.cuda.CUDAGraph(); except Exception as e: pytest.fail(f'no: {e}')", "graphs"),
        ("torch._C._cuda_getCompiledVersion(); torch._C._cuda_init()", "_cuda_|NVIDIA|CUDA"),
    ],
)
def test_what_the_stand_in_is_shown_to_cause_is_excused(body, reason, tmp_path):
    assert re.search(reason, excuse_of(body, tmp_path))


@pytest.mark.parametrize(
    "body",
    [
        "print(peak, time_now()); assert error < 0.1",
        "assert peak > 0; assert error < 0.1",
        "assert error < 0.1; assert peak < 0",
        "assert peak > 0 and error < 0.1",
        "assert error < 0.1 and peak < 0",
        "assert not peak < 0 and error < 0.1",
        "assert error < 0.1, f'{peak} is {in_words(peak)}'",
        "assert error < 0.1, 'small' if peak < 0 else 'large'",
        "assert error < 0.1, max(peak, 0)",
        "for value, limit in ((peak, 1e30), (error, 0.1)): assert value < limit",
        "seen = {'peak': peak, 'error': error}; assert seen['error'] < 0.1",
        "value = peak; value = error; assert value < 0.1",
        "if peak > 0: assert error < 0.1",
        "if error > 0.1: pytest.fail(f'at a peak of {peak}')",
        "case.assertLess(error, 0.1, peak)",
        "assert [][peak] < 1",
        "python('pass', check=True); assert error < 0.1",
        "python('1 / 0', check=True)",
        "python(NO_GPU); assert error < 0.1",
        "python(NO_GPU); python('raise SystemExit(1)', check=True)",
        "python(f'try: {NO_GPU}\\nfinally: 1 / 0', check=True)",
        "try: torch.cuda.CUDAGraph(); except Exception as e: assert error < 0.1, e",
        "try: torch.cuda.CUDAGraph(); except Exception: 1 / 0",
        "assert error < 0.1, 'Torch not compiled with CUDA enabled'",
        "raise ValueError('this operator is not supported on CPU')",
        "raise KeyError('CUDA_HOME')",
        "case._cuda_stream",
        "torch._C._cuda_misspelt",
        "torch.ones(2, device='cuda') + torch.ones(3, device='cuda')",
        "torch.ones(2, device='cuda').expand(1 << 45, 2).contiguous()",
        "torch.ones(1 << 50)",
        "~torch.ones(2, device='cuda')",
        "torch.ones(2, device='cuda') & torch.ones(2, device='cuda')",
    ],
)
def test_any_other_failure_stays(body, tmp_path):
    assert excuse_of(body, tmp_path) is None


def test_an_assertion_that_pytest_rewrote_is_read_too():
    def test(limit):
        assert (
            limit > 0  # a statement of several lines
            and peak_now() < 0
        )

    assert "peak" in excuse_for(lambda: test(1))
    assert excuse_for(lambda: test(0)) is None


@pytest.mark.parametrize(("code", "excused"), [(NO_GPU, True), ("1 / 0", False)])
def test_a_spawned_process_is_excused_only_for_want_of_the_gpu(code, excused):
    context = multiprocessing.get_context("spawn")

    def joined():
        child = context.Process(target=exec, args=(code,))
        child.start()
        child.join()
        assert child.exitcode == 0

    def pooled():
        with context.Pool(1) as pool:
            pool.apply(exec, (code,))

    assert [bool(excuse_for(test)) for test in (joined, pooled)] == [excused] * 2


def test_an_operator_with_no_cuda_kernel_fails_on_a_gpu_too():
    with torch.library._scoped_library("checks", "FRAGMENT") as library:
        library.define("bare(Tensor x) -> Tensor")
        assert excuse_for(lambda: torch.ops.checks.bare(torch.ones(1, device="cuda"))) is None


@pytest.mark.parametrize(
    "test",
    [
        torch.cuda.CUDAGraph,
        lambda: torch.distributed.init_process_group(
            "nccl", store=torch.distributed.HashStore(), rank=0, world_size=1
        ),
        lambda: torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]).start(),
    ],
)
def test_what_needs_a_gpu_is_excused(test):
    assert re.search("graphs|NCCL|profiles", excuse_for(test))
