"""Names a compile in terms that hold in another checkout, on another machine."""

import functools
import hashlib
import os
import re
from pathlib import Path

import triton

from passblame_runner.compilers.triton import release
from passblame_runner.compilers.triton.conditions import Conditions
from passblame_runner.semantics.ir.locations import unquote

_PLACE = re.compile(r'loc\("((?:[^"\\\n]|\\.)*)":(\d+):\d+')
_PATH = re.compile(r"[^\s'\",:;()=]*[./][^\s'\",:;()=]+")
# Other vendors' back ends and the profiler are half of its files' size.
_UNUSED = re.compile(r"/backends/amd/|/cupti|libproton|nvdisasm|cuobjdump")
_LINKED = re.compile(r"/\S*/lib(?:LLVM|MLIR|Triton)\w*\.so\S*")


def files_in(source: str) -> set[str]:
    return {unquote(f'"{path}"') for path in {path for path, _ in _PLACE.findall(source)}}


def module_digest(source: str) -> str:
    """It outlasts a move or a shift of lines, and keeps which ops share a line."""
    lines: dict[tuple[str, ...], int] = {}
    text = _PLACE.sub(lambda at: f"loc({lines.setdefault(at.groups(), len(lines))}", source)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def compiler_digest(backend: str, options: object, conditions: Conditions) -> str | None:
    """None for a patched compiler, since a patch may depend on anything."""
    if conditions.patches:
        return None
    # Such as another libdevice or ptxas: what counts is not where it lies.
    text = _PATH.sub(lambda path: _content(path[0]), repr((backend, options, conditions)))
    return hashlib.sha256(f"{_files_digest()} {text}".encode(errors="replace")).hexdigest()


@functools.cache
def _files_digest() -> str:
    root = os.path.dirname(triton.__file__)
    own = (path for path in release.compiler_files() if not _UNUSED.search(path[len(root) :]))
    linked = set(_LINKED.findall(Path("/proc/self/maps").read_text(errors="replace")))
    contents = [f"{path.removeprefix(root)} {_content(path)}" for path in own]
    contents += sorted(map(_content, linked))
    return hashlib.sha256("\n".join(contents).encode(errors="replace")).hexdigest()


def _content(path: str) -> str:
    if not os.path.isfile(path):
        return path
    status = os.stat(path)
    return _digest(os.path.abspath(path), status.st_size, status.st_mtime_ns)


@functools.cache
def _digest(path: str, *version: int) -> str:
    digest = hashlib.sha256()
    # Not through `open`, which tests mock.
    file = os.open(path, os.O_RDONLY)
    try:
        while chunk := os.read(file, 1 << 20):
            digest.update(chunk)
    finally:
        os.close(file)
    return digest.hexdigest()
