"""Runs a plain script as one test: `python -m passblame_runner.worker.script FILE ARGS`."""

import os
import runpy
import sys
import traceback

from passblame_runner.recording.settings import Limits, Settings
from passblame_runner.records import Location, Outcome
from passblame_runner.worker.worker import Result, Worker, gap_in_stand_in


def run(path: str) -> Result:
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as ended:
        if ended.code:
            return Result(Outcome.FAILED, f"SystemExit: {ended.code}")
    except Exception as error:
        if gap := gap_in_stand_in(error):
            return Result(Outcome.NOT_JUDGED, f"needs a real GPU: {gap}")
        traceback.print_exc()
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        location = Location(path, lines[-1]) if lines and lines[-1] else None
        message = f"{type(error).__name__}: {error}"
        return Result(Outcome.FAILED, message, traceback.format_exc(), location, error)
    return Result(Outcome.PASSED)


def become_script() -> str:
    """Leaves the arguments and the path as `python FILE ARGS` would have them."""
    del sys.argv[0]
    path = os.path.abspath(sys.argv[0])
    sys.path[0] = os.path.dirname(path)
    return path


def main() -> None:
    path = become_script()
    worker = Worker(Settings.from_environment(), Limits())
    worker.begin(os.path.relpath(path))
    result = run(path)
    if result.outcome is Outcome.PASSED:
        worker.try_other_configs(lambda: run(path))
    elif result.outcome is Outcome.FAILED:
        worker.explain_failure(result, lambda: run(path))
    worker.end(result)


if __name__ == "__main__":
    main()
