"""Which differences between two trials' tensors count against a pass."""

import itertools

import numpy as np
import pytest

from passblame_runner.blame.by_test.outputs import Output, difference, unwritten


@pytest.fixture
def kept(tmp_path):
    numbers = itertools.count()

    def keep(values, dtype="float32", name="result"):
        file, array = tmp_path / f"{next(numbers)}.npy", np.array(values, dtype)
        np.save(file, array)
        return [Output(name, str(file), float(np.finfo(dtype).eps) if "float" in dtype else 0)]

    return keep


@pytest.mark.parametrize(
    ("right", "wrong", "dtype", "count"),
    [
        ([1, 2, 1e-7], [1, 2.000001, -1e-7], "float32", 0),
        ([1, 2, 3], [1, 2.01, 3], "float32", 1),
        ([1, 2, 3], [1, 2.01, 3], "float16", 0),
        ([np.nan, np.inf, 3], [np.nan, np.inf, 3], "float32", 0),
        ([np.nan, np.inf, 3], [1, 1, np.nan], "float32", 3),
        ([2**62, 0], [2**62 + 1, 0], "int64", 1),
        ([-0.0, 1], [0.0, 1], "float32", 1),
        ([-0.0, 1], [0.0, 1.000001], "float32", 0),
        (1, 2, "int32", 1),
        ([], [], "float32", 0),
        ([1, 2], [[1, 2]], "float32", 2),
    ],
)
def test_only_more_than_rounding_counts(kept, right, wrong, dtype, count):
    found = difference(kept(right, dtype), kept(right, dtype), kept(wrong, dtype))
    assert (found.count if found else 0) == count


def test_what_two_good_runs_disagree_on_proves_nothing(kept):
    found = difference(kept([1, 5]), kept([1, 6]), kept([2, 7]))
    assert [(each.index, each.expected, each.actual) for each in found.first] == [
        ((0,), "1.0", "2.0")
    ]


@pytest.mark.parametrize(("name", "found"), [("result", "result"), ("argument 0", None)])
def test_a_result_that_follows_the_fill_was_never_written(kept, name, found):
    runs = [kept([7, fill], "uint8", name) for fill in (0x4B, 0xD3)]
    assert unwritten(runs, (0x4B, 0xD3)) == found
