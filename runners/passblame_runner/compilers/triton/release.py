"""Which Triton this is."""

import functools
import hashlib
import os
import re
from collections.abc import Iterator
from importlib import metadata

KNOWN = ("3.4", "3.5", "3.6", "3.7", "3.8", "3.9")
DISTRIBUTIONS = ("triton", "pytorch-triton", "triton-nightly")


def installed() -> str | None:
    for name in DISTRIBUTIONS:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return None


def notes(version: str | None) -> tuple[str, ...]:
    series = re.match(r"\d+\.\d+", version or "")
    if version is None or (series and series[0] in KNOWN):
        return ()
    known = f"{KNOWN[0]} to {KNOWN[-1]}"
    return (f"Triton {version} is not a release that passblame knows ({known}); it was tried.",)


@functools.cache
def fingerprint() -> str:
    """Changes when the imported Triton is rebuilt or edited, without hashing its 400 MB."""
    digest = hashlib.sha256()
    for path in compiler_files():
        status = os.stat(path)
        digest.update(f"{path} {status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.hexdigest()


def compiler_files() -> Iterator[str]:
    import triton

    root = os.path.dirname(triton.__file__)
    yield os.path.join(root, "knobs.py")
    for part in ("_C", "backends", "compiler", "plugins"):
        for folder, folders, files in os.walk(os.path.join(root, part), followlinks=True):
            folders[:] = sorted(set(folders) - {"__pycache__", "include"})
            yield from filter(os.path.exists, (os.path.join(folder, n) for n in sorted(files)))
