"""Run a command as a process group of its own, and leave none of that group behind."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from passblame.environments import SetupError

TAIL_BYTES = 8000
GRACE_SECONDS = 3.0  # between SIGTERM and SIGKILL
_POLL_SECONDS = 0.05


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
            )
        except OSError as error:
            raise SetupError(f"{command[0]} could not be started: {error.strerror}") from None
        with process:
            try:
                started()
                return _follow(process, deadline, echo)
            finally:
                _end_group(process)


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
    try:
        if process.poll() is None:
            _signal_group(process.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
    finally:
        _signal_group(process.pid, signal.SIGKILL)


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
