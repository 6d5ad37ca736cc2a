"""A case is known by its parameters' values, whatever its id."""

import functools
from pathlib import Path

import numpy as np

from passblame_runner.worker.values import Digests
from tests.supervisor.suites import by_name, run

SUITE = """
    import os, pytest
    A, B = [1], [2]
    @pytest.mark.parametrize("x", [A, B])
    def test_it(x): x.append(0)
    @pytest.mark.parametrize("y", [pytest.param(B, id="b", marks=pytest.mark.skip), A])
    def test_other(y): os._exit(1)
    @pytest.mark.parametrize("x", [A])
    @pytest.mark.parametrize("y", [B])
    def test_left_out(x, y): pass
    """


class Plain:
    def __init__(self, size):
        self.size, self.itself = size, self


class Broken:
    def __repr__(self):
        raise RuntimeError


def digests(top):
    values = [
        *(1, 1.0, True, "1", None, {"a": 1}, {"a": 2}, {Plain}, Plain(1), Plain(2), Broken()),
        *(Path(top, "a/x"), Path(top, "b/x"), min, max, functools.partial(min, 1)),
        *(lambda x: x + 1, lambda x: x - 1, np.float16, np.dtype("f4"), np.zeros(2), np.ones(2)),
        *(np.zeros(2, "f4"), np.broadcast_to(0.0, (10**6, 10**6)), range(10**12), object()),
    ]
    return list(map(Digests(top).of_value, values))


def test_values_differ_from_each_other_and_not_between_checkouts():
    base = digests("/jobs/base")
    assert base == digests("/other/head") and len(set(base)) == len(base)


def test_every_case_has_its_values_however_it_ends(tmp_path):
    tests = by_name(run(tmp_path, {"test_it.py": SUITE}, "-k", "not left_out"))
    values = {name: records[0].values for name, records in tests.items()}
    (a,), (b,) = values["test_it[x0]"], values["test_it[x1]"]
    assert a != b
    assert (values["test_other[b]"], values["test_other[y1]"]) == ((b,), (a,))
    assert values["test_left_out[y0-x0]"] == (b, a)
