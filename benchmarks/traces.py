"""Summarising a large IKET trace, against `json.loads` merely reading it.

    python benchmarks/traces.py [--rounds 3]

The traces repeat a real launch over more blocks and launches, with jitter on its timestamps. Each
measurement is a process of its own. Exits 1 if a target is missed.
"""

import argparse
import gzip
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLE = Path(__file__).parents[1] / "tests/traces/data/iket-4.8-base.trace.json.gz"
MEASURE = """
import json, re, sys, time
from pathlib import Path
from passblame_runner.traces import read_trace, summarise

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024

path, before, started = Path(sys.argv[2]), peak(), time.process_time()
kept = json.loads(path.read_bytes()) if sys.argv[1] == "loads" else summarise(read_trace(path))
print(time.process_time() - started, peak() - before)
"""
COPIES = 18  # of the sample's blocks in one launch, which makes it 0.75 MB


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def moved(record, time, place, jitter):
    made = dict(record)
    for key in made.keys() & {"startTs", "endTs", "timestamp"}:
        made[key] += time + (32 * jitter.randrange(2) if key == "endTs" else 0)
    if "locIdx" in made:
        made["locIdx"] += place
    if "warpLocIdxs" in made:
        made["warpLocIdxs"] = [at + place for at in made["warpLocIdxs"]]
    return made


def write_trace(path, megabytes):
    sample, jitter = json.loads(gzip.decompress(SAMPLE.read_bytes())), random.Random(0)
    launch = sample["launches"][0]
    warps = sample["locationTable"][: len(launch["warpLifetimes"])]
    places = [
        warp | {"ctaId": [warp["ctaId"][0] + copy * launch["gridDimX"], 0, 0]}
        for copy in range(COPIES)
        for warp in warps
    ]
    with path.open("w") as file:
        size, number = file.write('{"graphLaunches":{},"launches":['), 0
        while size < megabytes * 1e6:
            events = {
                kind: [
                    moved(record, number * 64_000, copy * len(warps), jitter)
                    for copy in range(COPIES)
                    for record in launch[kind]
                ]
                for kind in ("markers", "ranges", "warpLifetimes")
            }
            size += file.write("," * bool(number) + compact(launch | events))
            number += 1
        tables = {"locationTable": places, "stringTable": sample["stringTable"]}
        file.write("]," + compact(tables)[1:])


def measure(what, path):
    output = subprocess.check_output([sys.executable, "-c", MEASURE, what, str(path)])
    return tuple(map(float, output.split()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.trace.json"), Path(folder, "large.trace.json")
        write_trace(small, 7.5)
        write_trace(large, 75)
        cases = [("loads", large), ("summarise", large), ("summarise", small)]
        taken = [[measure(*case) for case in cases] for _ in range(rounds)]
        loads, big, little = best = [min(results) for results in zip(*taken, strict=True)]
        for (what, path), (seconds, memory) in zip(cases, best, strict=True):
            size = path.stat().st_size / 1e6
            print(f"{what:10} {size:5.1f} MB  {seconds:6.3f} s of CPU  {memory / 1e6:5.0f} MB more")
    ratios = [
        ("time, against json.loads", big[0] / loads[0], 1),
        ("memory, against json.loads", big[1] / loads[1], 1),
        ("time, 75 MB against 7.5 MB", big[0] / little[0], 12),
    ]
    for what, ratio, target in ratios:
        print(f"{what:27} {ratio:5.2f}x  (target: under {target})")
    return int(any(ratio >= target for _, ratio, target in ratios))


if __name__ == "__main__":
    sys.exit(main())
