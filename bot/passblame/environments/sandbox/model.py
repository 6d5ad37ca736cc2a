"""What a confined command may reach, whichever tool confines it."""

import glob
from dataclasses import dataclass
from pathlib import Path

_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
_SETTINGS = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release"),
    *("passwd", "group", "nsswitch.conf", "hosts", "resolv.conf"),
    # Under Landlock a file that is not shown still exists, and pip or Python fail on opening it.
    *("debian_version", "lsb-release", "redhat-release", "system-release", "mime.types"),
    *("timezone", "host.conf", "gai.conf", "services", "protocols", "crypto-policies"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust"),
)
SYSTEM = (*map(Path, _FOLDERS), *(Path("/etc", name) for name in _SETTINGS))
NEVER_SHOWN = (Path("/"), Path("/tmp"))


@dataclass(frozen=True)
class Reach:
    """What a command is given beside the system's folders and the GPUs."""

    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()  # stay hidden even inside a folder that is shown
    network: bool = False


def gpu_devices() -> list[str]:
    return sorted([*glob.glob("/dev/nvidia*"), *glob.glob("/dev/dxg")])


def hardware_folder() -> str:
    """The driver finds its cards there, and OpenMP its cores."""
    return "/sys" if gpu_devices() else "/sys/devices/system/cpu"
