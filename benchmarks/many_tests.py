"""Runs a suite, and one of ten times as many tests, with no GPU: their time and their memory.

    python -m benchmarks.many_tests [TESTS]

Each test makes two launches that repeat no other, of 20 kernels in all. The memory of pytest alone
is that of the same tests with no launch. `docs/benchmarks.md` has the figures.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SUITE = """
import atexit, json, os, pathlib, re, pytest, torch, triton, triton.language as tl

@triton.jit(do_not_specialize=["by"])
def shift(x, out, by, KIND: tl.constexpr):
    at = tl.arange(0, 128)
    tl.store(out + at, tl.load(x + at) * KIND + by)

@pytest.mark.parametrize("number", range({count}))
def test_it(number):
    x = torch.ones(128, device="cuda" if {launches} else "cpu")
    for by in (number, -1 - number) if {launches} else ():
        shift[(1,)](x, out := torch.empty_like(x), by, number % 20)
        assert (out == number % 20 + by).all()

def peak(process):
    status = pathlib.Path(f"/proc/{{process}}/status").read_text()
    return int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) / 1024

atexit.register(lambda: pathlib.Path("peaks").write_text(json.dumps(peak("self"))))
"""
WATCH = """
import resource, runpy, sys
sys.argv[0] = "passblame_runner"
runpy.run_module("passblame_runner", run_name="__main__")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, file=open("own", "w"))
"""


def measure(count: int, launches: bool) -> tuple[float, float, float]:
    """Seconds, and the peak MiB of the worker and of the supervisor."""
    with tempfile.TemporaryDirectory() as name:
        folder, started = Path(name), time.perf_counter()
        (folder / "test_it.py").write_text(SUITE.format(count=count, launches=launches))
        ours = ["-c", WATCH, "--out=out", "--device=cpu", "--"]
        command = [sys.executable, *(ours if launches else ["-m", "pytest"]), "-q"]
        variables = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True)
        seconds, worker = time.perf_counter() - started, json.loads((folder / "peaks").read_text())
        if not launches:
            return seconds, worker, 0
        results = (folder / "out/results.jsonl").read_text()
        assert results.count('"depth":"ptx"') == 2 * results.count('"passed"') == 2 * count
        return seconds, worker, float((folder / "own").read_text())


def main(tests: str = "150") -> None:
    times = []
    for count in (int(tests), 10 * int(tests)):
        (seconds, worker, supervisor), (_, alone, _) = measure(count, True), measure(count, False)
        memory = f"worker {worker:.0f} MiB (pytest alone {alone:.0f}), supervisor {supervisor:.0f}"
        print(f"{count} tests: {seconds:.1f} s, {memory}", flush=True)
        times.append(seconds)
    print(f"{times[1] / times[0]:.1f} times the time")


if __name__ == "__main__":
    main(*sys.argv[1:])
