"""Runs tests from Liger-Kernel's unchanged suite, or another's, with no GPU, from cold caches.

    python benchmarks/liger.py LIGER_CHECKOUT TEST_LIST [--out DIR] [-- OPTIONS_OF_RUN]

TEST_LIST has one pytest node id a line. The suite's own needs (`transformers`) must be importable,
for instance through PYTHONPATH. `docs/benchmarks.md` has the figures.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from passblame.results import Section, read_results
from passblame_runner.records import RESULTS_FILE, Depth, Outcome, Verdict

SLOWEST = 8
PLUGINS = Path(__file__).resolve().with_name("plugins")


def run(checkout: Path, tests: list[str], out: Path, options: list[str]) -> dict[str, object]:
    """`ptx_clock` leaves the seconds of each check through PTX in `out`."""
    command = [sys.executable, "-m", "passblame", "run", "--device", "cpu", "--format", "json"]
    with tempfile.TemporaryDirectory() as cache:
        variables = {"HF_HUB_OFFLINE": "1", "PASSBLAME_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache}
        variables["PYTHONPATH"] = os.pathsep.join([str(PLUGINS), os.environ.get("PYTHONPATH", "")])
        clock = ["-p", "ptx_clock", f"--ptx-clock={out / 'ptx-seconds'}"]
        done = subprocess.run(
            [*command, "--out", str(out), *options, "--", *clock, *tests],
            cwd=checkout,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            text=True,
        )
    if not done.stdout:
        raise SystemExit(f"passblame gave no report, and exit status {done.returncode}")
    report: dict[str, object] = json.loads(done.stdout)
    return report


def describe(section: Section) -> None:
    outcomes = Counter(test.outcome for test in section.tests)
    print("tests:", ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    for test in section.tests:
        if test.outcome in (Outcome.FAILED, Outcome.NOT_JUDGED):
            print(f"  {test.outcome}: {test.id}: {test.message}")

    launches = section.launches
    short = Counter(
        f"{launch.kernel}: {'sampled' if launch.sampled else launch.reason}"
        for launch in launches
        if launch.sampled or launch.reason or launch.verdict is Verdict.NOT_JUDGED
    )
    whole, kernels = len(launches) - short.total(), {launch.kernel for launch in launches}
    share = whole / max(len(launches), 1)
    print(
        f"launches: {len(launches)} of {len(kernels)} kernels, {whole} judged whole ({share:.1%})"
    )
    for why, count in short.most_common():
        print(f"  {count} x {why}")

    distinct = [launch.depth is Depth.PTX for launch in launches if not launch.repeat]
    print(f"through PTX: {sum(distinct)} of {len(distinct)} distinct launches")
    print(f"in launches and their compiles: {sum(launch.seconds for launch in launches):.0f} s")
    for test in sorted(section.tests, key=lambda test: -test.seconds)[:SLOWEST]:
        print(f"  {test.seconds:5.1f} s {test.id}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("tests", type=Path)
    parser.add_argument("--out", type=Path, help="where to keep the results")
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_intermixed_args()
    lines = arguments.tests.read_text(encoding="utf-8-sig").splitlines()
    tests = [line.strip() for line in lines if line.strip()]

    with tempfile.TemporaryDirectory() as folder:
        out = (arguments.out or Path(folder)).resolve()
        started = time.perf_counter()
        report = run(arguments.checkout, tests, out, arguments.options)
        seconds = time.perf_counter() - started
        describe(read_results(out / RESULTS_FILE).side("head"))
        in_ptx = sum(map(float, (out / "ptx-seconds").read_text().split()))

    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu, gib = used.ru_utime + used.ru_stime, used.ru_maxrss / (1 << 20)
    print(f"time: {seconds:.0f} s, {cpu:.0f} s of CPU, {gib:.1f} GiB at most in one process")
    print(f"the check through PTX: {in_ptx:.0f} s of CPU, which adds {in_ptx / (cpu - in_ptx):.0%}")
    print("verdict:", report["verdict"])
    for finding in report["findings"]:  # type: ignore[attr-defined]
        print(f"  {finding['kind']} in {finding['kernel']}, culprit {finding['culprit']}")
        print(f"    {finding['location']}: {finding['message']}")
        print("".join(f"    {test}\n" for test in finding["tests"]), end="")


if __name__ == "__main__":
    main()
