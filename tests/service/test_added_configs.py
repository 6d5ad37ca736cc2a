"""With no GPU, a config that a pull request adds is validated against a stored baseline."""

import json

import pytest

from tests.service.world import CONFIG_PATH

SECONDS = 600
# Triton cannot specialize the warps of this loop.
SUITE = """
import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"SPLIT": split}, num_stages=n) for split, n in CONFIGS], key=[])
@triton.jit
def gemm(a_ptr, b_ptr, c_ptr, N, SPLIT: tl.constexpr):
    a = tl.make_tensor_descriptor(a_ptr, [N, N], [N, 1], [128, 64])
    b = tl.make_tensor_descriptor(b_ptr, [N, N], [N, 1], [64, 128])
    c = tl.make_tensor_descriptor(c_ptr, [N, N], [N, 1], [128, 128])
    total = tl.zeros([128, 128], tl.int32)
    for k in tl.range(0, N, 64, warp_specialize=SPLIT):
        total = tl.dot(a.load([0, k]), b.load([k, 0]), total, out_dtype=tl.int32)
    c.store([0, 0], total)


def test_gemm():
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    a = torch.randint(-8, 8, (128, 128), dtype=torch.int8, device="cuda")
    c = torch.empty(128, 128, dtype=torch.int32, device="cuda")
    gemm[(1,)](a, a, c, 128)
    assert torch.equal(c.double(), a.double() @ a.double())
"""


def suite(*added):
    return {"test_gemm.py": SUITE.replace("CONFIGS", str([(False, 1), *added]))}


@pytest.mark.full("runs a suite five times")
@pytest.mark.parametrize("engine", ["local", "actions"])
def test_a_right_config_passes_and_one_that_does_not_compile_is_named(hub, start_bot, engine):
    config = {CONFIG_PATH: f"tests: test_gemm.py --passblame-configs=1\nengine: {engine}\n"}
    files = config | suite()
    repo = hub.create_repo("example/gemm", files, private=True, workflow=engine == "actions")
    if engine == "actions":
        hub.add_runner()
    bot = start_bot()
    right = repo.open_pull(suite((False, 2)))
    assert hub.wait_for(lambda: right.check and right.check.conclusion, SECONDS) == "success"
    wrong = repo.open_pull(suite((True, 3)))
    assert hub.wait_for(lambda: wrong.check and wrong.check.conclusion, SECONDS) == "failure"
    (comment,) = hub.wait_for(lambda: wrong.bot_comments)
    assert "Compile crash in `gemm`" in comment.body and "Config: `SPLIT=True," in comment.body
    sides = [json.loads(job.spec)["sides"][0]["name"] for job in bot.rows("jobs")]
    assert sorted(sides) == ["base", "head", "head", "head", "head"]
