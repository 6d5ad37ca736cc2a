"""A kernel's own faults are found at their line, and correct kernels raise no alarm."""

import linecache
from dataclasses import replace

import numpy as np
import pytest
import triton
import triton.language as tl

from passblame_runner.blame.by_execution.judge import own_faults
from passblame_runner.recording.journal import Journal
from passblame_runner.recording.recorder import Recorder
from passblame_runner.recording.uses import Uses
from passblame_runner.semantics import FaultKind, load
from passblame_runner.sites import site_at
from tests.semantics.launching import Launch, empty, integers, normal, read, tensor, view


def only_fault(launch, kind, line, certain=True):
    (fault,) = launch.faults
    assert (fault.kind, fault.certain) == (kind, certain)
    assert line in linecache.getline(fault.location.path, fault.location.line)
    return fault.message


@triton.jit
def copy_kernel(x, out, x_stride, out_stride, loaded, stored):
    i, row = tl.arange(0, 16), tl.program_id(0)
    v = tl.load(x + row * x_stride + i, mask=i < loaded, other=0)
    tl.store(out + row * out_stride + i, v, mask=i < stored)


def test_a_read_past_the_end_counts_even_when_discarded():
    launch = Launch(copy_kernel, (3,), normal(3, 10), empty((3, 10)), 10, 10, 16, 10)
    message = only_fault(launch, FaultKind.OUT_OF_BOUNDS_READ, "tl.load")
    assert message == "reads 6 elements past the end of `x` (shape [3, 10]), first at offset 30"


@triton.jit
def load_at(x, i):
    return tl.load(x + i)


@triton.jit
def fetching_kernel(x, out):
    i = tl.arange(0, 16)
    a = load_at(x, i)
    b = load_at(x, i - 100)
    tl.store(out + i, a + b)


def test_each_call_of_a_helper_has_its_own_fault(tmp_path):
    recorder = Recorder(tmp_path, print, Journal(None), Uses())
    with recorder.launch("fetching_kernel", None, ()) as launch:
        faulty = Launch(fetching_kernel, (1,), normal(10), empty(8))
        launch.judgements.append(own_faults(faulty.reference.execution))
    found = {each.site.statement: each for each in next(recorder.records()).problems}
    first = found.pop("a = load_at(x, i) > return tl.load(x + i)")
    second = found.pop("b = load_at(x, i - 100) > return tl.load(x + i)")
    assert first.message.startswith("reads 6 elements past the end")
    assert second.message.startswith("reads 16 elements before the start")
    (store,) = found.values()
    assert store.site == replace(site_at(store.location), argument="out")


def test_the_count_covers_every_batch():
    launch = Launch(copy_kernel, (40_000,), normal(30_000), empty(1), 1, 0, 1, 0)
    assert "at least 10,000 elements past" in launch.faults[0].message
    launch = Launch(copy_kernel, (20_000,), normal(15_000), empty(1), 1, 0, 1, 0)
    assert "reads 5,000 elements past" in launch.faults[0].message


def test_a_write_before_the_start_is_dropped():
    out = empty(16)
    launch = Launch(copy_kernel, (2,), normal(2, 16), out, 16, -(2**31), 16, 16)
    assert "before the start of `out`" in only_fault(
        launch, FaultKind.OUT_OF_BOUNDS_WRITE, "tl.store"
    )


def test_a_write_outside_the_view_but_inside_its_storage():
    columns = view(normal(4, 32), 8, (4, 10), (32, 1))
    launch = Launch(copy_kernel, (4,), normal(4, 16), columns, 16, 32, 16, 12)
    message = only_fault(launch, FaultKind.OUT_OF_BOUNDS_WRITE, "tl.store")
    assert message == (
        "writes 8 elements outside `out` (shape [4, 10], strides [32, 1]), first at offset 10, "
        "outside the view but inside its storage"
    )


def test_a_read_outside_the_view_but_inside_its_storage_may_be_meant():
    columns = view(normal(4, 32), 0, (4, 10), (32, 1))
    launch = Launch(copy_kernel, (4,), columns, empty((4, 16)), 32, 16, 12, 12)
    message = only_fault(launch, FaultKind.OUT_OF_BOUNDS_READ, "tl.load", certain=False)
    assert message.endswith("inside its storage")


def test_a_write_that_leaves_the_storage_too_does_not_claim_to_stay_inside():
    launch = Launch(copy_kernel, (1,), normal(16), view(normal(12), 0, (10,), (1,)), 0, 0, 16, 16)
    assert "storage" not in only_fault(launch, FaultKind.OUT_OF_BOUNDS_WRITE, "tl.store")


