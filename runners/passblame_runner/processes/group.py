"""Runs one command in a process group that cannot outlive its time limit, or us."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

TAIL_BYTES = 8000
_POLL_SECONDS = 0.05

Echo = Callable[[bytes], None]


@dataclass(frozen=True)
class Ended:
    code: int | None  # None when we ended it
    tail: str  # the end of its output

    @property
    def how(self) -> str:
        if self.code is None:
            return "ran out of time"
        if self.code < 0:
            return f"was ended by signal {-self.code} ({signal.strsignal(-self.code)})"
        return f"exited with code {self.code}"

    @property
    def uncoloured(self) -> str:
        return re.sub(r"\x1b\[[\d;]*m", "", self.tail).strip()


def to_stderr(output: bytes) -> None:
    with contextlib.suppress(OSError):
        os.write(2, output)


def run_group(
    command: Sequence[str],
    environment: Mapping[str, str],
    must_stop: Callable[[], bool],
    *,
    folder: Path | None = None,
    grace: float = 0,
    echo: Echo | None = None,
    tail_bytes: int = TAIL_BYTES,
    started: Callable[[], None] = lambda: None,
) -> Ended:
    """`grace` is the time between SIGTERM and SIGKILL. `echo` is given the output as it comes."""
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    tail = b""

    def follow(until: Callable[[], bool]) -> int | None:
        nonlocal tail
        assert process.stdout
        pipe = process.stdout.fileno()
        while True:
            # A child that it left behind may hold the pipe open: the output's end is no sign.
            code = process.poll()
            last = code is not None or until()
            ready = select.select([pipe], [], [], 0 if last else _POLL_SECONDS)[0]
            chunk = os.read(pipe, 1 << 20) if ready else b""
            tail = (tail + chunk)[-tail_bytes:]
            if echo and chunk:
                echo(chunk)
            if last:
                return code
            if ready and not chunk:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS / 5)

    with process, contextlib.ExitStack() as watcher:
        groups = {process.pid}
        try:
            watcher.enter_context(_ending_with_us(process.pid, "TERM" if grace else "KILL"))
            started()
            code = follow(must_stop)
        finally:
            try:
                if process.poll() is None:
                    groups |= _groups_below(process.pid)
                    if grace:
                        _signal_group(process.pid, signal.SIGTERM)
                        deadline = time.monotonic() + grace
                        follow(lambda: time.monotonic() > deadline)
            finally:
                for group in groups:
                    _signal_group(group, signal.SIGKILL)
    return Ended(code, tail.decode(errors="replace").strip())


@contextlib.contextmanager
def _ending_with_us(group: int, signal_name: str) -> Iterator[None]:
    """A kill of our group misses this one. A watcher's pipe closes however we die."""
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read _; kill -s {signal_name} -- -{group}"],
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def _groups_below(leader: int) -> set[int]:
    """The process groups of its descendants, which may have started sessions of their own."""
    children: dict[int, list[tuple[int, int]]] = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            _, parent, group = status.read_bytes().rpartition(b")")[2].split()[:3]
            children.setdefault(int(parent), []).append((int(status.parent.name), int(group)))
    groups, queue = set(), [leader]
    while queue:
        for child, its_group in children.pop(queue.pop(), ()):
            groups.add(its_group)
            queue.append(child)
    return groups - {os.getpgrp()}


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
