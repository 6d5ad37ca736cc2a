"""Confine a command in namespaces, where nothing exists but what it is given."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from passblame.environments.sandbox.model import (
    NEVER_SHOWN,
    SYSTEM,
    Reach,
    gpu_devices,
    hardware_folder,
)


def missing() -> str | None:
    return None if shutil.which("bwrap") else "there is no `bwrap` on the PATH"


def command_line(reach: Reach, command: Sequence[str], folder: Path) -> list[str]:
    line = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--cap-drop", "ALL"]
    line += ["--die-with-parent", "--new-session", *(["--share-net"] if reach.network else [])]
    line += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm", "--tmpfs", "/tmp"]
    # To a bot that runs as root, the kernel's settings would be writable.
    line += ["--ro-bind", "/proc/sys", "/proc/sys"]
    line += ["--ro-bind-try", "/proc/sysrq-trigger", "/proc/sysrq-trigger"]
    for device in gpu_devices():
        line += ["--dev-bind", device, device]
    line += ["--ro-bind-try", hardware_folder(), hardware_folder()]
    # Outer folders first, since each mount covers what was there. A secret wins a tie.
    for _, _, mount in sorted(_mounts(reach)):
        line += mount
    return [*line, "--chdir", str(folder), "--", *command]


def _mounts(reach: Reach) -> Iterator[tuple[int, int, list[str]]]:
    secrets = [path.resolve() for path in reach.hidden if path.exists()]
    wanted = dict.fromkeys((*SYSTEM, *reach.readable), "--ro-bind")
    wanted |= dict.fromkeys(reach.writable, "--bind")
    shown: list[Path] = []
    for path in sorted(wanted, key=lambda path: len(path.parts)):
        if not path.exists() or path.resolve() in NEVER_SHOWN:
            continue
        real, place = path.resolve(), path
        if any(path.is_relative_to(outer) for outer in shown):
            place = real  # a link on the way is there already, and cannot be mounted over
        shown.append(place)
        yield len(place.parts), 0, [wanted[path], str(real), str(place)]
        for secret in secrets:
            if secret.is_relative_to(real):
                inside = place / secret.relative_to(real)
                cover = ["--tmpfs"] if secret.is_dir() else ["--ro-bind", os.devnull]
                yield len(inside.parts), 1, [*cover, str(inside)]