def test_interleaved_views_of_one_storage_raise_no_alarm():
    both = normal(4, 32)
    left, right = (view(both, offset, (4, 16), (32, 1)) for offset in (0, 16))
    launch = Launch(copy_kernel, (4,), left, right, 32, 32, 16, 16)
    before = read(both)
    assert launch.faults == ()
    assert (read(both) == before).all()
    launch.run()
    assert (read(right) == read(left)).all()


def test_an_empty_tensor_may_be_masked_off():
    assert Launch(copy_kernel, (1,), normal(0), empty(16), 0, 0, 0, 16).faults == ()
    launch = Launch(copy_kernel, (1,), normal(0), empty(16), 0, 0, 2, 0)
    only_fault(launch, FaultKind.OUT_OF_BOUNDS_READ, "tl.load")


def test_stores_of_different_values_race_and_stores_of_one_value_do_not():
    launch = Launch(copy_kernel, (4,), normal(4, 16), empty(61), 16, 15, 16, 16)
    assert "program 0 writes `out` at offset 15 while program 1 writes" in only_fault(
        launch, FaultKind.RACE, "tl.store"
    )
    assert Launch(copy_kernel, (4,), normal(16), empty(16), 0, 0, 16, 16).faults == ()


@triton.jit
def shift_kernel(x, used):
    i = tl.arange(0, 16)
    at = tl.program_id(0) * 8 + i
    v = tl.load(x + at)
    tl.store(x + at, tl.sum(tl.where(i < used, v, 0.0)) + v, mask=i < 8)


def test_reading_what_a_neighbour_overwrites_races_only_if_the_value_is_used():
    only_fault(Launch(shift_kernel, (5,), normal(48), 9), FaultKind.RACE, "tl.load")
    assert Launch(shift_kernel, (5,), normal(48), 8).faults == ()


@triton.jit
def sum_kernel(x, total, CLEARS: tl.constexpr):
    if CLEARS and tl.program_id(0) == 0:
        tl.store(total, 0.0)
    tl.atomic_add(total, tl.load(x + tl.program_id(0)))


def test_clearing_a_sum_inside_the_kernel_races_with_its_atomics():
    only_fault(
        Launch(sum_kernel, (8,), normal(8), normal(1), CLEARS=True), FaultKind.RACE, "tl.store"
    )
    assert Launch(sum_kernel, (8,), normal(8), normal(1), CLEARS=False).faults == ()


@triton.jit
def last_one_sums_kernel(x, parts, arrived, total):
    tl.store(parts + tl.program_id(0), tl.load(x + tl.program_id(0)) * 2)
    if tl.atomic_add(arrived, 1) == 7:
        tl.store(total, tl.sum(tl.load(parts + tl.arange(0, 8))))


def test_accesses_that_a_ticket_orders_do_not_race():
    launch = Launch(last_one_sums_kernel, (8,), normal(8), empty(8), tensor([0], "i32"), empty(1))
    assert launch.faults == ()


def test_a_source_that_races_is_no_evidence_against_a_pass():
    racing = Launch(shift_kernel, (5,), normal(48), 9)
    assert racing.reference.compare(load(racing.source.replace("arith.addf", "arith.mulf"))) is None


@triton.jit
def accumulate_kernel(x, out, first, keep):
    i = tl.arange(0, 16)
    old = tl.load(out + i)
    tl.store(out + i, tl.where(i < first, 0, old) + tl.load(x + i), mask=i < keep)


@pytest.mark.parametrize("dtype", ["f32", "bf16", "i8", "f64"])
def test_unwritten_memory_counts_where_its_value_matters(dtype):
    x = integers(1, 9, 16, dtype=dtype)
    launch = Launch(accumulate_kernel, (1,), x, empty(16, dtype), 4, 16)
    message = only_fault(launch, FaultKind.UNWRITTEN_READ, "old = ")
    assert message == "reads part of `out` that nothing has written, and the value reaches `out`"
    assert Launch(accumulate_kernel, (1,), x, empty(16, dtype), 4, 4).faults == ()


def test_an_atomic_sum_needs_a_start():
    launch = Launch(sum_kernel, (8,), normal(8), empty(1), CLEARS=False)
    only_fault(launch, FaultKind.UNWRITTEN_READ, "atomic_add")


def test_copying_unwritten_memory_is_harmless():
    launch = Launch(copy_kernel, (1,), empty(16), empty(16), 0, 0, 16, 16)
    only_fault(launch, FaultKind.UNWRITTEN_READ, "tl.load", certain=False)


def test_one_half_float_that_looks_unwritten_is_not():
    x = empty(16, "f16")
    x.storage.data.view(np.uint16)[1:] = 0
    assert Launch(copy_kernel, (1,), x, empty(16, "f16"), 0, 0, 16, 16).faults == ()


