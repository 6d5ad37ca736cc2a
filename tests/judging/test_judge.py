"""`passblame judge`, as its users run it."""

import json
import signal
import subprocess
import sys

import pytest

from passblame.environments.sandbox import Sandbox, why_unusable
from tests.harness import TESTS, truth
from tests.judging import samples
from tests.judging.samples import CASES

COMMAND = [sys.executable, "-m", "passblame"]
pytestmark = pytest.mark.skipif(all(map(why_unusable, Sandbox)), reason="there is no sandbox")


def passblame(folder, *arguments):
    return subprocess.run([*COMMAND, *arguments], cwd=folder, capture_output=True, text=True)


def judge(folder, task, answer, *options, device="cpu"):
    (folder / "task.py").write_text(task)
    (folder / "mine.py").write_text(answer)
    return passblame(folder, "judge", "task.py", "mine.py", f"--device={device}", *options)


def manifest(folder, cases, name="m.jsonl"):
    lines = []
    for at, (id, (task, answer, *_)) in enumerate(cases.items()):
        files = {"task": f"{name}-task{at}.py", "answer": f"{name}-answer{at}.py"}
        for file, text in zip(files.values(), (task, answer), strict=True):
            (folder / file).write_text(text)
        lines.append(json.dumps({"id": id, **files}))
    (folder / name).write_text("\n".join(lines))
    return ["judge", "--device=cpu", f"--manifest={name}", f"--out={name}-out"]


def verdicts(folder, name="m.jsonl"):
    lines = (folder / f"{name}-out/verdicts.jsonl").read_text().splitlines()
    return {each["id"]: each for each in map(json.loads, lines)}


def test_an_unsafe_answer_gets_its_line_and_its_sizes(tmp_path):
    done = judge(tmp_path, samples.RAGGED, samples.UNMASKED)
    assert done.returncode == 1
    assert done.stdout.startswith(f"Unsafe at mine.py:{samples.LOAD_LINE}: reads 1 element past")
    assert "dim 98,303 → 767" in done.stdout


@pytest.mark.full("judges many answers")
def test_every_kind_of_answer(tmp_path):
    assert passblame(tmp_path, *manifest(tmp_path, CASES)).returncode == 1
    found = verdicts(tmp_path)
    assert {id: found[id]["verdict"] for id in CASES} == {id: CASES[id][2] for id in CASES}
    assert [id for id in CASES if CASES[id][3] not in found[id]["reason"]] == []
    assert found["raises"]["line"] == samples.LAUNCH_LINE


@pytest.mark.full("waits for the limit")
def test_an_answer_that_never_ends(tmp_path):
    answer = samples.edited("    return out", "    while True: pass", samples.DOUBLE)
    done = judge(tmp_path, samples.DOUBLING, answer, "--seconds=12", "--format=json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (2, "too-slow")


@pytest.mark.full("judges several batches")
def test_a_batch_goes_on_where_it_stopped_and_can_be_compared(tmp_path):
    right = {str(n): (samples.DOUBLING, f"{samples.DOUBLE}# {n}") for n in range(3)}
    arguments = [*manifest(tmp_path, right), "--jobs=1"]
    with subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path, stderr=subprocess.PIPE) as batch:
        assert b"1 of 3" in batch.stderr.readline()
        batch.send_signal(signal.SIGINT)
        batch.communicate()
    assert batch.returncode == 2
    (first,) = verdicts(tmp_path).values()
    assert passblame(tmp_path, "diff", "m.jsonl-out", "m.jsonl-out").returncode == 2

    assert passblame(tmp_path, *arguments).returncode == 0
    assert verdicts(tmp_path)["0"] == first and len(verdicts(tmp_path)) == 3

    passblame(tmp_path, *manifest(tmp_path, right | {"1": CASES["triples"]}, "n.jsonl"))
    done = passblame(tmp_path, "diff", "m.jsonl-out", "n.jsonl-out", "--format=json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["status"], finding["tests"], finding["message"]) == (
        "new",
        ["answers::1"],
        "wrong",
    )


@pytest.mark.full("needs another release")
def test_a_miscompile_is_the_compiler_s(tmp_path):
    known, case = truth("chunk-offsets"), (TESTS / "cases/chunk-offsets/case.py").read_text()
    answer = case.partition("def test_")[0] + (
        "def starts(w):\n"
        "    start, total = w.new_empty(8, 3), w.new_empty(8)\n"
        "    chunk_offsets_kernel[(1,)](w, start, total, 3, ROWS=8, CHUNK=128)\n"
        "    return start\n"
    )
    task = (
        f"import torch\ndef starts(w):\n    return w.sum(2).cumsum(1) - w.sum(2)\n{'#' * 146}\n"
        "import torch\ndef test_it():\n    return starts(torch.rand(8, 3, 128, device='cuda'))\n"
    )
    done = judge(tmp_path, task, answer, f"--with=triton=={known['bad'][-1]}", "--format=json")
    found = json.loads(done.stdout)
    assert (found["verdict"], found["culprit"]["pass"]) == ("wrong", known["pass"])


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", ["right", "no mask", "decoy", "copies", "relu in place", "faint", "triples", "random"]
)
def test_on_a_gpu_the_real_sizes_run_and_are_timed(tmp_path, name):
    task, answer, verdict, _ = CASES[name]
    found = json.loads(judge(tmp_path, task, answer, "--format=json", device="cuda").stdout)
    assert (found["verdict"], found["sizes"]) == (verdict, []), found["reason"]
    if verdict == "verified":
        assert 0.05 < found["speedup"]["low"] <= found["speedup"]["high"] < 20


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["task.py"], "Give TASK.py and ANSWER.py"),
        (["task.py", "absent.py"], "absent.py: No such file"),
        (["mine.py", "task.py"], "mine.py is no task"),
        (["--manifest=task.py", "--out=out"], "task.py, line 2 is not a JSON object"),
    ],
)
def test_bad_input_is_named(tmp_path, arguments, words):
    (tmp_path / "task.py").write_text(samples.DOUBLING)
    (tmp_path / "mine.py").write_text(samples.DOUBLE)
    done = passblame(tmp_path, "judge", *arguments)
    assert done.returncode == 2 and words in done.stderr
