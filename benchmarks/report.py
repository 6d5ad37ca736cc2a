"""From two results files to the PR comment: time and peak memory, at two sizes.

    python benchmarks/report.py [--records 100000]

Each figure is the best of three fresh processes, imports included. The floor is `json.loads` on
every line of the same two files, keeping nothing.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from passblame_runner import records as r


def write(path: Path, side: str, count: int) -> None:
    """A test to every three launches. Of the launches, 1% are faulty and 2% not judged."""
    chance = random.Random(side)
    lines = [r.to_line(r.Environment(side, None, "3.11", "triton", "3.8.0", "cpu", "sm_90", "1"))]
    culprit = r.Culprit("tritongpu-pipeline", r.Confidence.CONFIRMED)
    wrong = r.Problem(r.Kind.WRONG_VALUES, "values differ", culprit, ir_diff="- a\n+ b\n" * 100)
    for number in range(count // 4):
        test = f"tests/test_op{number % 90}.py::test_forward[float16-{number}-True]"
        shapes = tuple(f"{name}: float16[{number % 700}, 4096]" for name in ("x", "w", "out"))
        for ordinal in range(3):
            kernel = f"kernels.op{number % 90}.kernel{ordinal}"
            where = r.Location(f"kernels/op{number % 90}.py", 10 + ordinal)
            launch = r.Launch(
                test, kernel, 0, r.Verdict.AGREES, (number % 700, 1, 1), shapes, where
            )
            binary = f"{number % 90:08x}{ordinal:04x}{number % 7:04x}"
            resources = r.Resources(binary, binary, "BLOCK=128, num_warps=4, num_stages=3", 4, 64)
            launch = replace(launch, resources=resources, inputs=f"{number % 700:016x}")
            luck = chance.random()
            if luck < 0.01:
                launch = replace(launch, verdict=r.Verdict.FAULTY, problems=(wrong,))
            elif luck < 0.03:
                launch = replace(launch, verdict=r.Verdict.NOT_JUDGED, reason="inline PTX")
            lines.append(r.to_line(replace(launch, seconds=round(chance.random(), 3))))
        result = r.Test(test, r.Outcome.PASSED, seconds=round(chance.random(), 3))
        if chance.random() < 0.01:
            result = replace(result, outcome=r.Outcome.FAILED, message=f"assert {number} == 0")
        lines.append(r.to_line(result))
    lines.append(r.to_line(r.End(count // 4, count // 4 * 3)))
    path.write_text("".join(lines))


def comment(base: str, head: str) -> None:
    from passblame.compare import compare
    from passblame.report import CellResult, Report, render
    from passblame.results import read_results

    comparison = compare(read_results(base).side("base"), read_results(head).side("head"))
    assert "miscompiles" in render(Report((CellResult(comparison=comparison),)), "comment")


def floor(*paths: str) -> None:
    for path in paths:
        with open(path) as lines:
            for line in lines:
                json.loads(line)


def measure(step: str, paths: list[Path]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and MiB."""
    trials = []
    for _ in range(3):
        started = time.perf_counter()
        child = subprocess.Popen([sys.executable, __file__, "--step", step, *map(str, paths)])
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode:
            sys.exit(f"the {step} step failed")
        cpu = usage.ru_utime + usage.ru_stime
        trials.append((time.perf_counter() - started, cpu, usage.ru_maxrss / 1024))
    wall, cpu, memory = map(min, zip(*trials, strict=True))
    return wall, cpu, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=100_000, help="in each file")
    parser.add_argument("--step", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        name, *files = options.step
        {"comment": comment, "floor": floor}[name](*files)
        return
    times = []
    for count in (options.records // 10, options.records):
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{side}.jsonl") for side in ("base", "head")]
            for path in paths:
                write(path, path.stem, count)
            wall, cpu, memory = measure("comment", paths)
            ratio = cpu / measure("floor", paths)[1]
        times.append(cpu)
        print(
            f"2 x {count:,} records: {wall:.2f} s ({cpu:.2f} s of CPU, "
            f"{ratio:.1f} times the floor), {memory:.0f} MiB"
        )
    print(f"ten times the records: {times[1] / times[0]:.1f} times the CPU")


if __name__ == "__main__":
    main()
