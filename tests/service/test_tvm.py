"""A pull request to a TVM project, from its webhook to the comment, with the real runner."""

from pathlib import Path

import pytest

from tests.capture.tvm.releases import NO_TORCH, USUAL, packages
from tests.github_standin import files_of
from tests.service.world import CONFIG_PATH

EXAMPLE = files_of(Path(__file__).parents[2] / "examples" / "ring")
KERNELS = "kernels/ring.py"
CONFIG = "tests: [tests, -k, low_half]\nrequirements: requirements.txt\n"
SECONDS = 600


@pytest.mark.full("installs TVM, and runs a suite four times")
def test_a_new_stride_exposes_a_bug_in_the_simplifier(hub, start_bot):
    packages()
    repo = hub.create_repo("example/ring", EXAMPLE | NO_TORCH | {CONFIG_PATH: CONFIG}, private=True)
    start_bot(local_jobs=2)
    pull = repo.open_pull({KERNELS: EXAMPLE[KERNELS].replace(b"STRIDE = 5", b"STRIDE = 24")})

    check = hub.wait_for(lambda: pull.check and pull.check.conclusion and pull.check, SECONDS)
    (comment,) = hub.wait_for(lambda: pull.bot_comments)
    body = comment.body
    print(body)
    assert check.conclusion == "failure"
    assert "1 miscompile" in body and "test failure" not in body
    assert "Wrong values in `in_low_half`: compiler pass `tirx.StmtSimplify`" in body
    assert "the test passes without it" in body and "```diff" in body
    assert f"Both sides use TVM {USUAL}: this PR exposed a bug in the compiler" in body
    assert "Triton" not in body and "TTGIR" not in body
