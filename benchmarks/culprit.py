"""Time to the culprit, against the floor of importing torch and Triton and compiling once.

Both are whole processes with cold compile caches, run in turn.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from passblame.environments.overlay import overlay

CASE = Path(__file__).parents[1] / "tests" / "cases" / "pooled-history"
TRITON = "triton==3.8.0"
ROUNDS = 7
FLOOR = """
import torch, triton
from triton.backends.compiler import GPUTarget
from test_case import pool_kernel
names = dict(zip(pool_kernel.arg_names, ["*fp32"] * 3 + ["i32"] * 2 + ["constexpr"]))
source = triton.compiler.ASTSource(pool_kernel, names, {"DIM": 128})
triton.compile(source, target=GPUTarget("cuda", 90, 32))
"""


def timed(command: list[str], path: list[Path]) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(CASE / "case.py", Path(folder, "test_case.py"))
        variables = {"TRITON_CACHE_DIR": folder, "PYTHONPATH": os.pathsep.join(map(str, path))}
        started = time.perf_counter()
        done = subprocess.run(
            command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
        )
        seconds = time.perf_counter() - started
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        raise SystemExit(done.stderr)
    return seconds, done.stdout


def main() -> None:
    # A compile is cached by its IR, which holds the kernel's path: a new folder is a cold cache.
    triage = [sys.executable, "-m", "passblame", "run", "--with", TRITON, "--device", "cpu"]
    triage += ["--format", "json", "--", "test_case.py"]
    floors, ours = [], []
    for _ in range(ROUNDS):
        floors.append(timed([sys.executable, "-c", FLOOR], overlay([TRITON], sys.executable))[0])
        seconds, report = timed(triage, [])
        ours.append(seconds)
    print("culprit:", json.loads(report)["findings"][0]["culprit"]["pass"])
    print(f"floor {statistics.median(floors):.2f} s, passblame {statistics.median(ours):.2f} s")
    ratios = [a / b for a, b in zip(ours, floors, strict=True)]
    print(f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
