"""Runs a job that times calls, and nothing else."""

import shutil
import subprocess
from pathlib import Path

from passblame.environments.git import Remote
from passblame.environments.workspace import Host
from passblame.jobs.execute import Execution
from passblame.results import read_results
from passblame.spec import Cell, JobKind, JobSpec, Side
from passblame_runner.records import RESULTS_FILE, TIMING
from tests.pairing.projects import commit


def stand_in(folder):
    shutil.copy(Path(__file__).with_name("standin.py"), folder / "standin.py")
    (folder / "conftest.py").write_text("import standin\n")


def timed(folder, change, scratch, **fields):
    """The section of a job whose base is the folder, and head what `change` makes of it."""
    commit(folder)
    change(folder)
    base = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, text=True).strip()
    sides = Side("base", base), Side("head", None)
    spec = JobSpec("job", JobKind.TRACE, "", Cell(), sides, profile=True, every_call=True, **fields)
    Execution(Host(folder, trusted=True), scratch, Remote(str(folder))).run(spec, scratch / "out")
    return read_results(scratch / "out" / RESULTS_FILE).side(TIMING)
