"""Finished compiles on disk, a folder each. A folder's name is its pipeline's key."""

import contextlib
import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from passblame_runner.compilers.stepped import Compilation, Step

INDEX, TRAIL = "index", "trail.json"


def kept(folder: Path, source: str, compile: Callable[[], Compilation]) -> Compilation:
    if stored := _load(folder):
        return stored
    with _alone(folder):
        if stored := _load(folder):
            return stored
        if not (compilation := compile()).death:
            _store(folder, source, compilation)
    return compilation


@contextlib.contextmanager
def _alone(folder: Path) -> Iterator[None]:
    """Checks of one kernel run side by side, and should share one compile."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = folder.with_suffix(".lock")
    file = os.open(lock, os.O_RDWR | os.O_CREAT, 0o644)
    try:
        with contextlib.suppress(OSError):  # a file system with no locks is only slower
            fcntl.lockf(file, fcntl.LOCK_EX)
        yield
    finally:
        lock.unlink(missing_ok=True)
        os.close(file)


def _load(folder: Path) -> Compilation | None:
    if not folder.exists():
        return None
    try:
        index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
        whole = all((folder / name).stat().st_size == size for name, size in index["files"].items())
        steps = tuple(Step.from_row(row) for row in index["steps"])
        if whole and TRAIL in index["files"]:
            metadata = json.loads((folder / "kernel.json").read_bytes())
            outputs = {path.suffix[1:]: path.read_bytes() for path in folder.glob("kernel.ptx")}
            return Compilation(steps, index["last"], None, metadata, outputs)
    except (OSError, ValueError, KeyError, TypeError):
        pass
    shutil.rmtree(folder, ignore_errors=True)
    return None


def _store(folder: Path, source: str, compilation: Compilation) -> None:
    files = {f"kernel.{stage}": output for stage, output in compilation.outputs.items()}
    files["kernel.source"] = source.encode()
    files["kernel.json"] = json.dumps({**compilation.metadata, "hash": folder.name}).encode()
    files[TRAIL] = json.dumps(compilation.trail).encode()
    index = {
        "files": {name: len(content) for name, content in files.items()},
        "steps": [step.to_row() for step in compilation.steps],
        "last": compilation.last,
    }
    partial = Path(tempfile.mkdtemp(dir=folder.parent, prefix="partial-"))
    for name, content in {**files, INDEX: json.dumps(index).encode()}.items():
        (partial / name).write_bytes(content)
    try:
        os.rename(partial, folder)
    except OSError:  # another worker stored it first
        shutil.rmtree(partial)
