"""`--out DIR`: the folder may hold anything, and only what passblame wrote there is replaced."""

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import click

from passblame.environments import cache_folder
from passblame_runner.records import ARTIFACTS_FOLDER, RESULTS_FILE

KEPT_RUNS = 20  # of the output folders that are made in the cache when there is no `--out`
_RUN_NAME = re.compile(r"\d{8}-\d{6}-\w{8}")
_RESULTS_START = b'{"type":"environment","side":'
# In the folder of a retry or another later job. One without it may be an `--out` of its own.
_LATER_JOB = ".passblame-job"


def is_foreign(path: Path, mark: bytes) -> bool:
    """Whether something is there that lacks what passblame writes near the start of that file."""
    if path.is_symlink() or not path.is_file():
        return os.path.lexists(path)
    with path.open("rb") as stream:
        start = stream.read(200)
    return bool(start) and mark not in start


def refusal(path: Path) -> str:
    return f"{path} is not as passblame wrote it, and would be lost: move it, or give another --out"


def claim(out: Path) -> None:
    """Make the folder, and clear it of the last run's results."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        if is_foreign(out / RESULTS_FILE, _RESULTS_START):
            raise click.ClickException(refusal(out / RESULTS_FILE))
        (out / RESULTS_FILE).unlink(missing_ok=True)
        (out / _LATER_JOB).unlink(missing_ok=True)
        for folder in [mark.parent for mark in out.glob(f"*/{_LATER_JOB}")]:
            if not folder.is_symlink() and not is_foreign(folder / RESULTS_FILE, _RESULTS_START):
                (folder / RESULTS_FILE).unlink(missing_ok=True)
                (folder / _LATER_JOB).unlink()
                _remove_if_empty(folder / ARTIFACTS_FOLDER, folder)
    except OSError as error:
        raise click.ClickException(f"cannot write to {out}: {error.strerror}") from None


@contextlib.contextmanager
def filling(out: Path) -> Iterator[Path]:
    """An empty folder, in which jobs may use any name. What they leave there moves to `out`."""
    claim(out)
    try:
        work = Path(tempfile.mkdtemp(dir=out, prefix=".passblame-"))
    except OSError as error:
        raise click.ClickException(f"cannot write to {out}: {error.strerror}") from None
    try:
        yield work
    finally:
        try:
            _move(work, out)
        except OSError as error:
            why = f"cannot write to {error.filename}: {error.strerror}. The results are in {work}"
            raise click.ClickException(why) from None


def _move(work: Path, out: Path) -> None:
    for artifact in list((work / ARTIFACTS_FOLDER).glob("*")):
        (out / ARTIFACTS_FOLDER).mkdir(exist_ok=True)
        # Names are hashes of content, so one that is there already needs no second copy.
        if os.path.lexists(target := out / ARTIFACTS_FOLDER / artifact.name):
            artifact.unlink()
        else:
            shutil.move(artifact, target)
    _remove_if_empty(work / ARTIFACTS_FOLDER)
    for path in list(work.iterdir()):
        if path.is_dir():
            (path / _LATER_JOB).touch()
        names = (path.with_stem(f"{path.stem}-{n}").name if n > 1 else path.name for n in count(1))
        path.rename(next(out / name for name in names if not os.path.lexists(out / name)))
    _remove_if_empty(work)


def _remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()


def new_run_folder() -> Path:
    """For a run with no `--out`."""
    runs = cache_folder() / "runs"
    try:
        runs.mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(dir=runs, prefix=time.strftime("%Y%m%d-%H%M%S-"))
    except OSError:
        return Path(tempfile.mkdtemp(prefix="passblame-"))
    for name in sorted(filter(_RUN_NAME.fullmatch, os.listdir(runs)))[:-KEPT_RUNS]:
        with contextlib.suppress(OSError):
            if time.time() - (runs / name).stat().st_mtime > 24 * 3600:  # so not one in progress
                shutil.rmtree(runs / name)
    return Path(folder)
