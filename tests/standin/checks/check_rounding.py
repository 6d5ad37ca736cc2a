import pytest
import torch

from passblame_runner import standin
from tests.standin.checks.excuses import excuse_for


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


def assert_few_miss(a, b):
    misses = torch.logical_or(torch.abs(a - b) > 1e-9, a.isnan() != b.isnan()).sum().item()
    if misses != 0:
        pytest.fail(f"{misses} values are far apart")


def on_the_host(a, b):
    by_torch(a.cpu(), b.cpu())


@pytest.fixture(params=[torch.bfloat16, torch.float16, torch.float32])
def wanted(request):
    standin.seed(0)
    return torch.randn(1000, device="cuda").sinh().to(request.param)


def last_place_off(values, where):
    moved = values.clone()
    moved.view(torch.int32 if values.itemsize == 4 else torch.int16)[where] += 1
    return moved


@pytest.mark.parametrize(
    "compare", [by_torch, by_allclose, by_subtraction, assert_near, assert_few_miss, on_the_host]
)
def test_only_a_miss_of_the_size_of_rounding_is_excused(compare, wanted):
    assert "rounding" in excuse_for(lambda: compare(last_place_off(wanted, slice(9)), wanted))
    wanted[1] = -60_000  # one large value must not widen the allowance
    for wrong in (0.0, float("nan"), float("inf")):
        got = wanted.clone()
        got[wanted[2:].abs().argmax() + 2] = wrong
        if compare is not assert_near or wrong == wrong:
            assert excuse_for(lambda got=got: compare(got, wanted)) is None


def test_a_wrong_rounding_mode_is_not_excused():
    wanted = torch.randn(1000, device="cuda").sinh().bfloat16()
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


def and_something_else(a, b):
    assert (a - b).abs().max() < 1 and a.numel() == 1


def must_differ(a, b):
    assert (a - b).abs().max() > 1e3


def must_be_equal(a, b):
    assert (a - b).abs().max() == 0


def assert_close_and_flat(a, b):
    difference = (a - b).abs()
    assert a.dim() == 2, difference


def second_of_two(a, b):
    by_torch([a + 1, a], [b, b])


@pytest.mark.parametrize(
    "check", [and_something_else, must_differ, must_be_equal, assert_close_and_flat, second_of_two]
)
def test_a_check_that_fails_on_something_else_is_not_excused(check, wanted):
    assert excuse_for(lambda: check(last_place_off(wanted, slice(9)), wanted)) is None


@pytest.mark.parametrize(
    "exact",
    [
        lambda x: -x,
        lambda x: 2 * x + x,
        lambda x: torch.cat([x, x]).relu(),
        lambda x: torch.empty_like(x.exp()).copy_(x),
        lambda x: x.cpu().exp().cuda(),  # the CPU would do this beside a GPU too
    ],
)
def test_where_nothing_rounds_otherwise_no_miss_is_excused(exact):
    wanted = exact(torch.rand(1000, device="cuda") + 1)
    assert excuse_for(lambda: by_torch(last_place_off(wanted, slice(9)), wanted)) is None


@pytest.mark.parametrize("count", [1, 16])
@pytest.mark.parametrize("factor", [0, 1.5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("compute", [lambda x: x[:, 0] / 3, lambda x: x.mean(1)])
def test_small_values_do_not_hide_beside_large_ones(compute, dtype, factor, count):
    x = torch.full((1024, 4), 1000.0, device="cuda", dtype=dtype)
    x[:count] = 1e-5
    wanted = compute(x)
    got = last_place_off(wanted, slice(-9, None))
    assert "rounding" in excuse_for(lambda: by_torch(got, wanted))
    got[:count] *= factor
    assert excuse_for(lambda: by_torch(got, wanted)) is None


@pytest.mark.parametrize("seed", range(5))
def test_sums_that_cancel_are_excused_until_they_are_flushed(seed):
    standin.seed(seed)
    x = torch.randn(2000, 256, device="cuda")
    wanted, got = x.sum(1), sum(x.unbind(1))
    assert ((got - wanted) / wanted).abs().max() > 32 * torch.finfo(torch.float32).eps
    assert "rounding" in excuse_for(lambda: by_torch(got, wanted))
    got[wanted.abs().argmin()] = 0
    assert excuse_for(lambda: by_torch(got, wanted)) is None


def test_equal_infinities_widen_no_allowance(wanted):
    wanted[:600] = float("inf")
    got = last_place_off(wanted, -1)
    assert "rounding" in excuse_for(lambda: by_torch(got, wanted))
    got[-2] *= 2
    assert excuse_for(lambda: by_torch(got, wanted)) is None


def test_the_manual_has_the_limits(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/internals/stand-in.md").read_text()
    assert f"at most {standin.rounding._SPREAD} times" in manual
    for dtype, name in (
        (torch.half, "fp16, bf16"),
        (torch.bfloat16, "bf16"),
        (torch.float, "fp32"),
    ):
        assert "{} | {} | {} |".format(name, *standin.rounding.LIMITS[dtype]) in manual


@pytest.mark.parametrize("draw", [torch.rand, torch.randn])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_kernels_tf32_is_not_excused(dtype, draw):
    standin.seed(0)
    a, b = draw(2, 64, 64, device="cuda")
    cut_a, cut_b = ((m.view(torch.int32) & -(2**13)).view(m.dtype) for m in (a, b))
    assert excuse_for(lambda: by_torch((cut_a @ cut_b).to(dtype), (a @ b).to(dtype))) is None


@pytest.mark.parametrize("terms", [4, 1024])
@pytest.mark.parametrize("draw", [torch.rand, torch.randn])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_kernels_narrow_sum_is_not_excused(dtype, draw, terms):
    standin.seed(0)
    got = x = draw(terms, 256, device="cuda").to(dtype)
    while len(got) > 1:
        got = got[::2] + got[1::2]
    assert excuse_for(lambda: by_torch(got[0], x.sum(0))) is None


def test_results_that_were_widened_count_as_their_own_type():
    standin.seed(0)
    wanted = torch.randn(1000, device="cuda").sinh().bfloat16()
    got = last_place_off(wanted, slice(9))
    assert "rounding" in excuse_for(lambda: by_torch(got.float(), wanted.to(torch.float32)))
    assert excuse_for(lambda: by_torch(got.float() * 1, wanted.float() * 1)) is None
    assert excuse_for(lambda: by_torch(got.float().add_(1e-4), wanted.float())) is None


@pytest.mark.parametrize(("count", "excused"), [(1 << 16, False), (1 << 23, True)])
def test_only_one_of_millions_of_sums_is_zero_by_chance(count, excused):
    standin.seed(0)
    wanted = torch.randn(count, 1, device="cuda").sum(1)
    wanted[0] = 2e-7
    got = last_place_off(wanted, slice(9))
    got[0] = 0
    assert bool(excuse_for(lambda: by_torch(got, wanted))) == excused
