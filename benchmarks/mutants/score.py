"""Runs passblame on the mutants with no GPU, and holds what it says against the oracle."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

from passblame.results import read_results
from passblame_runner.records import RESULTS_FILE

from .rules import FAMILIES
from .selection import UNMUTATED, Mutant, draw, originals, write

GOAL = 0.98
# Finding out why a test failed takes many runs of it, and the failure is a finding either way.
PYTEST = ["-q", "--passblame-explain-seconds=0"]


def recorded_mutants(oracle: dict) -> list[Mutant]:
    mutants = {mutant.id: mutant for mutant in originals() + draw(oracle["seed"], oracle["count"])}
    results = oracle["results"]
    stale = [
        name
        for name, result in results.items()
        if name not in mutants or mutants[name].digest != result["digest"]
    ]
    if stale:
        raise SystemExit(
            f"{len(stale)} mutants have changed, such as {stale[0]}: record the oracle again"
        )
    if len(results) < len(mutants):
        print(f"the oracle lacks {len(mutants) - len(results)} of {len(mutants)} mutants")
    return [mutant for mutant in mutants.values() if mutant.id in results]


def findings_of(mutants: list[Mutant], folder: Path, options: list[str]) -> dict[str, list[str]]:
    """One run of passblame: for each mutant, the findings that name its test."""
    write(mutants, folder)
    command = [sys.executable, "-m", "passblame", "run", "--device", "cpu", "--format", "json"]
    done = subprocess.run(
        [*command, "--out", "out", *options, "--", *PYTEST],
        cwd=folder,
        env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | dict(os.environ),
        capture_output=True,
        text=True,
    )
    (folder / "report.json").write_text(done.stdout)
    (folder / "log.txt").write_text(done.stderr)
    results = folder / "out" / RESULTS_FILE
    tests = read_results(results).side("head").tests if results.exists() else []
    # A mutant that never ran has no finding either, and must not be taken for a miss.
    ran = {test.id.partition("::")[0] for test in tests}
    if absent := [mutant.id for mutant in mutants if mutant.file_name not in ran]:
        output = done.stderr[-2000:] + done.stdout[:2000]
        raise SystemExit(f"{len(absent)} mutants did not run, such as {absent[0]}:\n{output}")

    by_file = defaultdict(list)
    for finding in json.loads(done.stdout)["findings"]:
        for test in finding["tests"]:
            by_file[test.partition("::")[0]].append(finding["fault"] or finding["kind"])
    return {mutant.id: sorted(set(by_file[mutant.file_name])) for mutant in mutants}


def judge(
    mutants: list[Mutant], folder: Path, jobs: int, options: list[str]
) -> dict[str, list[str]]:
    # Sorted, because the draw's turns would give each run the same few families.
    mutants = sorted(mutants, key=lambda mutant: mutant.id)
    with ThreadPoolExecutor(jobs) as pool:
        runs = [
            pool.submit(findings_of, mutants[job::jobs], folder / f"run-{job}", options)
            for job in range(min(jobs, len(mutants)))
        ]
    return {name: found for run in runs for name, found in run.result().items()}


def report(mutants: list[Mutant], results: dict, findings: dict[str, list[str]]) -> bool:
    """Prints the score, and says whether it meets the goal."""
    # A kernel that is wrong or reported as written would have all its mutants counted as caught.
    unsound = [
        mutant
        for mutant in mutants
        if mutant.family == UNMUTATED and (findings[mutant.id] or results[mutant.id]["error"])
    ]
    for original in unsound:
        why = results[original.id]["error"] or ", ".join(findings[original.id])
        print(f"left out, since it is not clean unmutated: {original.id}: {why}")
    left_out = {original.kernel for original in unsound}
    mutants = [
        mutant for mutant in mutants if mutant.family != UNMUTATED and mutant.kernel not in left_out
    ]
    failed = [mutant for mutant in mutants if results[mutant.id]["outcome"] == "failed"]
    passed = [mutant for mutant in mutants if results[mutant.id]["outcome"] == "passed"]

    def share(group: list[Mutant]) -> str:
        count = sum(bool(findings[mutant.id]) for mutant in group)
        return f"{count} of {len(group)} ({count / len(group):.1%})" if group else "none"

    print("\n| Not clean | Of those that fail on the GPU | Of those that pass |\n|---|--:|--:|")
    for family in FAMILIES:
        shares = [
            share([mutant for mutant in group if mutant.family == family])
            for group in (failed, passed)
        ]
        print(f"| {family} | {' | '.join(shares)} |")
    print(f"| all | {share(failed)} | {share(passed)} |")
    compiled = [
        mutant for mutant in failed if "CompilationError" not in results[mutant.id]["error"]
    ]
    print(f"\nWithout those that Triton's frontend refuses: {share(compiled)}")

    missed = [mutant for mutant in failed if not findings[mutant.id]]
    print(f"\nFail on the GPU, and are clean: {len(missed)}")
    for mutant in missed:
        print(f"  {mutant.id}, {mutant.description}\n    {results[mutant.id]['error']}")
    kinds = Counter(kind for mutant in passed for kind in findings[mutant.id] or ["clean"])
    print("\nPass on the GPU:", ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    for mutant in passed:
        if findings[mutant.id]:
            print(f"  {mutant.id}, {mutant.description}\n    {', '.join(findings[mutant.id])}")
    return bool(failed) and not unsound and 1 - len(missed) / len(failed) >= GOAL


def score(path: Path, only: list[str], keep: Path | None, jobs: int, options: list[str]) -> int:
    oracle = json.loads(path.read_text())
    mutants = recorded_mutants(oracle)
    if only:
        chosen = [mutant for mutant in mutants if any(fnmatch(mutant.id, glob) for glob in only)]
        kernels = {mutant.kernel for mutant in chosen}
        mutants = [mutant for mutant in mutants if mutant in chosen or mutant.id in kernels]
    if keep and keep.exists():
        raise SystemExit(f"{keep} exists, and its tests would join the run")
    with tempfile.TemporaryDirectory() as folder:
        findings = judge(mutants, keep or Path(folder), jobs, options)
    print(f"oracle: {oracle['gpu']}, Triton {oracle['triton']}, torch {oracle['torch']}")
    return 0 if report(mutants, oracle["results"], findings) else 1
