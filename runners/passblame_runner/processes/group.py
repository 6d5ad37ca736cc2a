"""Runs one command in a process group that cannot outlive its time limit, or us."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

LAST_LINES = 40
_LAST_BYTES = 8_000
# A watcher in the group waits on a pipe that closes when we die, however we die.
_GUARDED = 'exec 3<&0 </dev/null; (read _ <&3; kill -KILL 0) & exec "$@" 3<&-'


@dataclass(frozen=True)
class Ended:
    code: int | None  # None when we ended it
    log: str


def run_group(
    command: Sequence[str], environment: Mapping[str, str], must_stop: Callable[[], bool]
) -> Ended:
    # A file, not a pipe: nothing blocks when a child that was left behind holds it open.
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            ["/bin/sh", "-c", _GUARDED, "sh", *command],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            try:
                while (code := process.poll()) is None and not must_stop():
                    time.sleep(0.02)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        output.seek(max(os.fstat(output.fileno()).st_size - _LAST_BYTES, 0))
        text = re.sub(r"\x1b\[[\d;]*m", "", output.read().decode(errors="replace"))
    return Ended(code, "\n".join(text.strip().splitlines()[-LAST_LINES:]))
