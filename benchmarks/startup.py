"""What `passblame run` adds to the runner's own time, and what a warm `--with` costs.

The suite is one empty test, the worst case: there is least of the runner to hide work behind.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from passblame.environments.overlay import overlay

ROUNDS = 15
PIN = "triton==3.8.0"
COMMANDS = {
    "the runner alone": ["passblame_runner"],
    "run": ["passblame", "run"],
    "run --format json": ["passblame", "run", "--format", "json"],
    f"run --with {PIN}": ["passblame", "run", "--with", PIN],
    "run --config": ["passblame", "run", "--config", "config.yml"],
}


def seconds(command: list[str], folder: str) -> float:
    began = time.perf_counter()
    arguments = [sys.executable, "-m", *command, "--out", "out", "--", "test_empty.py"]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    if "1 passed" not in done.stderr:
        raise SystemExit(done.stderr)
    return time.perf_counter() - began


def main() -> None:
    os.environ.pop("VIRTUAL_ENV", None)
    overlay([PIN], sys.executable)
    began = time.perf_counter()
    for _ in range(100):
        overlay([PIN], sys.executable)
    print(f"a warm overlay takes {(time.perf_counter() - began) * 10:.1f} ms")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_empty.py").write_text("def test_empty(): pass\n")
        Path(folder, "config.yml").write_text("tests: .\n")
        rounds = [[seconds(each, folder) for each in COMMANDS.values()] for _ in range(ROUNDS)]
    for column, name in enumerate(COMMANDS):
        whole = statistics.median(times[column] for times in rounds)
        added = statistics.median(times[column] - times[0] for times in rounds)
        print(f"{name:28} {whole:.3f} s  {added:+.3f} s")


if __name__ == "__main__":
    main()
