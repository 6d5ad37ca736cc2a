"""Runs a command under Landlock, and stays outside to clear up after it.

It stands in for what namespaces give for nothing: a private temporary folder, and an end to
whatever the command leaves running.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import stat
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from passblame.environments.sandbox import kernel
else:
    import kernel

NOBODY = 65534
STOP_SECONDS = 2  # under the grace that the launcher itself is given


def main() -> None:
    plan, command = json.loads(sys.argv[1]), sys.argv[2:]
    kernel.adopt_orphans()
    # A short path, since that of a socket in it may take only 107 bytes.
    temporary = tempfile.mkdtemp(prefix="passblame-", dir="/tmp")
    try:
        if (child := os.fork()) == 0:
            try:
                _become(command, plan, temporary)
            except OSError as error:
                print(f"{command[0]} could not be started: {error}", file=sys.stderr, flush=True)
            finally:
                os._exit(127)
        # The command is in our group, and has had the same signal.
        signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
        signal.signal(signal.SIGTERM, lambda *_: signal.alarm(STOP_SECONDS))
        while (ended := os.wait())[0] != child:
            pass
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
    finally:
        end_descendants()
        shutil.rmtree(temporary, ignore_errors=True)
    code = os.waitstatus_to_exitcode(ended[1])
    sys.exit(code if code >= 0 else 128 - code)


def _become(command: list[str], plan: dict[str, Any], temporary: str) -> None:
    # Root could read any process's variables, and change the kernel's settings in /proc.
    user = NOBODY if 0 in os.getresuid() else None
    if user is not None:
        for folder in (*plan["own"], temporary):
            _hand_over(folder, user)
        for output in (1, 2):  # or /dev/stdout could not be opened
            if stat.S_ISFIFO(os.fstat(output).st_mode):
                os.fchown(output, user, user)
    kernel.drop_privileges(user, plan["groups"])
    kernel.restrict_files([*plan["grants"], (temporary, kernel.OWN)], plan["abi"])
    # A Unix socket may lead to the database, or to a service manager that runs anything. Where
    # Landlock cannot tell those from a job's own, an install makes none, and a test, whose CUDA
    # driver needs to, connects none.
    sees_sockets = plan["abi"] >= kernel.UNIX_SOCKETS_ABI
    families = [socket.AF_NETLINK, *([socket.AF_INET, socket.AF_INET6] if plan["network"] else [])]
    families += [socket.AF_UNIX] if sees_sockets or not plan["network"] else []
    kernel.restrict_calls(families, may_connect=sees_sockets or plan["network"])
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and `exec` would pass that on
        signal.signal(ignored, signal.SIG_DFL)
    os.execvpe(command[0], command, {"TMPDIR": temporary, **os.environ})


def _hand_over(folder: str, user: int) -> None:
    os.chown(folder, user, user, follow_symlinks=False)
    for _, folders, files, parent in os.fwalk(folder):
        for name in (*folders, *files):
            with contextlib.suppress(FileNotFoundError):
                os.chown(name, user, user, dir_fd=parent, follow_symlinks=False)


def end_descendants() -> None:
    """After `adopt_orphans`, the children of each one that is killed become ours in turn."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            for child in _children():
                with contextlib.suppress(ProcessLookupError, ChildProcessError):
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)


def _children() -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found
