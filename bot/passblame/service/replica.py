"""This process's name among the replicas, which it keeps across restarts."""

import fcntl
import itertools
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO


@dataclass(frozen=True)
class Replica:
    id: str
    folder: Path
    lock: TextIO  # the kernel frees it when the process dies, however it dies


def take_replica(data_dir: Path) -> Replica:
    """The first folder that no living process holds. With it come its local jobs and its tasks."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    numbers = itertools.count(1)
    while True:
        folder = data_dir / f"replica-{next(numbers)}"
        folder.mkdir(exist_ok=True)
        lock = (folder / "id").open("a+")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            continue
        lock.seek(0)
        if not (name := lock.read().strip()):
            name = secrets.token_hex(6)
            print(name, file=lock, flush=True)
        return Replica(name, folder, lock)
