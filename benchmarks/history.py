"""False suspects and found slowdowns, on every neighbouring pair of a folder of nightlies.

    python benchmarks/history.py FOLDER [--word " liger"]

FOLDER holds results files whose names sort by time, such as those of Liger-Kernel's `gh-pages`.
Each run is held against the last one on its GPU, with all runs before that as history. Then one
kernel's timings in head are slowed by 10%, each kernel in turn. Neighbours are different commits,
so some of what counts as false here may be real.
"""

import argparse
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median

from passblame.compare import Status, compare
from passblame.history import History, history_of, levels
from passblame.history.series import readings
from passblame.history.suspects import Move, nominate
from passblame.results import Section
from passblame.results.formats.files import read_run
from passblame_runner.records import Kind

MIN_HISTORY = 5  # runs on the same GPU
SLOWER = 1.1


def suspected(base: Section, head: Section, history: History) -> int:
    findings = compare(base, head, history=history, drift=True).findings
    assert all(finding.status is not Status.NEW for finding in findings)
    slow = (finding for finding in findings if finding.kind is Kind.SLOWDOWN)
    return sum(len(finding.tests) for finding in slow if finding.status is Status.SUSPECTED)


def flat(base: Section, head: Section) -> int:
    """The timings that are over 5% slower."""
    before = levels(base.measurements)
    after = levels(row for row in head.measurements if not row.exact)
    return sum(value > 1.05 * before.get(series, value) for series, value in after.items())


def found(base: Section, head: Section, history: History, word: str = "") -> float:
    """The share of slowed rows that are nominated. Only rows with `word` in their name slow."""
    before = levels(base.measurements)
    moves, slowable = [], []
    for series, (value, row) in readings(head.measurements).items():
        if value and series in before and not row.exact:
            moves.append(Move(row.group, math.log(value / before[series]), False, row.spread or 0))
            moves[-1].learn([*history.get(series, ()), before[series]], value, 1)
            slowable.append(word in series.name)
    counts: Counter[bool] = Counter()
    for group in {move.group for move in moves}:
        planted, loss = list(moves), math.log(SLOWER)
        rows = [i for i, move in enumerate(moves) if move.group == group and slowable[i]]
        for i in rows:
            move = moves[i]
            planted[i] = replace(move, change=move.change + loss, from_usual=move.from_usual + loss)
        suspects = set(nominate(planted).suspects)
        counts.update(i in suspects for i in rows)
    return counts[True] / counts.total()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--word", default=" liger", help="also slow only the rows named so")
    options = parser.parse_args()
    earlier: dict[str | None, list[Section]] = {}
    table = []
    print(f"{'head':40}  flat 5%  suspected  found  found of{options.word}")
    for path in sorted(options.folder.iterdir()):
        head = read_run(path, "head").sections[-1]
        runs = earlier.setdefault(head.environment and head.environment.gpu, [])
        if len(runs) > MIN_HISTORY:
            base, history = runs[-1], history_of(levels(run.measurements) for run in runs[:-1])
            row = (flat(base, head), suspected(base, head, history))
            shares = (found(base, head, history), found(base, head, history, options.word))
            table.append((*row, *shares))
            print(f"{path.name:40} {row[0]:8} {row[1]:10} {shares[0]:6.0%} {shares[1]:6.0%}")
        runs.append(head)
    middle = [median(column) for column in zip(*table, strict=True)]
    print(f"{'median':40} {middle[0]:8g} {middle[1]:10g} {middle[2]:6.0%} {middle[3]:6.0%}")


if __name__ == "__main__":
    main()
