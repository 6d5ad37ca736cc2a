"""Sees one local job through: fetch, `passblame job`, pack. Run it in the job's folder.

It reads the git remote and its credentials from stdin, and only its own `git fetch` gets them.
"""

import contextlib
import json
import os
import shutil
import stat
import sys
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

from passblame.engines import State
from passblame.results.limits import MAX_ARCHIVE_BYTES, MAX_ARTIFACTS_BYTES, MAX_RESULTS_BYTES
from passblame_runner.processes.group import run_group, to_stderr
from passblame_runner.records import ARTIFACTS_FOLDER, RESULTS_FILE

STOP_SECONDS = 15  # for a job to end its own children
LAST_WORDS_BYTES = 600


@dataclass(frozen=True)
class Order:
    commits: list[str]
    seconds: float
    sandbox: str | None
    hidden: list[str]


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.spec = path / "spec.json"
        self.order = path / "order.json"  # written last: the job exists once this does
        self.lock = path / "lock"  # held for as long as the supervisor lives
        self.begun = path / "begun"
        self.cancel = path / "cancel"
        self.log = path / "log"
        self.archive = path / "results.zip"
        self.outcome = path / "outcome.json"
        self.evidence = path / "evidence"
        self.scratch = path / "scratch"


class _Ended(Exception):
    def __init__(self, state: State, detail: str) -> None:
        self.state, self.detail = state, detail


def write(path: Path, text: str) -> None:
    """A reader sees all of the text or no file."""
    partial = path.with_name(f"{path.name}.{os.urandom(4).hex()}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def remove(folder: Path) -> None:
    """Tests leave read-only folders behind, which `rmtree` alone cannot empty."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


class Supervisor:
    def __init__(self, files: JobFolder) -> None:
        self.files = files
        self.order = Order(**json.loads(files.order.read_text()))
        self.deadline = time.monotonic() + self.order.seconds
        self.source, self.out = files.scratch / "source.git", files.scratch / "out"

    def fetch(self, url: str, credentials: dict[str, str]) -> None:
        git = ["git", f"--git-dir={self.source}"]
        refs = [f"{commit}:refs/heads/side-{n}" for n, commit in enumerate(self.order.commits)]
        self.source.mkdir(parents=True)
        for arguments in (
            ["init", "--quiet", "--bare", "--template="],
            ["config", "remote.origin.url", url],  # relative submodules start from it
            ["fetch", "--quiet", "--no-tags", "--depth=1", "origin", *refs],
        ):
            if self._run([*git, *arguments], {"GIT_TERMINAL_PROMPT": "0", **credentials}):
                raise _Ended(State.LOST, f"its commits could not be fetched: {self._last_words()}")

    def run_job(self) -> None:
        command = [sys.executable, "-m", "passblame", "job", str(self.files.spec)]
        command += [f"--source={self.source}", f"--out={self.out}"]
        command += [f"--work={self.files.scratch / 'work'}", f"--evidence={self.files.evidence}"]
        if self.order.sandbox:
            command += ["--confine", f"--sandbox={self.order.sandbox}"]
            command += [f"--hide={path}" for path in self.order.hidden]
        code = self._run(command, {})
        if code < 0:
            raise _Ended(State.LOST, f"its process was ended by signal {-code}")
        if not (self.out / RESULTS_FILE).exists():
            raise _Ended(State.BROKEN, f"it left no results: {self._last_words()}")

    def pack(self) -> None:
        """The archive that a workflow would upload, so that both engines' output is read alike."""
        too_large = f"its results are over the limit of {MAX_ARCHIVE_BYTES >> 20} MiB"
        room = MAX_RESULTS_BYTES + MAX_ARTIFACTS_BYTES
        paths = [self.out / RESULTS_FILE, *sorted(self.out.glob(f"{ARTIFACTS_FOLDER}/*"))]
        with zipfile.ZipFile(self.files.archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip:
            for path in paths:
                if path.is_symlink() or path.parent.is_symlink() or not path.is_file():
                    continue  # a link could lead to the bot's own files
                if (room := room - path.stat().st_size) < 0:
                    raise _Ended(State.BROKEN, too_large)
                zip.write(path, path.relative_to(self.out))
        if self.files.archive.stat().st_size > MAX_ARCHIVE_BYTES:
            raise _Ended(State.BROKEN, too_large)

    def _run(self, command: list[str], variables: dict[str, str]) -> int:
        def must_stop() -> bool:
            return self._cancelled() or time.monotonic() > self.deadline

        ended = run_group(
            command, os.environ | variables, must_stop, grace=STOP_SECONDS, echo=to_stderr
        )
        if ended.code is not None:
            return ended.code
        if self._cancelled():
            raise _Ended(State.CANCELLED, "it was cancelled")
        raise _Ended(State.TIMED_OUT, f"it was stopped after {self.order.seconds / 60:.0f} min")

    def _cancelled(self) -> bool:
        return self.files.cancel.exists() or not self.files.order.exists()

    def _last_words(self) -> str:
        with self.files.log.open("rb") as log:
            log.seek(max(self.files.log.stat().st_size - LAST_WORDS_BYTES, 0))
            return " ".join(log.read().decode(errors="replace").split())


def main() -> None:
    files = JobFolder(Path.cwd())
    if not (remote := sys.stdin.read()):
        return  # the bot died before it sent the remote; the next poll starts again
    files.begun.touch()
    outcome = (State.FINISHED, "")
    try:
        supervisor = Supervisor(files)
        supervisor.fetch(*json.loads(remote))
        supervisor.run_job()
        supervisor.pack()
    except _Ended as ended:
        outcome = (ended.state, ended.detail)
    except OSError as error:
        outcome = (State.BROKEN, f"the bot's machine could not run it: {error}")
    remove(files.scratch)  # first, since a full disk may be what stopped the job
    write(files.outcome, json.dumps(outcome))


if __name__ == "__main__":
    main()
