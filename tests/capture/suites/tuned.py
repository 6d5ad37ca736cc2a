"""Autotuned kernels, right and wrong. Each test has a tuner of its own, and runs on a GPU too."""

import atexit
import json
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from triton import Config
from triton.runtime.autotuner import Autotuner

N = 64
HERE = Path(__file__).parent


def randn(*shape):
    return torch.randn(*shape, device="cuda")


def blocks(*sizes, **options):
    return [Config({"BLOCK": size}, **options) for size in sizes]


def tuned(kernel, configs, key=("n",), kind=Autotuner, **options):
    options = {"reset_to_zero": None, "restore_value": None, **options}
    return kind(kernel, kernel.arg_names, configs, list(key), **options)


def grid(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


@triton.jit
def double(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)


@triton.jit
def unmasked(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, 2 * tl.load(x + i, mask=i < n, other=0.0))


def check_doubles(kernel, n=N):
    x, y = randn(n), torch.empty(4 * n, device="cuda")[:n]
    kernel[grid](x, y, n)
    assert torch.equal(y, 2 * x)


def test_plain_output():
    kernel = tuned(double, blocks(16, 32, 64, 128, 256) + blocks(64, num_warps=2))
    check_doubles(kernel)
    check_doubles(kernel)
    assert list(kernel.cache.values()) == [kernel.best_config]
    assert len(kernel.configs_timings) == 6


def test_one_config_overruns():
    check_doubles(tuned(unmasked, blocks(16, 128, 32, 8, 64)))


def test_overruns_only_in_a_later_call():
    kernel = tuned(unmasked, blocks(16, 128), key=[])
    check_doubles(kernel, 128)
    check_doubles(kernel, 64)


def small(configs, arguments, **_):
    return [each for each in configs if each.kwargs["BLOCK"] <= arguments["n"]]


def test_pruned_by_what_is_not_in_the_key():
    pruning = {"early_config_prune": small}
    kernel = tuned(unmasked, blocks(16, 32, 128), key=[], prune_configs_by=pruning)
    check_doubles(kernel, 128)
    check_doubles(kernel, 64)


def test_pruned_config_would_overrun():
    pruning = {"early_config_prune": small}
    check_doubles(tuned(unmasked, blocks(16, 128, 32), prune_configs_by=pruning))


@triton.heuristics({"EVEN": lambda arguments: arguments["n"] % arguments["BLOCK"] == 0})
@triton.jit
def masked_if_need_be(x, y, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    tl.static_assert(BLOCK != 8)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if EVEN:
        tl.store(y + i, 2 * tl.load(x + i))
    else:
        tl.store(y + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)


def test_heuristics_and_a_config_that_refuses():
    check_doubles(tuned(masked_if_need_be, blocks(8, 16, 128, 32, 64)))


@triton.jit
def by_warps(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i + (tl.extra.cuda.num_warps() == 2), 2 * tl.load(x + i))


def test_source_depends_on_warps():
    configs = [Config({"BLOCK": 64}, num_warps=warps) for warps in (4, 1, 2, 8, 16)]
    x = randn(N)
    tuned(by_warps, configs)[grid](x, randn(2 * N)[:N], N)


@triton.jit
def square(a, out, n, BLOCK: tl.constexpr):
    i, k = tl.arange(0, 64), tl.arange(0, BLOCK)
    left = tl.load(a + i[:, None] * n + k[None, :])
    right = tl.load(a + k[:, None] + i[None, :] * n)
    tl.store(out + i[:, None] * 64 + i[None, :], tl.dot(left, right))


def test_faulty_config_cannot_launch():
    a, out = randn(64, 16).half(), randn(64, 64)
    configs = blocks(16, 1024, num_warps=8) + blocks(16, num_warps=4) + blocks(16, num_warps=2)
    tuned(square, [*configs, configs[0]])[(1,)](a, out, 16)
    torch.testing.assert_close(out, a.float() @ a.float().T, atol=1e-2, rtol=1e-2)


@triton.jit
def first_block_only(x, y, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i))


@pytest.mark.parametrize("sizes", [(64, 32), (32, 64)])
def test_one_config_is_wrong(sizes):
    x, y = randn(N), torch.zeros(N, device="cuda")
    tuned(first_block_only, blocks(*sizes))[(1,)](x, y, N)
    assert torch.equal(y, x)


def test_configs_differ_where_nobody_looks():
    x, y = randn(N), torch.zeros(N, device="cuda")
    tuned(first_block_only, blocks(64, 32))[(1,)](x, y, N)
    assert torch.equal(y[:32], x[:32])


WARMED = tuned(first_block_only, blocks(64, 32))


def test_only_the_shape_is_looked_at():
    y = torch.zeros(N, device="cuda")
    WARMED[(1,)](randn(N), y, N)
    assert y.shape == (N,)


def test_wrong_where_an_earlier_test_did_not_look():
    x, y = randn(N), torch.zeros(N, device="cuda")
    x[0] = -1e9  # beside which the missing values are small
    WARMED[(1,)](x, y, N)
    assert torch.equal(y, x)


@pytest.fixture(scope="module")
def made_once():
    x, y = randn(N), torch.zeros(N, device="cuda")
    tuned(first_block_only, blocks(64, 32))[(1,)](x, y, N)
    return x, y


def test_the_call_is_not_made_again(made_once):
    assert torch.equal(*made_once)


@triton.jit
def partial_sums(x, sums, n: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(n >= BLOCK)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(sums + tl.program_id(0), tl.sum(tl.load(x + i)))


def check_sums(kernel, n=N):
    x, sums = randn(n), torch.zeros(8, device="cuda")
    kernel[grid](x, sums, n)
    torch.testing.assert_close(sums.sum(), x.sum())


def test_one_config_leaves_values_for_the_next():
    check_sums(tuned(partial_sums, blocks(16, 32)))


def test_a_config_fits_only_one_of_two_calls():
    kernel = tuned(partial_sums, blocks(16, 32, 64), reset_to_zero=["sums"])
    check_sums(kernel)
    check_sums(kernel, 32)


@triton.jit
def stored_or_added(x, total, n, BLOCK: tl.constexpr):
    part = tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)))
    if BLOCK == 64:
        tl.store(total, part)
    else:
        tl.atomic_add(total, part)


