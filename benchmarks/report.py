"""From two results files to the PR comment: time and peak memory, at two sizes.

    python benchmarks/report.py [--records 100000] [--only liger]

Each figure is the best of three fresh processes, imports included. The floor is `json.loads` on
every line of the same two files, keeping nothing, or `csv.reader` or `expat` for their formats.
"""

import argparse
import csv
import gc
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from xml.parsers import expat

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


def write_liger(path: Path, side: str, count: int) -> None:
    """Of the rows, 1% are a fifth slower on head."""
    chance = random.Random(side)
    with path.open("w", newline="") as file:
        file.write(
            "kernel_name,kernel_provider,kernel_operation_mode,metric_name,metric_unit,x_name,"
            "x_value,y_value_50,y_value_20,y_value_80,extra_benchmark_config_str,gpu_name,timestamp\n"
        )
        writer = csv.writer(file)
        for number in range(count):
            time = chance.gauss(1.2 if side == "head" and chance.random() < 0.01 else 1, 0.01)
            names = [f"op{number % 90}", "liger", "forward", "speed", "ms", "N", number]
            settings = json.dumps({"M": number % 50, "dtype": "torch.bfloat16"})
            figures = [time, time * 0.99, time * 1.01]
            writer.writerow([*names, *figures, settings, "NVIDIA H100", "2026-01-02 03:04:05"])


def write_ttsem(path: Path, side: str, count: int) -> None:
    """Four rows to a test. Of the rows, 1% are bad."""
    chance = random.Random(side)
    with path.open("w") as file:
        for number in range(count):
            bad = chance.random() < 0.01
            row = {
                "nodeid": f"tests/test_op{number // 4 % 90}.py::test_forward[{number // 4}]",
                "launch": number % 2,
                "fn": f"kernel{number // 4 % 90}",
                "stage": ("ttir", "ttgir")[number % 4 // 2],
                "verdict": "mismatch" if bad else "match",
                "n_diff": 128 * bad,
            }
            print(json.dumps(row | {"unsupported": [], "message": "", "seconds": 0.1}), file=file)


def write_junit(path: Path, side: str, count: int) -> None:
    """Of the tests, 1% fail."""
    chance = random.Random(side)
    with path.open("w") as file:
        file.write("<testsuite>\n")
        for number in range(count):
            failure = '<failure message="assert 1 == 0"/>' if chance.random() < 0.01 else ""
            names = f'classname="tests.test_op{number % 90}" name="test_forward[{number}]"'
            file.write(f'<testcase {names} time="0.1">{failure}</testcase>\n')
        file.write("</testsuite>\n")


# How each format is written, and a phrase that its comment must hold.
FORMATS = {
    "jsonl": (write, "miscompile"),
    "liger": (write_liger, "is slower in"),
    "ttsem": (write_ttsem, "miscompile"),
    "junit": (write_junit, "test failure"),
}


def comment(base: str, head: str) -> None:
    from passblame.compare import compare
    from passblame.report import CellResult, Report, render
    from passblame.results.formats.files import read_run

    gc.disable()  # as `passblame diff` does
    sides = (read_run(path, path.stem).side(path.stem) for path in (Path(base), Path(head)))
    text = render(Report((CellResult(comparison=compare(*sides)),)), "comment")
    assert FORMATS[Path(head).suffix[1:]][1] in text


def floor(*paths: str) -> None:
    for path in paths:
        with open(path) as lines:
            if path.endswith("junit"):
                expat.ParserCreate().Parse(lines.read(), True)
                continue
            for _ in csv.reader(lines) if path.endswith("liger") else map(json.loads, lines):
                pass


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
    parser.add_argument("--only", choices=FORMATS, help="one format, rather than each")
    parser.add_argument("--step", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        name, *files = options.step
        {"comment": comment, "floor": floor}[name](*files)
        return
    for name in [options.only] if options.only else FORMATS:
        run(name, options.records)


def run(name: str, records: int) -> None:
    times = []
    for count in (records // 10, records):
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{side}.{name}") for side in ("base", "head")]
            for path in paths:
                FORMATS[name][0](path, path.stem, count)
            wall, cpu, memory = measure("comment", paths)
            ratio = cpu / measure("floor", paths)[1]
        times.append(cpu)
        print(
            f"{name}, 2 x {count:,} records: {wall:.2f} s ({cpu:.2f} s of CPU, "
            f"{ratio:.1f} times the floor), {memory:.0f} MiB"
        )
    print(f"{name}, ten times the records: {times[1] / times[0]:.1f} times the CPU")


if __name__ == "__main__":
    main()
