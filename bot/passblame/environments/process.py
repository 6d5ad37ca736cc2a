"""Run a command as a process group of its own, and leave none of that group behind."""

import contextlib
import functools
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from passblame.environments import SetupError

TAIL_BYTES = 8000
GRACE_SECONDS = 3.0  # between SIGTERM and SIGKILL
_POLL_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1


class Stopped(BaseException):
    """Someone asked this process to end."""


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Raise `Stopped` on the first request to end, so that children are ended and files closed."""
    numbers = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP]
    numbers = [n for n in numbers if n == signal.SIGTERM or signal.getsignal(n) != signal.SIG_IGN]

    def stop(number: int, frame: object) -> None:
        for each in numbers:
            signal.signal(each, lambda number, frame: None)
        raise Stopped(signal.Signals(number).name)

    earlier = [signal.signal(number, stop) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)


@dataclass(frozen=True)
class Finished:
    code: int | None  # None when it ran out of time
    tail: str  # the end of its output

    @property
    def how(self) -> str:
        if self.code is None:
            return "ran out of time"
        if self.code < 0:
            return f"was ended by signal {-self.code} ({signal.strsignal(-self.code)})"
        return f"exited with code {self.code}"


@dataclass(frozen=True)
class Shell:
    """The surroundings in which commands run: their variables, and a sandbox if there is one."""

    variables: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    wrap: Callable[[Sequence[str], Path], list[str]] = lambda command, folder: list(command)

    def run(
        self,
        command: Sequence[str],
        folder: Path,
        *,
        variables: Mapping[str, str] | None = None,
        deadline: float | None = None,
        echo: bool = False,
        started: Callable[[], None] = lambda: None,
    ) -> Finished:
        """`deadline` is on `time.monotonic`'s clock. `echo` copies the output to our stderr."""
        try:
            process = subprocess.Popen(
                self.wrap(command, folder),
                cwd=folder,
                env={**self.variables, **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=ending_with_us() if echo else None,
            )
        except OSError as error:
            raise SetupError(f"{command[0]} could not be started: {error.strerror}") from None
        with process:
            try:
                started()
                return _follow(process, deadline, echo)
            finally:
                _end_group(process)


def ending_with_us() -> Callable[[], object] | None:
    """A long step has a group of its own, which a SIGKILL sent to ours would miss."""
    if sys.platform != "linux":
        return None
    import ctypes

    return functools.partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM))


def _follow(process: "subprocess.Popen[bytes]", deadline: float | None, echo: bool) -> Finished:
    assert process.stdout is not None
    pipe, tail, code = process.stdout.fileno(), b"", None
    while deadline is None or time.monotonic() < deadline:
        # A child that it left behind may hold the pipe open, so the end of the output is no sign.
        code = process.poll()
        ready = select.select([pipe], [], [], _POLL_SECONDS if code is None else 0)[0]
        chunk = os.read(pipe, 1 << 20) if ready else b""
        tail = (tail + chunk)[-TAIL_BYTES:]
        if echo:
            with contextlib.suppress(OSError):
                os.write(2, chunk)
        if code is not None:
            break
        if ready and not chunk:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS / 5)
    return Finished(code, tail.decode(errors="replace").strip())


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    groups = {process.pid}
    try:
        if process.poll() is None:
            groups |= _groups_below(process.pid)
            _signal_group(process.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
    finally:
        for group in groups:
            _signal_group(group, signal.SIGKILL)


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