def test_zeroed_only_while_it_is_timed():
    kernel = tuned(stored_or_added, blocks(64, 32), reset_to_zero=["total"])
    for _ in range(2):
        x, total = randn(N), torch.ones((), device="cuda")
        kernel[grid](x, total, N)
        torch.testing.assert_close(total, x.sum())


@triton.jit
def rounding(x, y, n, BLOCK: tl.constexpr):
    for start in range(0, n, BLOCK):
        value = 2 * tl.load(x + start + tl.arange(0, BLOCK))
        tl.store(y + start + tl.arange(0, BLOCK), value * 1.0002 if BLOCK == 1 else value)


def test_one_config_is_less_precise():
    x, y = randn(N), torch.empty(N, device="cuda")
    tuned(rounding, blocks(64, 1))[(1,)](x, y, N)
    torch.testing.assert_close(y, 2 * x)


@triton.jit
def step(weight, seen, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    moved = tl.load(weight + i) + 1e-4
    tl.store(weight + i, moved)
    tl.store(seen + i, moved)


def check_steps(kernel):
    weight = randn(N)
    want = weight + 1e-4
    kernel[grid](weight, randn(N), N)
    assert torch.equal(weight, want)


def test_in_place_unrestored():
    check_steps(tuned(step, blocks(16, 32)))


def test_in_place_unrestored_and_unchecked():
    tuned(step, blocks(16, 32))[grid](randn(N), randn(N), N)


def test_in_place_with_the_wrong_one_restored():
    check_steps(tuned(step, blocks(16, 32), restore_value=["seen"]))


def test_in_place_restored():
    check_steps(tuned(step, blocks(16, 32), restore_value=["weight"]))


def test_in_place_restored_by_hooks():
    kept = []

    def before(arguments, reset_only=False):
        kept.append(arguments["weight"].clone())

    def after(arguments, exception):
        arguments["weight"].copy_(kept.pop())

    check_steps(tuned(step, blocks(16, 32), pre_hook=before, post_hook=after))


def test_in_place_with_a_single_config():
    check_steps(tuned(step, blocks(16)))


@triton.jit
def clamp(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.maximum(tl.load(x + i), 0.0))


def test_in_place_and_the_same_twice():
    x = randn(N)
    want = x.relu()
    tuned(clamp, blocks(16, 32))[grid](x, N)
    assert torch.equal(x, want)


@triton.jit
def total(x, out, copy, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i)
    tl.store(copy + i, values)
    if BLOCK == 4096:
        tl.store(out, tl.sum(values))
    else:
        tl.atomic_add(out, tl.sum(values))


def check_totals(kernel):
    x, out = randn(4096), torch.zeros(1, device="cuda")
    kernel[grid](x, out, torch.empty_like(x), 4096)
    torch.testing.assert_close(out[0], x.sum(), atol=1e-2, rtol=1e-3)


def test_sum_reset_to_zero():
    check_totals(tuned(total, blocks(16, 32), reset_to_zero=["out"]))


def test_sum_zeroed_by_its_configs():
    check_totals(tuned(total, blocks(4096) + blocks(16, 32, pre_hook=lambda a: a["out"].zero_())))


def test_sum_split_by_one_config():
    check_totals(tuned(total, blocks(4096, 32)))


class Remembering(Autotuner):
    """Adds to Triton's `run`, and writes each winner down."""

    def run(self, *args, **kwargs):
        kernel = super().run(*args, **kwargs)
        (HERE / "remembered.json").write_text(json.dumps(self.best_config.kwargs))
        return kernel


class Own(Autotuner):
    """Has its own `run`, which times copies, keeps a running best, and writes the times down."""

    def run(self, *args, **kwargs):
        self.nargs, best = dict(zip(self.arg_names, args, strict=False)), None
        copies = [each.clone() if torch.is_tensor(each) else each for each in args]
        for config in self.prune_configs(kwargs):
            time = self._bench(*copies, config=config, **kwargs)
            if best is None or time < best:
                best, self.best_config = time, config
        (HERE / "own.json").write_text(json.dumps(best))
        return self.fn.run(*args, **kwargs, **self.best_config.all_kwargs())


def test_subclass_overruns():
    check_doubles(tuned(unmasked, blocks(16, 128, 32, 8, 64), kind=Remembering))


def test_subclass_with_its_own_run_overruns():
    check_doubles(tuned(unmasked, blocks(16, 32, 8, 128, 64), kind=Own))


def test_subclass_times_copies():
    check_steps(tuned(step, blocks(16, 32), kind=Own))


def test_cache_saved_at_exit():
    kernel = tuned(double, blocks(16, 32), cache_results=True)
    atexit.register(lambda: (HERE / "at_exit.json").write_text(json.dumps(len(kernel.cache))))
    check_doubles(kernel)


@triton.jit
def unknown_if_wide(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i)
    if BLOCK == 64:
        tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", [], tl.int32, False, 1)
    tl.store(y + i, 2 * values)


def test_one_config_is_not_judged():
    check_doubles(tuned(unknown_if_wide, blocks(16, 64, 32, 8)))
