"""A run for addresses alone finds what the full run touches, and a sample that covers the edges."""

import numpy as np
import pytest
import triton
import triton.language as tl

from passblame_runner import calls
from passblame_runner.semantics import (
    NotJudged,
    Reference,
    Sample,
    Storage,
    execute,
    load,
    races,
    spans,
)
from passblame_runner.semantics.survey import Outline, survey
from tests.device import recorder
from tests.harness import TESTS
from tests.semantics.launching import Launch, integers, normal, tensor, view

RECORDING = sorted((TESTS / "semantics" / "recording").glob("*.npz"))


def surveyed(launch):
    return survey(Outline(launch.source), launch.call, lambda storage: True)


def test_a_real_gpu_wrote_only_where_the_survey_says():
    followed = 0
    for file in RECORDING:
        recorded = recorder.load(file)
        module, call = recorded.module, recorded.call
        if "int_to_ptr" not in module and (found := survey(Outline(module), call, bool)):
            followed += 1
            for storage, data in recorded.left.items():
                writes = found.writes.get(storage.address, spans.NOWHERE)
                elsewhere = ~spans.bytes_in(writes, 0, len(data))
                assert np.array_equal(data[elsewhere], storage.data[elsewhere]), file.stem
    assert followed > 0.8 * len(RECORDING)


@triton.jit
def tiles(x, out, rows, columns, stride):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    j = tl.program_id(1) * 128 + tl.arange(0, 128)[None, :]
    inside = (i < rows) & (j < columns)
    noise = tl.rand(7, i * columns + j)
    tl.store(out + i * stride + j, tl.load(x + i * columns + j, inside, 0.0) + noise, inside)


def tiled(shown=1000):
    out = view(normal(2000, 1024), 0, (2000, shown), (1024, 1))
    return Launch(tiles, (32, 8), normal(2000, 1000), out, 2000, 1000, 1024)


def test_a_sample_has_the_corners_and_needs_only_its_pages():
    launch = tiled()
    found = surveyed(launch)
    x, out = (each.storage for each in calls.tensors(launch.call))
    assert found.apart and list(found.writes) == [out.address]
    assert found.writes[out.address].tolist() == [[4096 * i, 4096 * i + 4000] for i in range(2000)]
    batches = found.sample(1, 1e9)
    assert {0, 31, 224, 255} <= set(np.concatenate(batches)) and sum(map(len, batches)) < 10
    pages = found.footprint.pages(np.concatenate(batches))
    assert 0 < pages[x].mean() < 0.25

    def on(pages):
        def part(old):
            return Storage(old.address, old.data, held=spans.of_pages(pages[old], len(old.data)))

        call = calls.moved(launch.call, part)
        return Reference(load(launch.source), call, sample=Sample(batches, found.writes))

    assert on(pages).execution.sampled
    pages[x][0] = False
    with pytest.raises(NotJudged, match="a part of `x` that was not copied"):
        on(pages)


def test_a_write_between_a_views_rows_is_not_sound():
    assert not surveyed(tiled(shown=999)).sound


@triton.jit
def scatter(x, out, to, HOW: tl.constexpr):
    i, at = tl.program_id(0), tl.load(to + tl.program_id(0))
    value = tl.load(x + i)
    if HOW == "by value":
        at = value.to(tl.int32)
    if HOW == "rewritten":
        tl.store(to + i, at // 2)
        at = tl.load(to + i)
    if HOW == "counted":
        tl.store(to + i, at + 1)
        at = i
    if HOW == "branch":  # noqa: SIM102  (the outer one is the compiler's)
        if value > 0:
            return
    if HOW == "atomic":
        tl.atomic_add(out + at, value)
    else:
        tl.store(out + at, value)


def scattered(to, how=""):
    return surveyed(Launch(scatter, (64,), normal(64), normal(64), to, HOW=how))


@pytest.mark.parametrize("how", ["by value", "rewritten", "branch"])
def test_addresses_that_hang_on_unknown_values_give_no_survey(how):
    assert scattered(integers(0, 64, 64), how) is None


@pytest.mark.parametrize(
    ("odd", "how", "sound", "apart"),
    [
        (41, "", True, True),
        (41, "counted", True, True),
        (41, "atomic", True, False),
        (3, "", True, False),
        (64, "", False, False),
    ],
)
def test_one_odd_instance_shows(odd, how, sound, apart):
    found = scattered(tensor([*range(41), odd, *range(42, 64)], "i32"), how)
    assert (found.sound, found.apart) == (sound, apart)
    assert sound or 41 in np.concatenate(found.sample(1, 1e9))


@triton.jit
def to_slots(x, slots, out):
    i = tl.arange(0, 64)
    tl.store(out + tl.load(slots + tl.program_id(0)) * 64 + i, tl.load(x + i))


@pytest.mark.parametrize("at", [11, 407, 650])
def test_two_instances_that_write_the_same_bytes_are_in_the_smallest_sample(at):
    slots = np.arange(1000, dtype=np.int32)
    slots[at] += 200
    found = surveyed(Launch(to_slots, (1000,), normal(64), tensor(slots), normal(1000, 64)))
    assert not found.apart and {at, at + 200} <= set(np.concatenate(found.sample(0, 1e9)))


@triton.jit
def rows_to_slots(x, slots, out):
    row, i = tl.program_id(0), tl.arange(0, 64)
    tl.store(out + tl.load(slots + row) * 64 + i, tl.load(x + row * 64 + i))


@pytest.mark.parametrize("same", [False, True])
def test_two_stores_race_though_there_was_no_room_to_keep_their_values(monkeypatch, same):
    monkeypatch.setattr(races, "MAX_KEPT_BYTES", 1024)
    slots, x = np.arange(1000, dtype=np.int32), np.arange(64_000, dtype=np.float32) * (not same)
    slots[407] += 9
    launch = Launch(rows_to_slots, (1000,), tensor(x), tensor(slots), normal(1000, 64))
    faults = execute(load(launch.source), launch.call).faults
    assert [each.kind.value for each in faults] == ["race"] * (not same)
