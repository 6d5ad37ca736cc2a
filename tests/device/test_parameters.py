"""Parameters are laid out as each release's binary wants them."""

import struct

import numpy as np
import pytest

from passblame_runner import calls
from passblame_runner.device.kernel import relocated
from passblame_runner.semantics.model import Call, Descriptor, NotJudged, Storage, Tensor
from passblame_runner.semantics.ptx.parameters import pack

X = Tensor("x", Storage(1 << 40, np.zeros(64, np.uint8)), 16, "f32", (12,), (1,))
DESCRIPTOR = Descriptor(X, (12,), (1,), "nan")


def packed(arguments, sizes):
    return pack(arguments, sizes, lambda t: 4096 + t.offset, lambda d: b"m" * 128, scratch=7)


@pytest.mark.parametrize("scratch", [[8], [8, 8]])
def test_scalars_take_the_binarys_sizes_and_scratch_comes_last(scratch):
    data = b"".join(packed([X, -1, 0.5, 1e300, True], [8, 4, 8, 4, 1, *scratch]))
    want = (4112, -1, 0.5, float("inf"), 1, 7, 0)[: 5 + len(scratch)]
    assert struct.unpack("<QidfB" + "Q" * len(scratch), data) == want


@pytest.mark.parametrize(
    ("sizes", "values"),
    [
        ([8, 8, 8], [4112, 12, 1]),
        ([8, 8, 8, 1], [4112, 12, 1, 1]),
        ([8, 8, 8, 1, 1], [4112, 12, 1, 1, 0]),
    ],
)
def test_a_descriptor_without_tma_has_as_many_flags_as_the_binary(sizes, values):
    found = packed([DESCRIPTOR, 12, 1], [*sizes, 4, 8, 8])
    assert [int.from_bytes(value, "little") for value in found] == [*values, 12, 1, 7]


def test_a_descriptor_with_tma_is_one_map():
    assert packed([DESCRIPTOR, 12, 1], [128, 4, 8, 8, 8])[0] == b"m" * 128


@pytest.mark.parametrize("sizes", [[8], [8, 4, 4, 8]])
def test_another_kernels_parameters_are_refused(sizes):
    with pytest.raises(NotJudged, match="parameters"):
        packed([X, 3], sizes)


def test_a_table_of_pointers_follows_its_targets():
    entries = np.array([X.storage.address + 8, 5], np.uint64)
    table = Tensor("table", Storage(1 << 41, entries.view(np.uint8)), 0, "i64", (2,), (1,))
    call = Call((1, 1, 1), (table,), lambda address: calls.holder([X.storage], address))
    assert calls.storages(call) == [table.storage, X.storage]
    moved = relocated(call, table.storage, {table.storage: 100, X.storage: 200})
    assert moved.view(np.uint64).tolist() == [208, 5]
