"""Spoils the PTX of launches that `tests/device/recorder.py` recorded, and counts what is found.

    python -m benchmarks.ptx_faults FOLDER [LAUNCHES]

The launches are spread evenly over the tests' functions. Each has its barriers stripped, and gets
five faults, one at a time. What is missed is listed.
"""

import difflib
import random
import sys
from collections import Counter, defaultdict
from itertools import zip_longest
from pathlib import Path

from passblame_runner.semantics import NotJudged, Reference, load
from passblame_runner.semantics.ptx.check import sampled_run
from tests.device import recorder
from tests.ptx import planting

TRIALS = 5
MOST_WORK = 2e8  # of a launch that is used


def chosen(folder: Path) -> list[Path]:
    files, by_function = sorted(folder.glob("*.npz")), defaultdict(list)
    random.Random(0).shuffle(files)
    for file in files:
        by_function[recorder.load(file).test.partition("[")[0]].append(file)
    return [file for row in zip_longest(*by_function.values()) for file in row if file]


def try_launch(file: Path, counts: Counter[str]) -> None:
    recorded = recorder.load(file)
    reference, binary = Reference(load(recorded.module), recorded.call), recorded.binary
    right = sampled_run(reference, binary, MOST_WORK)
    if planting.shows(reference, binary):
        print(f"already faulty: {file.stem} {recorded.test}")
        return
    counts["launches"] += 1
    if planting.BARRIER.search(binary.text):
        needs = planting.needs_barriers(reference, binary)
        found = planting.shows(reference, planting.without_barriers(binary))
        counts[
            f"barriers {'needed' if needs else 'not shown to be needed'}, race found: {found}"
        ] += 1
        if needs and not found:
            print(f"missed its barriers: {file.stem} {recorded.test}")
    for seed in range(TRIALS):
        spoilt = planting.with_a_fault(binary, random.Random(f"{file.stem} {seed}"))
        try:
            if not planting.differ(right, sampled_run(reference, spoilt, 3 * MOST_WORK)):
                continue
        except NotJudged:  # it would not assemble, or has no end
            continue
        found = planting.shows(reference, spoilt)
        counts[f"faults that change the output, found: {found}"] += 1
        if not found:
            lines = difflib.unified_diff(*(b.text.split("\n") for b in (binary, spoilt)), n=0)
            change = " ".join(" ".join(list(lines)[3:]).split())[:150]
            print(f"missed: {file.stem} {recorded.test[:50]}: {change}", flush=True)


def main(folder: str, launches: str = "400") -> None:
    counts = Counter[str]()
    for file in chosen(Path(folder)):
        if counts["launches"] < int(launches):
            try:
                try_launch(file, counts)
            except NotJudged:
                counts["launches too long or not judged"] += 1
    for what, count in sorted(counts.items()):
        print(f"{count:5} {what}")


if __name__ == "__main__":
    main(*sys.argv[1:])
