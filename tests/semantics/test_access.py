"""The quick ways to compute addresses and move memory agree with the plain ones."""

import operator

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame_runner.semantics import Call, affine
from passblame_runner.semantics.access import Access
from passblame_runner.semantics.memory import Memory
from tests.semantics.launching import tensor

quickly = settings(derandomize=True, deadline=None, max_examples=300, database=None)
SHAPE = (3, 4, 8)
seeds = st.integers(0, 2**32)


def some_axes(random):
    return tuple(size if random.random() < 0.5 else 1 for size in SHAPE)


def expression(random, depth):
    """The same integers as a formula and as an array."""
    if depth == 0:
        if random.random() < 0.6:
            axis = int(random.integers(1, 3))
            value = affine.arange(int(random.integers(-3, 3)), SHAPE[axis], axis, 3, np.int32)
        else:
            limit = random.choice([4, 2**31])
            value = random.integers(-limit, limit, some_axes(random), np.int32)
        return value, affine.dense(value)
    (a, plain_a), (b, plain_b) = expression(random, depth - 1), expression(random, depth - 1)
    choices = [(affine.add, np.add), (affine.subtract, np.subtract), (affine.multiply, np.multiply)]
    quick, plain = choices[random.integers(3)]
    result = quick(a, b)
    return plain(plain_a, plain_b) if result is None else result, plain(plain_a, plain_b)


@quickly
@given(seeds)
def test_formulas_wrap_as_arrays_do(seed):
    random = np.random.default_rng(seed)
    (a, plain_a), (b, plain_b) = expression(random, 2), expression(random, 1)
    for dtype in (np.int8, np.int32, np.int64):
        assert (affine.dense(affine.resize(a, dtype)) == plain_a.astype(dtype)).all()
    decided = affine.decide(operator.lt, a, b)
    assert decided is None or (decided == (plain_a < plain_b)).all()


@quickly
@given(seeds)
def test_windows_touch_what_a_gather_would(seed):
    random = np.random.default_rng(seed)
    memory = tensor(np.arange(1, 201, dtype=np.int32))
    extent = Memory(Call((1, 1, 1), (memory,))).extents[0]
    index = random.integers(-10, 150, some_axes(random) if seed % 2 else (3, 1, 1))
    for axis in (1, 2):
        ramp = affine.arange(0, SHAPE[axis], axis, 3, np.int64)
        index = affine.add(index, affine.scale(ramp, int(random.choice([1, 1, 8, 0, -1, 13]))))
    address = affine.add(affine.scale(index, 4), np.full((1, 1, 1), memory.storage.address))
    mask = random.random(some_axes(random)) < random.choice([0.5, 0.95, 1])
    if seed % 3 == 0:
        mask = mask & (np.arange(8) >= 2) & (np.arange(4)[:, None] < 3)
    if not mask.any():
        return
    access = Access(extent, address, mask, SHAPE, 4)
    index = np.broadcast_to(affine.dense(index), SHAPE)
    inside = (index >= 0) & (index < 200)
    elements = memory.storage.data.view(np.int32)
    assert (access.read(elements) == np.where(mask & inside, index + 1, 0)).all()
    assert (access.flags(access.outside) == mask & ~inside).all()
    assert sorted(access.each_lane()[1]) == sorted(index[mask & inside])
    want = elements.copy()
    want[index[mask & inside]] *= -1
    access.write(elements, access.arrange((-1 - index).astype(np.int32)))
    assert (elements == want).all()