@triton.jit
def divide_kernel(x, out, n):
    i = tl.arange(0, 8)
    quotient = 100 // tl.load(x + i)
    tl.store(out + i, quotient, mask=i < n)


def test_division_by_zero_counts_only_in_a_lane_that_is_stored():
    x = tensor([1, 2, 3, 4, 5, 6, 7, 0], "i32")
    only_fault(
        Launch(divide_kernel, (1,), x, empty(8, "i32"), 8), FaultKind.UNDEFINED_RESULT, "100 //"
    )
    assert Launch(divide_kernel, (1,), x, empty(8, "i32"), 7).faults == ()


@triton.jit
def row_max_kernel(x, out, n):
    i = tl.arange(0, 16)
    tl.store(out, tl.max(tl.load(x + i, mask=i < n)))


def test_masked_lanes_with_no_other_are_zero_and_in_doubt():
    out = empty(1)
    launch = Launch(row_max_kernel, (1,), tensor([-1] * 10, "f32"), out, 10)
    only_fault(launch, FaultKind.UNDEFINED_RESULT, "tl.load", certain=False)
    launch.run()
    assert read(out) == 0


@triton.jit
def promising_kernel(out, a, b, c):
    tl.device_assert(a > 0, "a must be positive")
    tl.assume(b > 0)
    start = tl.multiple_of(c * 2, 8)
    tl.store(out + tl.max_contiguous(start + tl.arange(0, 8), 8), 1.0)


@pytest.mark.parametrize(
    ("scalars", "kind", "line", "certain"),
    [
        ((0, 1, 4), FaultKind.FAILED_ASSERTION, "device_assert", True),
        ((1, 0, 4), FaultKind.UNDEFINED_RESULT, "assume", False),
        ((1, 1, 3), FaultKind.UNDEFINED_RESULT, "multiple_of", False),
    ],
)
def test_broken_promises(scalars, kind, line, certain):
    out = empty(16)
    launch = Launch(promising_kernel, (1,), out, *scalars, debug=True)
    only_fault(launch, kind, line, certain)
    assert launch.reference.compare_memory({out.storage: np.zeros(64, np.uint8)}) is None
    assert Launch(promising_kernel, (1,), out, 1, 1, 4, debug=True).faults == ()


def statements(launch):
    """Each fault's kind and argument, and the comment on its line."""
    lines = (linecache.getline(f.location.path, f.location.line) for f in launch.faults)
    return sorted(
        (fault.kind.value, fault.argument, line.partition("# ")[2].strip())
        for fault, line in zip(launch.faults, lines, strict=True)
    )


@triton.jit
def fetch(pointer):
    return tl.load(pointer + tl.arange(0, 16))  # fetch


@triton.jit
def add_kernel(x, y, out):
    tl.store(out + tl.arange(0, 16), fetch(x) + fetch(y))


def test_one_statement_has_a_fault_for_each_argument():
    assert statements(Launch(add_kernel, (1,), normal(10), normal(12), empty(16))) == [
        ("out-of-bounds-read", "x", "fetch"),
        ("out-of-bounds-read", "y", "fetch"),
    ]


@triton.jit
def three_terms_kernel(x, y, z, out):
    i = tl.arange(0, 16)
    a = tl.load(x + i)  # a
    b = tl.load(y + i)  # b
    c = tl.load(z + i)  # c
    tl.store(out, tl.sum(a + b + c + 1))


def test_a_fault_does_not_hide_those_whose_values_it_is_added_to():
    launch = Launch(three_terms_kernel, (1,), empty(16), empty(16), normal(10), empty(1))
    assert all(fault.certain for fault in launch.faults)
    assert statements(launch) == [
        ("out-of-bounds-read", "z", "c"),
        ("unwritten-read", "x", "a"),
        ("unwritten-read", "y", "b"),
    ]


@triton.jit
def two_races_kernel(out):
    i = tl.arange(0, 4096)
    tl.store(out + i + (i > 6), tl.program_id(0))  # wide
    tl.store(out + 7, tl.program_id(0))  # narrow


def test_a_wide_race_does_not_hide_a_narrow_one_on_the_same_buffer():
    assert statements(Launch(two_races_kernel, (4,), empty(4097, "i32"))) == [
        ("race", "out", "narrow"),
        ("race", "out", "wide"),
    ]


@triton.jit
def count_kernel(total):
    old = tl.load(total)  # read
    tl.store(total, old + tl.program_id(0) + 1)


def test_the_read_and_the_write_of_one_update_are_one_race():
    launch = Launch(count_kernel, (4,), tensor([0], "i32"))
    assert statements(launch) == [("race", "total", "read")]
