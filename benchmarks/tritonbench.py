"""Holds `passblame judge`'s decisions on values, with no GPU, against a real GPU's.

    python -m benchmarks.tritonbench gather CHECKOUT DIR   # thunlp/TritonBench's answers, as files
    python -m benchmarks.tritonbench gpu DIR SECONDS       # beside a GPU: writes DIR/ran.jsonl
    passblame judge --device cpu --manifest DIR/ran.jsonl --out DIR/out
    python -m benchmarks.tritonbench compare DIR

The GPU's side is plain Triton, with torch's own comparison. `docs/benchmarks.md` has the figures.
"""

import ast
import contextlib
import json
import os
import random
import re
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from passblame_runner.answers import tasks
from passblame_runner.answers.order import ANSWER_FILE, TASK_FILE, Benchmark, Order

SECONDS_EACH = 20
NUMBERS = (float, np.ndarray, np.generic)
ORDER = Order(Benchmark.TRITON_BENCH, "fp32", "", 0)


def lines_of(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def code_of(reply: str) -> str:
    reply = re.sub(r"<\|im_end\|>|<\|EOT\|>", "", reply)
    return reply.split("```python")[-1].split("```")[0].strip() + "\n"


def may_run(answer: str, task: str) -> bool:
    """It is Python, has a kernel, and defines what the test takes from the reference."""
    reference, test = (ast.parse(half) for half in tasks.halves(task))
    try:
        tree = ast.parse(answer)
    except (SyntaxError, ValueError):
        return False
    defined = [
        {getattr(node, "name", "") for node in each.body} for each in (reference, tree, test)
    ]
    used = {node.id for node in ast.walk(test) if isinstance(node, ast.Name)}
    return "triton.jit" in answer and (defined[0] & used) - defined[2] <= defined[1]


def gather(checkout: str, folder: str) -> None:
    data, out, count = Path(checkout, "data"), Path(folder), 0
    keys = {
        "G": ("TritonBench_G_v1.json", "output"),
        "T": ("TritonBench_T_v1.jsonl", "description"),
    }
    for part, (index, key) in keys.items():
        known = {x["file"]: "".join(x[key].split()) for x in json.loads((data / index).read_text())}
        answers = defaultdict(set)
        for path in sorted(Path(checkout, "LLM_generated").glob(f"Bench_{part}_*/*.jsonl")):
            for row in lines_of(path):
                asked = row["label"] if part == "G" else next(iter(row.values()))
                asked = "".join(re.sub(r"<\|\w+\|>", "", asked).split())
                asked = asked.rpartition("FunctionalDescription:")[2]
                named = [name for name, text in known.items() if text in asked or asked in text]
                if len(named) == 1:
                    answers[named[0]].add(code_of(row["predict"]))
        for name, own in answers.items():
            task = (data / f"TritonBench_{part}_v1" / name).read_text()
            place = out / f"{part}-{name.removesuffix('.py')}"
            place.mkdir(parents=True)
            (place / TASK_FILE).write_text(task)
            for number, answer in enumerate(sorted(x for x in own if may_run(x, task))):
                (place / f"{number}.py").write_text(answer)
                count += 1
    print(count, "distinct answers may run")


def results_of(reference: bool) -> tuple[Any, int]:
    """On the CPU, and how many launches it took."""
    import torch
    import triton

    from passblame_runner.answers import subjects

    # Or what an answer leaves unwritten would hold the results of the reference, which ran before.
    torch.use_deterministic_algorithms(True, warn_only=True)  # `torch.empty` gives NaN
    launches: list[Any] = []
    triton.knobs.runtime.launch_enter_hook = launches.append
    (run,) = subjects.trials(ORDER, reference)
    found = run(lambda: torch.random.fork_rng([0]))
    torch.cuda.synchronize()
    leaves = torch.utils._pytree.tree_leaves(found)
    numbers = (torch.tensor(np.asarray(x)) if isinstance(x, NUMBERS) else x for x in leaves)
    return [x.detach().cpu() if torch.is_tensor(x) else x for x in numbers], len(launches)


def agree(wanted: Any, got: Any) -> bool:
    import torch

    if not (torch.is_tensor(wanted) or torch.is_tensor(got)):
        return bool(wanted == got) or type(wanted) is type(got) is str
    wanted, got = (torch.as_tensor(each) for each in (wanted, got))
    exact = not (wanted.is_floating_point() or wanted.is_complex())
    close = 0 if exact else 1e-4 if wanted.element_size() >= 4 else 1e-2
    wide = (each.to(torch.complex128) for each in (wanted, got))
    return wanted.shape == got.shape and torch.allclose(*wide, close, close, equal_nan=True)


def try_answers(place: Path, answers: list[Path], log: Path) -> None:
    """In a process of its own, which a bad access or a hang ends."""
    import torch

    os.chdir(tempfile.mkdtemp())
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    shutil.copy(place / TASK_FILE, TASK_FILE)
    signal.alarm(2 * SECONDS_EACH)
    wanted, _ = results_of(reference=True)
    for answer in answers:
        signal.alarm(SECONDS_EACH)
        with log.open("a") as file:
            print(json.dumps({"began": answer.name}), file=file, flush=True)
            os.chdir(tempfile.mkdtemp())
            shutil.copy(place / TASK_FILE, TASK_FILE)
            shutil.copy(answer, ANSWER_FILE)
            try:
                got, launches = results_of(reference=False)
            except BaseException:
                torch.cuda.synchronize()
                continue
            right = False
            with contextlib.suppress(ValueError, TypeError, RuntimeError):
                right = all(agree(*pair) for pair in zip(wanted, got, strict=True))
            names = {"task": f"{place.name}/{TASK_FILE}", "answer": f"{place.name}/{answer.name}"}
            if launches:
                found = {"id": names["answer"], **names, "gpu": "right" if right else "wrong"}
                print(json.dumps(found), file=file)


def try_task(place: Path, until: float) -> list[dict[str, Any]]:
    log, left = Path(tempfile.mkdtemp(), "log"), sorted(place.glob("[0-9]*.py"))
    log.touch()
    while left and time.time() < until:
        if not (child := os.fork()):
            try:
                try_answers(place, left, log)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        begun = {each.get("began") for each in lines_of(log)}
        rest = [each for each in left if each.name not in begun]
        left = rest if len(rest) < len(left) else []
    return [each for each in lines_of(log) if "id" in each]


def gpu(folder: str, seconds: str) -> None:
    """Tasks in a random order, for so long."""
    import torch._dynamo  # noqa: F401  (once, before the forks)
    import triton.language  # noqa: F401

    places = sorted(each.resolve() for each in Path(folder).iterdir() if each.is_dir())
    random.Random(0).shuffle(places)
    until = time.time() + float(seconds)
    with get_context("fork").Pool() as pool:
        found = pool.starmap(try_task, [(each, until) for each in places], chunksize=1)
    ran = [each for own in found for each in own]
    Path(folder, "ran.jsonl").write_text("".join(json.dumps(each) + "\n" for each in ran))
    print(len(ran), "answers ran:", Counter(each["gpu"] for each in ran))


def compare(folder: str) -> None:
    theirs = {each["id"]: each["gpu"] for each in lines_of(Path(folder, "ran.jsonl"))}
    ours = lines_of(Path(folder, "out/verdicts.jsonl"))
    decided = [each for each in ours if each["values"]]
    differing = [each for each in decided if each["values"] != theirs[each["id"]]]
    for each in differing:
        print(each["id"], f"is {theirs[each['id']]} on the GPU:", each["verdict"], each["reason"])
    print(len(ours), "answers:", dict(Counter(each["verdict"] for each in ours)))
    print(f"{len(decided) - len(differing)} of {len(decided)} decisions on values agree")
    print(f"median {statistics.median(each['cpu_seconds'] for each in ours):.1f} s of CPU")


if __name__ == "__main__":
    {"gather": gather, "gpu": gpu, "compare": compare}[sys.argv[1]](*sys.argv[2:])
