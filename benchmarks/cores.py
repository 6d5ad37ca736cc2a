"""Times a suite with no GPU on several sets of cores, each from cold compile caches.

    python -m benchmarks.cores CHECKOUT TEST_LIST CPUS[@CLONE]... [--with REQ]... [--at-once]

CPUS is as `taskset -c` takes it. CLONE is another clone of passblame, to run in place of this one.
TEST_LIST has one of pytest's arguments a line. `docs/benchmarks.md` has the figures.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def timed(given: argparse.Namespace, where: str) -> float:
    cpus, _, clone = where.partition("@")
    own = [f"{clone}/bot", f"{clone}/runners"] if clone else []
    path = os.pathsep.join([*own, os.environ.get("PYTHONPATH", "")])
    command = ["taskset", "-c", cpus, sys.executable, "-m", "passblame", "run", "--device=cpu"]
    command += ["--format=json", *(f"--with={pin}" for pin in given.pins), "--"]
    tests = given.tests.read_text(encoding="utf-8-sig").splitlines()
    with tempfile.TemporaryDirectory() as cache:
        variables = {"HF_HUB_OFFLINE": "1", "PASSBLAME_CACHE_DIR": cache, "PYTHONPATH": path}
        started = time.perf_counter()
        done = subprocess.run(
            [*command, *tests], cwd=given.checkout, env=os.environ | variables, capture_output=True
        )
        seconds = time.perf_counter() - started
    report = json.loads(done.stdout)
    judged, passed = report["launches"]["judged"], report["tests"]["passed"]
    found = [each["id"] for each in report["findings"]]
    print(f"{where}: {seconds:.0f} s, {passed} passed, {judged} launches, {found}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("tests", type=Path)
    parser.add_argument("places", nargs="+")
    parser.add_argument("--with", dest="pins", action="append", default=[])
    parser.add_argument("--at-once", action="store_true", help="for sets that share no core")
    given = parser.parse_args()
    with ThreadPoolExecutor(len(given.places) if given.at_once else 1) as pool:
        first, *rest = pool.map(lambda where: timed(given, where), given.places)
    print("times as fast as the first:", ", ".join(f"{first / each:.2f}" for each in rest))


if __name__ == "__main__":
    main()
