"""The judge's parts that need no process."""

import ast
import io
import json
import math
import random

import numpy as np
import pytest

from passblame.judging.assumptions import Assumptions
from passblame.judging.inputs import BadInput, read_manifest, read_task
from passblame.judging.values import Feed, compare
from passblame_runner.answers import shrinking, tasks
from passblame_runner.answers.order import Benchmark
from passblame_runner.answers.shrinking import Plan, Shrinking, halved
from tests.judging import samples


def test_a_size_stays_as_ragged_as_it_was():
    chance = random.Random(0)
    for _ in range(2000):
        original = size = chance.randrange(1, 600) << chance.randrange(12)
        while 8 <= (half := halved(size)) < size:
            size = half
            assert size & -size <= original & -original
            assert (size.bit_count() == 1) == (original.bit_count() == 1)
        assert size < 24, original


def plan(text, **options):
    def shapes_of(resized):
        exec(resized, names := {})
        return names["shapes"]

    return Shrinking(ast.parse(text), shapes_of, **options).plan().values


def test_sizes_stay_distinct_or_equal_and_other_numbers_stay():
    m, k, n, same, scale = plan(
        "m, k, n, o = 2048, 8192, 4096, 4096; s = 100; shapes = [(m, k), (k, n), (n, o)]"
    )
    assert len({m, k, n}) == 3 and (n, scale) == (same, 100) and k * n <= shrinking.GOAL


def test_a_size_spans_the_answer_s_blocks_if_it_can():
    text = "batch = 4096; n = 1 << 20; shapes = [(batch, n)]"
    batch, n = plan(text, blocks=(256,))
    assert n >= 512 and batch * n <= shrinking.LIMIT
    assert plan(text, blocks=(1024,))[1] == 2048  # the batch gives way first
    assert plan(text, kept=(1 << 20,)) == [2, 1 << 20]
    assert plan("n = 1000; shapes = [(n,)]") == [1000]


def test_an_answer_is_not_given_the_reference():
    for task, words in ((samples.ROW_SUMS, "x.sum"), (samples.DOUBLING, "x * 2")):
        kind = tasks.benchmark_of(task)
        shown = tasks.without_reference(task, kind)
        assert words not in shown and (
            "get_inputs" in shown or tasks.test_of(tasks.halves(shown)[1])
        )


@pytest.mark.parametrize(
    ("code", "written"),
    [
        ("def f(x): return x / 4096.0", (4096,)),
        ("def f(x): return x.view(64 * 4096)", (64, 4096)),
        ("N = 4096\ndef f(x): return x / N", (4096,)),
        ("N = 4096\ndef get_inputs(): return [N]", ()),
        ("def f(x, BLOCK=4096): return k[cdiv(x, 64)](x, BLOCK_M=64)", ()),
    ],
)
def test_sizes_that_an_answer_spells_out(code, written):
    shrunk = Plan([16, 128], [(64, 4096)], [(16, 128)])
    assert Assumptions(code).written_sizes(shrunk, [64, 4096]) == written


@pytest.mark.parametrize(
    ("grid", "whole"),
    [("n // BLOCK", True), ("(n + BLOCK - 1) // BLOCK", False), ("n // width", False)],
)
def test_an_answer_that_counts_whole_blocks(grid, whole):
    assert Assumptions(f"def f(n, BLOCK=64): return {grid}").counts_whole_blocks == whole


def stream(*arrays, dtype="float32"):
    out = io.BytesIO()
    for at, each in enumerate(np.asarray(each, np.float32) for each in arrays):
        header = {"name": str(at), "dtype": dtype, "stored": "float32", "shape": each.shape}
        out.write(json.dumps(header | {"counts": True}).encode() + b"\n" + each.tobytes())
    return out.getvalue() + b'{"end": "values"}\n'


@pytest.fixture
def compared(tmp_path):
    def run(reference, answer, benchmark=Benchmark.KERNEL_BENCH):
        (tmp_path / "a").write_bytes(reference)
        (tmp_path / "b").write_bytes(answer)
        with (tmp_path / "a").open("rb") as a, (tmp_path / "b").open("rb") as b:
            found = compare(Feed(a.fileno()), Feed(b.fileno()), benchmark)
        return found.mark == "values" and not found.differences

    return run


def test_the_tolerance_is_kernel_bench_s(compared):
    assert compared(stream([1, 0]), stream([1.00019, 9e-5]))
    assert not compared(stream([1, 0]), stream([1.00021, 0]))
    assert compared(stream([1], dtype="float16"), stream([1.019], dtype="float16"))
    assert not compared(stream([1]), stream([1], dtype="float16"))
    assert not compared(stream([math.nan]), stream([math.nan]))
    assert compared(stream([math.nan]), stream([math.nan]), Benchmark.TRITON_BENCH)
    assert not compared(stream([1], [2]), stream([1])) and not compared(
        stream([1]), stream([1], [2])
    )


def test_no_damage_to_an_answer_s_values_passes_or_raises(compared):
    chance, right = random.Random(0), stream([1, 2, 3], [[4], [5]])
    assert not any(compared(right, right[:cut]) for cut in range(len(right)))
    for _ in range(300):
        at = chance.randrange(len(right))
        assert not compared(
            right, right[:at] + chance.choice([b"9", b"[", b'"']) * 9 + right[at:]
        ) or (b"counts" in right[max(at - 7, 0) : at + 7])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_read_as_people_save_them(tmp_path, encoding):
    lines = '\r\n{"Task": "t.py", "ANSWER": "a.py"}\r\n\r\n{"task": "t.py", "answer": "b.py"}'
    (tmp_path / "m").write_bytes(lines.encode(encoding))
    (tmp_path / "t.py").write_bytes(samples.DOUBLING.replace("\n", "\r\n").encode(encoding))
    first, second = read_manifest(tmp_path / "m")
    assert (first.id, second.id, second.answer) == ("t.py", "t.py #2", tmp_path / "b.py")
    assert read_task(first.task) == samples.DOUBLING


def test_an_id_is_not_repeated(tmp_path):
    (tmp_path / "m").write_text('{"id": 1, "task": "t", "answer": "a"}\n' * 2)
    with pytest.raises(BadInput, match="line 2 repeats the id '1'"):
        read_manifest(tmp_path / "m")
