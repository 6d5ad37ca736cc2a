"""Runs a plain script as one test: `python -m passblame_runner.worker.script FILE ARGS`."""

import faulthandler
import os
import runpy
import sys
import traceback

from passblame_runner.recording.selection import Selection
from passblame_runner.recording.settings import Limits, Settings
from passblame_runner.records import Outcome
from passblame_runner.worker.failures import failure, headline, plain_traceback
from passblame_runner.worker.seeds import further_runs
from passblame_runner.worker.worker import Result, Worker


def run(path: str, settings: Settings) -> Result:
    arguments, folder = list(sys.argv), os.getcwd()
    try:
        runpy.run_path(path, run_name="__main__")
    except BaseException as error:
        if not isinstance(error, SystemExit):
            traceback.print_exc()
        elif not error.code:
            return Result(Outcome.PASSED)
        return failure(error, headline(error), plain_traceback(error), settings, path)
    finally:  # it may be run again
        sys.argv = arguments
        os.chdir(folder)
    return Result(Outcome.PASSED)


def become_script() -> str:
    """Leaves the arguments and the path as `python FILE ARGS` would have them."""
    del sys.argv[0]
    path = os.path.abspath(sys.argv[0])
    sys.path[0] = os.path.dirname(path)
    return path


def main() -> None:
    path = become_script()
    faulthandler.enable()
    settings, test = Settings.from_environment(), os.path.relpath(path)
    selection = Selection.read(settings.selection)
    worker = Worker(
        settings, Limits(), outcomes_only=selection.outcomes_only, haste=selection.haste
    )
    for _ in further_runs(worker, selection.seeds, [test]) if selection.seeds else [0]:
        worker.begin(test)
        result = run(path, settings)
        worker.look_further(result, lambda: run(path, settings))
        worker.settle()  # nothing is left to overlap with
        worker.end(result)


if __name__ == "__main__":
    main()
