"""Confine a command with bubblewrap: it sees the system, what it is given, and nothing else."""

import functools
import glob
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
_SETTINGS = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release"),
    *("passwd", "group", "nsswitch.conf", "hosts", "resolv.conf"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust"),
)
_GPU_DEVICES = ("/dev/nvidia*", "/dev/dxg")


@dataclass(frozen=True)
class Sandbox:
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()  # stay hidden even inside a folder that is shown
    network: bool = False

    def command(self, command: Sequence[str], folder: Path) -> list[str]:
        """The command line that runs `command` in `folder`. Start it with clean variables."""
        line = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--cap-drop", "ALL"]
        line += ["--die-with-parent", "--new-session", *(["--share-net"] if self.network else [])]
        line += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm", "--tmpfs", "/tmp"]
        # To a bot that runs as root, the kernel's settings would be writable.
        line += ["--ro-bind", "/proc/sys", "/proc/sys"]
        line += ["--ro-bind-try", "/proc/sysrq-trigger", "/proc/sysrq-trigger"]
        devices = [device for pattern in _GPU_DEVICES for device in sorted(glob.glob(pattern))]
        for device in devices:
            line += ["--dev-bind", device, device]
        # The driver finds its cards there, and OpenMP its cores.
        system = "/sys" if devices else "/sys/devices/system/cpu"
        line += ["--ro-bind-try", system, system]
        # Outer folders first, since each mount covers what was there. A secret wins a tie.
        for _, _, mount in sorted(self._mounts()):
            line += mount
        return [*line, "--chdir", str(folder), "--", *command]

    def _mounts(self) -> Iterator[tuple[int, int, list[str]]]:
        system = [*map(Path, _SYSTEM), *(Path("/etc", name) for name in _SETTINGS)]
        secrets = [path.resolve() for path in self.hidden if path.exists()]
        wanted = dict.fromkeys((*system, *self.readable), "--ro-bind")
        wanted |= dict.fromkeys(self.writable, "--bind")
        shown: list[Path] = []
        for path in sorted(wanted, key=lambda path: len(path.parts)):
            if not path.exists() or path.resolve() in (Path("/"), Path("/tmp")):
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


@functools.cache
def why_unusable() -> str | None:
    """None if commands can be confined on this machine."""
    if sys.platform != "linux":
        return "bubblewrap needs Linux"
    if shutil.which("bwrap") is None:
        return "bubblewrap is not installed: there is no `bwrap` on the PATH"
    try:
        done = subprocess.run(
            Sandbox().command(["true"], Path("/")),
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=30,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap could not be started: {error}"
    if done.returncode == 0:
        return None
    said = " ".join(done.stderr.split())[:300] or f"exit code {done.returncode}"
    return f"bubblewrap cannot make a sandbox, for which it needs user namespaces ({said})"
