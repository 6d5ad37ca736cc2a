"""`python -m passblame_runner.timer PIPES --top DIR -- PYTEST_ARGS`, as a job starts it."""

import argparse
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from passblame_runner.arguments import DROP_ABSENT, DROP_ABSENT_HELP, is_script, to_run
from passblame_runner.imports import when_imported


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m passblame_runner.timer")
    parser.add_argument("pipes", type=Path, help="the folder of the job's two pipes")
    parser.add_argument("--top", type=Path, default=".", help="the top of the checkout")
    parser.add_argument("--hold", action="store_true", help="keep other jobs from timing")
    parser.add_argument(DROP_ABSENT, action="store_true", help=DROP_ABSENT_HELP)
    split = words.index("--")
    options, given = parser.parse_args(words[:split]), words[split + 1 :]
    if not find_spec("torch"):
        sys.exit("timing a call needs torch, for its profiler")
    from passblame_runner.timer.suites import Plugin, script
    from passblame_runner.timer.timer import Timer

    timer = Timer(options.top.resolve(), options.pipes, options.hold)
    when_imported("triton", timer.meet_triton)
    if is_script(given):
        timer.serve([script(given)])
        return 0
    with to_run(given, options.drop_absent) as arguments, tempfile.TemporaryDirectory() as cache:
        own = ["-q", "--continue-on-collection-errors", "-o", f"cache_dir={cache}"]
        return pytest.main([*own, *arguments], [Plugin(timer)])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
