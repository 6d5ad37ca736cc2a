import re
import subprocess
import sys

import pytest
import torch

from passblame_runner import standin


def excuse_for(test):
    standin.begin_test()
    with pytest.raises(Exception) as caught:
        test()
    return standin.excuse(caught.value)


def by_torch(a, b):
    torch.testing.assert_close(a, b, rtol=1e-9, atol=1e-9)


def by_allclose(a, b):
    assert (
        torch.allclose(a, b, rtol=1e-9, atol=1e-9)  # a statement of several lines
        is True
    )


def by_subtraction(a, b):
    assert (a - b).abs().max() < 1e-9


def assert_near(a, b):
    difference = (a - b).abs()
    if (difference > 1e-9).any():
        raise AssertionError("far apart")


@pytest.fixture(params=[torch.bfloat16, torch.float16, torch.float32])
def wanted(request):
    standin.seed(0)
    return torch.randn(1000, device="cuda").to(request.param)


def last_place_off(values, where):
    moved = values.clone()
    moved.view(torch.int32 if values.itemsize == 4 else torch.int16)[where] += 1
    return moved


@pytest.mark.parametrize("compare", [by_torch, by_allclose, by_subtraction, assert_near])
def test_only_a_miss_of_the_size_of_rounding_is_excused(compare, wanted):
    assert "rounding" in excuse_for(lambda: compare(last_place_off(wanted, slice(9)), wanted))
    wanted[1] = -60_000  # one large value must not widen the allowance
    for wrong in (0.0, float("nan"), float("inf")):
        got = wanted.clone()
        got[wanted[2:].abs().argmax() + 2] = wrong
        if compare is not assert_near or wrong == wrong:
            assert excuse_for(lambda got=got: compare(got, wanted)) is None


def test_a_wrong_rounding_mode_is_not_excused():
    wanted = torch.randn(1000, device="cuda").bfloat16()
    got = last_place_off(wanted, slice(None, None, 2))
    assert excuse_for(lambda: by_torch(got, wanted)) is None


def test_an_exact_comparison_is_not_excused(wanted):
    got = last_place_off(wanted, 0)
    assert excuse_for(lambda: torch.testing.assert_close(got, wanted, rtol=0, atol=0)) is None


def test_an_earlier_comparison_excuses_nothing(wanted):
    def test():
        got = last_place_off(wanted, 0)
        assert not torch.allclose(got, wanted, 1e-9, 1e-9)
        assert (got - wanted).abs().max() < 1
        assert got.shape == (1,)

    assert excuse_for(test) is None


def test_a_made_up_time_excuses_an_assertion_in_that_test_alone():
    def fails():
        raise AssertionError

    def timed():
        event = torch.cuda.current_stream().record_event()
        assert event.elapsed_time(event) > 1

    assert "timed" in excuse_for(timed)
    assert excuse_for(fails) is None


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


def test_an_ordinary_error_is_not():
    assert excuse_for(lambda: torch.ones(2, device="cuda") + torch.ones(3, device="cuda")) is None


def test_another_python_has_no_gpu():
    assert "no GPU" in excuse_for(lambda: subprocess.check_call([sys.executable, "-c", "1/0"]))
    assert excuse_for(lambda: subprocess.check_call(["false"])) is None


def test_the_manual_has_the_limits(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "suites.md").read_text()
    for dtype, name in (
        (torch.half, "fp16, bf16"),
        (torch.bfloat16, "bf16"),
        (torch.float, "fp32"),
    ):
        assert "{} | {} | {} |".format(name, *standin.comparisons.ROUNDING[dtype]) in manual
