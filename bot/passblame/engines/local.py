"""Jobs as processes on the bot's machine.

All state is a folder per job and `flock` locks, which the kernel drops when their holder dies. A
job has a supervisor of its own, so it outlives a restart of the bot. A queued job starts when a
poll finds a free slot.
"""

import dataclasses
import fcntl
import hashlib
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from passblame.engines import (
    BadResults,
    CannotStart,
    Handle,
    Job,
    Progress,
    State,
    check_id,
    local_job,
    unpack,
)
from passblame.engines.local_job import JobFolder, Order
from passblame.environments import sandbox
from passblame.github.client import GitHub
from passblame.github.errors import NotFound, Refused
from passblame.results import Artifact
from passblame.results.limits import MAX_ARCHIVE_BYTES
from passblame.settings import Confinement
from passblame.spec import to_json

# What a job inherits: how to find programs, packages and GPUs. Everything else may be a secret.
INHERITED = re.compile(
    r"PATH|HOME|USER|LANG|LC_\w+|TZ|TMPDIR|XDG_(CACHE_HOME|CONFIG_HOME|CONFIG_DIRS)"
    r"|VIRTUAL_ENV|CONDA_PREFIX|LD_LIBRARY_PATH|PASSBLAME_CACHE_DIR"
    r"|PIP_\w+|UV_(?!PUBLISH)\w+|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|GIT_SSL_CAINFO"
    r"|(?i:(https?|all|no)_proxy)|CUDA_\w+|NVIDIA_(VISIBLE_DEVICES|DRIVER_CAPABILITIES)"
    r"|\w+_NUM_THREADS|CC|CXX|MAX_JOBS|PYTHONPATH|PYTHONUSERBASE|(TRITON|TVM|(PY)?TORCH)_\w+"
)


@dataclass(frozen=True)
class LocalEngine:
    github: GitHub
    folder: Path  # replicas that share it share its slots
    slots: int = 1
    secrets: tuple[Path, ...] = ()  # files and folders that a job must not see
    confinement: Confinement = Confinement.AUTO
    patience: float = 5  # another replica may be in the middle of `start`

    def start(self, job: Job) -> Handle:
        try:
            chosen = sandbox.choose(self.confinement, job.from_fork)
        except sandbox.NoSandbox as error:
            raise CannotStart(str(error)) from None
        order = Order(
            commits=[side.commit or "" for side in job.spec.sides],
            seconds=job.limit_seconds,
            sandbox=chosen,
            hidden=[os.path.abspath(path) for path in (*self.secrets, self.folder)],
        )
        files = self._files(job)
        if not files.order.exists():
            files.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            local_job.write(files.spec, to_json(job.spec))
            local_job.write(files.order, json.dumps(dataclasses.asdict(order)))
        return self.poll(job, self._here()).handle

    def find(self, job: Job) -> Handle | None:
        return self._here() if self._files(job).order.exists() else None

    def poll(self, job: Job, handle: Handle) -> Progress:
        files = self._files(job)
        with ExitStack() as locks:
            try:
                lock = _try_lock(files.lock, locks)
            except FileNotFoundError:
                if handle != self._here() and time.time() < job.asked_at + job.limit_seconds:
                    return Progress(State.RUNNING, handle)  # on a replica with another folder
                return Progress(State.LOST, handle, "its folder is gone")
            if files.outcome.exists():
                state, detail = json.loads(files.outcome.read_text())
                return Progress(State(state), handle, detail)
            if lock is None:
                return Progress(State.RUNNING, handle)
            if files.begun.exists() or not files.order.exists():
                return Progress(State.LOST, handle, "its process was killed")
            for number in range(self.slots):
                if (slot := _try_lock(files.path.with_name(f".slot-{number}"), locks)) is not None:
                    return self._launch(job, handle, lock, slot)
        return Progress(State.QUEUED, handle)

    def collect(self, job: Job, handle: Handle) -> Artifact:
        try:
            with self._files(job).archive.open("rb") as archive:
                return unpack(archive.read(MAX_ARCHIVE_BYTES + 1))
        except FileNotFoundError as error:
            raise BadResults("the job's results are gone from the bot's machine") from error

    def cancel(self, job: Job, handle: Handle | None) -> bool:
        files = self._files(job)
        with ExitStack() as locks:
            try:
                files.cancel.touch()
                if not files.outcome.exists() and _try_lock(files.lock, locks) is None:
                    return False
            except FileNotFoundError:
                # Give the replica that has the folder its turn.
                elsewhere = handle not in (None, self._here())
                return not elsewhere or time.time() > job.asked_at + job.limit_seconds
            files.order.unlink(missing_ok=True)
            local_job.remove(files.path)
        return True

    def _files(self, job: Job) -> JobFolder:
        return JobFolder(self.folder.absolute() / check_id(job))

    def _here(self) -> Handle:
        place = f"{socket.gethostname()}:{self.folder.absolute()}"
        return hashlib.sha256(os.fsencode(place)).hexdigest()[:16]

    def _launch(self, job: Job, handle: Handle, lock: int, slot: int) -> Progress:
        try:
            remote = self.github.repo(job.spec.repository).git_remote()
        except (NotFound, Refused) as error:
            return Progress(State.BROKEN, handle, f"the bot cannot read the repository ({error})")
        files = self._files(job)
        files.evidence.mkdir(exist_ok=True)
        for each in job.evidence():
            (files.evidence / each.name).write_bytes(each.content() or b"")
        with files.log.open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", local_job.__name__],
                cwd=files.path,
                env={
                    name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)
                },
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=(lock, slot),
                start_new_session=True,
            )
        # A pipe keeps the credentials out of files and out of the process table.
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(json.dumps([remote.url, remote.environment]).encode())
        threading.Thread(target=process.wait, daemon=True).start()  # or it stays a zombie
        return Progress(State.RUNNING, handle)


def _try_lock(path: Path, locks: ExitStack) -> int | None:
    """The lock lasts until this descriptor is closed here and in every child that was given it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    locks.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return None
    return descriptor
