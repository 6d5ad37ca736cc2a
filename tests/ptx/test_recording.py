"""What an H200 gave for some launches of the calibration suite, compiled by Triton 3.6.0."""

import math
import random
from pathlib import Path

import numpy as np
import pytest

from passblame_runner.semantics import NotJudged, Reference, load
from passblame_runner.semantics.ptx import check, launch
from tests.device import recorder
from tests.ptx import planting

FILES = sorted(Path(__file__).with_name("recording").glob("*.npz"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_executor_leaves_what_the_gpu_left(file):
    recorded = recorder.load(file)
    call = recorded.call
    run = launch.run(recorded.binary, call, [np.arange(math.prod(call.grid))], check.BUDGET)
    ours = {each.storage: each.bytes for each in run.memory.allocations}
    if file.stem.startswith("exact"):
        assert all((ours.get(s, s.data) == left).all() for s, left in recorded.left.items())
    outcome = check.check(Reference(load(recorded.module), call), recorded.binary)
    assert (outcome.flaw, outcome.faults) == (None, ())


PIECES = [*'{}[](),;:@!|%<>.+-"\n 0', "/*", "//", ".reg", ".loc 1", ".func", "bra ", "9" * 30, "é"]


def scrambled(text, draw):
    for _ in range(draw.randint(1, 4)):
        at, other = draw.randrange(len(text)), draw.randrange(len(text))
        put = draw.choice(["", draw.choice(PIECES), text[other : other + draw.randint(1, 40)]])
        text = text[:at] + put + text[at + draw.choice([0, 1, 1, 5, 60]) :]
    return text


@pytest.mark.parametrize("count", [300, pytest.param(20_000, marks=pytest.mark.full("fuzzing"))])
def test_any_text_gives_a_program_or_a_refusal(count):
    binaries = sorted((recorder.load(file).binary for file in FILES), key=lambda b: len(b.text))
    loaded = 0
    for seed in range(count):
        draw = random.Random(seed)
        binary = draw.choice(binaries[: len(binaries) * 2 // 3])
        text = planting.with_a_fault(binary, draw).text if seed % 3 == 0 else binary.text
        try:
            loaded += bool(launch.load(text if seed % 3 == 0 else scrambled(text, draw)))
        except NotJudged as refusal:
            assert "cannot follow" not in str(refusal), seed
    assert 0 < loaded < count


CALLS = "".join(f".func f{n} {{ call f{n + 1}; call f{n + 1}; }}" for n in range(60))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "0 kernels"),
        (".entry k " + "{" * 100, "nest over 64"),
        (".entry k { add.s32 " + "(" * 100_000 + "; }", "cannot read the operands"),
        (".entry k { /*" * 100_000, "ends too early"),
        (".entry k { call k; }", "calls nest over"),
        (CALLS + ".entry k { call f0; }", "over 500,000 instructions"),
        (".entry k { .local .b8 big[999999999]; }", "over 1 MiB"),
        (".entry k { bra nowhere; }", "does not define"),
    ],
    ids=range(8),
)
def test_limits(text, reason):
    with pytest.raises(NotJudged, match=reason):
        launch.load(text)
