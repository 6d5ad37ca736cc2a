"""Everyday kernels through their PTX: as they are, without their barriers, and with faults."""

import random
from functools import cache

import numpy as np
import pytest
import triton
import triton.language as tl

from passblame_runner.semantics import NotJudged
from passblame_runner.semantics.ptx.check import sampled_run
from tests.ptx import planting
from tests.semantics import workloads
from tests.semantics.launching import Launch, empty, normal, tensor


def halves(*shape):
    return [normal(*shape, dtype="f16", seed=seed) for seed in range(3)]


LAUNCHES = {
    "softmax": lambda arch: Launch(
        workloads.row_softmax, (3,), normal(3, 900), empty((3, 900)), 900, BLOCK=1024, arch=arch
    ),
    "matmul": lambda arch: Launch(
        workloads.matmul, (2, 1), *halves(128, 128), 128, 128, BM=64, BN=64, BK=32, arch=arch
    ),
    "attention": lambda arch: Launch(
        workloads.attention,
        (2, 1),
        *halves(128, 32),
        empty((128, 32), "f16"),
        128,
        0.2,
        D=32,
        BM=64,
        BN=32,
        arch=arch,
    ),
}
slow = pytest.mark.full("compiles for each architecture")
EACH = [
    pytest.param(name, arch, marks=() if name == "matmul" else slow)
    for name in LAUNCHES
    for arch in ("sm_80", "sm_90", "sm_100")
]


@cache
def launched(name, arch):
    launch = LAUNCHES[name](arch)
    return launch.reference, launch.binary


@pytest.mark.parametrize(("name", "arch"), EACH)
def test_it_agrees_and_needs_its_barriers(name, arch):
    reference, binary = launched(name, arch)
    assert not planting.shows(reference, binary)
    assert planting.shows(reference, planting.without_barriers(binary))


@triton.jit
def exchanging(x, out, places):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.atomic_xchg(out + at % places, tl.load(x + at))


def test_a_race_shows_in_an_exchange_that_a_later_one_covers():
    launch = Launch(exchanging, (8,), tensor(np.arange(2048, dtype="i4")), empty(4, "i32"), 3)
    assert not planting.shows(launch.reference, launch.binary)
    if not planting.BARRIER.search(launch.binary.text):
        pytest.skip("this release changes the layout with no barrier")
    assert planting.shows(launch.reference, planting.without_barriers(launch.binary))


@pytest.mark.parametrize(
    ("arch", "wait"),
    [("sm_80", "cp.async.wait_group"), ("sm_90", "wgmma.wait_group"), ("sm_100", "mbarrier.try")],
)
def test_it_needs_its_waits(arch, wait):
    reference, binary = launched("matmul", arch)
    assert planting.shows(reference, planting.without_waits(binary, wait))


@slow
def test_planted_faults_are_found():
    found = []
    for name, arch in (each.values for each in EACH):
        reference, binary = launched(name, arch)
        right = sampled_run(reference, binary)
        for seed in range(15):
            spoilt = planting.with_a_fault(binary, random.Random(seed))
            try:
                if planting.differ(right, sampled_run(reference, spoilt, 3 * right.work)):
                    found.append(planting.shows(reference, spoilt))
            except NotJudged:
                continue
    assert len(found) > 60 and sum(found) >= 0.95 * len(found)
