"""Short ways to write resources, timings and a follow-up job's results."""

from dataclasses import replace

from passblame.results import Results, Section
from passblame_runner.records import (
    PAIRING,
    TIMING,
    TRACING,
    Attribution,
    Confidence,
    Culprit,
    Edit,
    End,
    Location,
    Owner,
    Pace,
    Pair,
    Part,
    Resources,
    Timed,
    Timing,
)
from tests.results.samples import TEST, environment

KERNEL = "kernels.pool_kernel"
USUAL = Resources(
    binary="usual",
    code="code",
    settings="BLOCK=64, num_warps=4, num_stages=3",
    warps=4,
    registers=64,
    shared=24_576,
    blocks=8,
    occupancy=50,
    instructions=300,
    loops=1,
    loop_instructions=100,
    tensor_core=2,
    tensor_core_kind="wgmma",
    async_copies=12,
    stores=4,
    load_bits=128,
    store_bits=128,
    shared_accesses=8,
    shuffles=1,
    barriers=5,
)


def changed(**fields):
    return replace(USUAL, binary=repr(fields), **fields)


def timing(ratio, pace=None, **fields):
    pace = pace or (Pace.SLOWER if ratio > 1 else Pace.FASTER if ratio < 1 else Pace.SAME)
    return Timing(pace, ratio, ratio - 0.005, ratio + 0.004, 80, 80 * ratio, 1, 24, 0.1, **fields)


def by_pass(name="tritongpu-coalesce", edit=Edit.CHANGED):
    culprit = Culprit(name, Confidence.CONFIRMED, "ttgir")
    return Attribution(Owner.COMPILER, culprit, edit, "@@ -1 +1 @@\n-a\n+b")


def pair(test=TEST, kernel=KERNEL, ordinal=0, **fields):
    return Pair(test, kernel, ordinal, **fields)


def part(name="pool_kernel", base=80, head=80, counts=None, **fields):
    base_count, head_count = counts or (int(bool(base)), int(bool(head)))
    sides = {"base_count": base_count, "head_count": head_count, "base_us": base, "head_us": head}
    return Part(name, own=not name.startswith("aten::"), **sides, **fields)


def call(*parts, **fields):
    """Of 80 µs on base."""
    ratio = sum(each.head_us for each in parts) / 80
    usual = {"test": TEST, "function": "pool", "module": "ops", "body": "body", "on_base": True}
    usual |= {"location": Location("kernels.py", 20), "shapes": ("float32[4, 100]",)}
    return Timed(**usual | {"timing": timing(ratio) if parts else None, "parts": parts} | fields)


def follow_up(base, head, *pairs, traces=(), calls=None):
    """With no `calls`, as a release that timed launches alone stored it."""
    timed, opening = None, environment(PAIRING, runner_version="0.1.0")
    if calls is not None:
        opening = environment(PAIRING)
        timed = Section(environment(TIMING), end=End(0, 0, timed=len(calls)), timed=tuple(calls))
    pairing = Section(opening, end=End(0, 0, pairs=len(pairs)), pairs=pairs)
    tracing = Section(environment(TRACING), end=End(0, 0, traces=len(traces)), traces=traces)
    return Results(tuple(filter(None, (base, head, pairing, timed, tracing))))
