"""Times a suite on a GPU under pytest alone and under passblame, each from cold compile caches.

    python benchmarks/gpu_cost.py CHECKOUT [--out DIR] [-- PYTEST_ARGUMENTS]

With no arguments for pytest, CHECKOUT is Liger-Kernel's and two of its loss files are run. It ends
with status 1 if a launch was not judged, or the two runs differ.
`docs/benchmarks.md` has the figures.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from passblame.results import read_results
from passblame_runner.records import RESULTS_FILE, Outcome

LOSSES = ["test/transformers/test_tvd.py", "test/transformers/test_kl_div.py"]


def timed(name: str, checkout: Path, *arguments: str) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with tempfile.TemporaryDirectory() as cache:
        variables = {"HF_HUB_OFFLINE": "1", "PASSBLAME_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache}
        started, before = time.perf_counter(), used()
        done = subprocess.run(
            [sys.executable, "-m", *arguments],
            cwd=checkout,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        seconds = time.perf_counter() - started
    print(f"{name}: {seconds:.1f} s, {used() - before:.0f} s of CPU in its main processes")
    if done.returncode:
        print(f"exit status {done.returncode}\n{done.stdout[-3000:]}")
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--out", type=Path, help="where to keep passblame's results")
    parser.add_argument("tests", nargs="*")
    arguments = parser.parse_intermixed_args()
    checkout, tests = arguments.checkout, arguments.tests or LOSSES

    with tempfile.TemporaryDirectory() as folder:
        out, junit = (arguments.out or Path(folder, "out")).resolve(), Path(folder, "junit.xml")
        # So that neither run pays for reading torch from the disk.
        timed("collection", checkout, "pytest", "--collect-only", *tests)
        alone = timed("pytest alone", checkout, "pytest", f"--junitxml={junit}", *tests)
        command = ["passblame", "run", "--device", "cuda", "--out", str(out), "--", *tests]
        ours = timed("passblame", checkout, *command)
        section = read_results(out / RESULTS_FILE).side("head")
        passed_alone = sum(len(case) == 0 for case in ElementTree.parse(junit).iter("testcase"))

    passed = sum(test.outcome is Outcome.PASSED for test in section.tests)
    distinct = [launch for launch in section.launches if not launch.repeat]
    verdicts = Counter(launch.reason or launch.verdict.value for launch in distinct)
    print(f"on {section.environment.gpu}, with {len(os.sched_getaffinity(0))} CPUs")
    print(f"tests passed: {passed_alone} alone, {passed} under passblame")
    print(f"launches: {len(section.launches)}, {len(distinct)} distinct: {dict(verdicts)}")
    print(f"sampled: {sum(launch.sampled for launch in distinct)}")
    print(f"ratio: {ours / alone:.2f}")
    return int(passed != passed_alone or not distinct or any(each.reason for each in distinct))


if __name__ == "__main__":
    sys.exit(main())
