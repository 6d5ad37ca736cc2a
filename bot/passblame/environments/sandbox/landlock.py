"""Confine a command with Landlock, which needs no privilege and no namespace.

Landlock only grants: a folder with a secret in it is given entry by entry. `launcher` applies the
grants in the command's own process.
"""

import contextlib
import json
import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from passblame.environments.sandbox import kernel, launcher
from passblame.environments.sandbox.kernel import Access
from passblame.environments.sandbox.model import (
    NEVER_SHOWN,
    SYSTEM,
    Reach,
    gpu_devices,
    hardware_folder,
)
from passblame_runner.processes.group import Ended

OLDEST_ABI = 3  # before it, a job could truncate any file of its user's
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_LOOKED_FOR = (
    *("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "uv.toml", ".python-version"),
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
)
_READ = Access.EXECUTE | Access.READ_FILE | Access.READ_DIR
_USE = Access.READ_FILE | Access.READ_DIR | Access.WRITE_FILE | Access.TRUNCATE
# Semaphores live there. Unlisted, since the folder is the whole machine's.
_SHARED_MEMORY = (_USE | Access.MAKE_REG | Access.REMOVE_FILE) & ~Access.READ_DIR
# The launcher must start whatever the tested code's variables and folder say about imports.
_START = "import sys; sys.path.append(sys.argv.pop(1)); import launcher; launcher.main()"


def missing() -> str | None:
    if platform.machine() not in kernel.MACHINES:
        return f"passblame cannot use Landlock on {platform.machine()}"
    if not (abi := kernel.landlock_abi()):
        return "the kernel offers no Landlock"
    return f"the kernel's Landlock is too old (ABI {abi})" if abi < OLDEST_ABI else None


def lies_in_a_project(folder: Path) -> bool:
    """pytest and uv look for their settings in every folder above a checkout, and stop at a file
    that they find and may not read."""
    return any(
        os.path.exists(above / name) for above in (folder, *folder.parents) for name in _LOOKED_FOR
    )


def command_line(reach: Reach, command: Sequence[str], folder: Path) -> list[str]:
    plan = {
        "grants": [(str(path), access) for path, access in _grants(reach)],
        "own": [str(path) for path in reach.writable],
        "groups": sorted({os.stat(device).st_gid for device in gpu_devices()} - {0}),
        "network": reach.network,
        "abi": kernel.landlock_abi(),
    }
    here = str(Path(__file__).parent)
    return [sys.executable, "-I", "-S", "-c", _START, here, json.dumps(plan), *command]


def guarded(run: Callable[[], Ended]) -> Ended:
    """A launcher ends what its command left running. If it is killed first, we do."""
    kernel.adopt_orphans()
    ended = None
    try:
        ended = run()
        return ended
    finally:
        if ended is None or ended.code is None or ended.code < 0:
            launcher.end_descendants()


def _grants(reach: Reach) -> Iterator[tuple[Path, Access]]:
    wanted = dict.fromkeys((*SYSTEM, Path(hardware_folder()), *reach.readable), _READ)
    # CUDA does not start unless it can name its threads in /proc. Landlock itself denies the
    # memory, variables and open files of every process outside the sandbox.
    wanted |= dict.fromkeys(map(Path, ("/proc", *_DEVICES, *gpu_devices())), _USE)
    wanted[Path("/dev/shm")] = _SHARED_MEMORY
    wanted |= dict.fromkeys(reach.writable, kernel.OWN)
    secrets = [path.resolve() for path in reach.hidden]
    for path, access in wanted.items():
        if os.path.exists(path) and path.resolve() not in NEVER_SHOWN:
            yield from _around(secrets, path.resolve(), access)


def _around(secrets: Sequence[Path], path: Path, access: Access) -> Iterator[tuple[Path, Access]]:
    if path in secrets:
        return
    if not any(secret.is_relative_to(path) for secret in secrets):
        yield path, access
        return
    yield path, access & Access.READ_DIR  # Python lists a folder to import from it
    with contextlib.suppress(OSError):
        for entry in path.iterdir():
            if not entry.is_symlink():
                yield from _around(secrets, entry, access)
