"""Install one distribution into a cached folder with uv: whole or not at all, and only once."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from passblame.environments import SetupError
from passblame.environments.index import Index, without_passwords
from passblame.environments.interpreter import Interpreter
from passblame.environments.process import Shell

UNUSED_SECONDS = 30 * 24 * 3600  # a folder that nothing asked for in this long is removed
REPLACED_SECONDS = 2 * 24 * 3600  # the same for an older build of a path, or a broken-off install
T = TypeVar("T")


@dataclass(frozen=True)
class Private:
    """Where, and how confined, to make packages whose making runs code that is not trusted."""

    folder: Path
    shell: Shell


@dataclass(frozen=True)
class _Store:
    folder: Path
    shell: Shell
    options: tuple[str, ...]


def uv_program() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        if program := shutil.which("uv"):
            return program
        raise SetupError("installing packages needs uv: pip install uv") from None


@dataclass(frozen=True)
class Installer:
    interpreter: Interpreter
    index: Index
    shared: Path
    index_options: tuple[str, ...]
    private: Private | None
    deadline: float | None
    progress: Callable[[str], None]

    def install(self, requirement: str, stamp: str | None = None) -> Path:
        """The folder of one distribution, less its dependencies. A pin has no `stamp`."""
        label = re.sub(r"[^\w.+]+", "-", requirement.rstrip("/").rpartition("/")[2])[:60]
        places = [*self.index.identity(), *self.index_options]
        family = f"{label}-{_digest([requirement, self.interpreter.abi, places])}"
        name = family if stamp is None else f"{family}-{_digest(stamp)}"

        def make(store: _Store) -> Path:
            target = store.folder / name
            if not target.is_dir():
                with self._locked(store.folder, name):
                    if not target.is_dir():
                        self._fill(store, target, requirement, rebuild=stamp is not None)
                        if store.folder == self.shared:
                            _prune(store.folder, family)
            with contextlib.suppress(OSError):
                os.utime(target)
            return target

        return self._in_a_store(make, from_index=stamp is None)

    def choose(self, wanted: Sequence[str], bounds: Iterable[str], had: Iterable[str]) -> list[str]:
        """Pins for `wanted` and all that they need, within `bounds`, but for the names in `had`."""
        files = {
            "wanted": "\n".join(wanted),
            "bounds": "\n".join(bounds),
            # An override whose marker never holds takes a name out of the resolution.
            "had": "\n".join(f"{name} ; sys_platform == 'never'" for name in had),
        }

        def ask(store: _Store) -> list[str]:
            store.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=store.folder, prefix=".draft-") as scratch:
                for name, text in files.items():
                    Path(scratch, f"{name}.txt").write_text(text)
                arguments = ["compile", "wanted.txt", "-c", "bounds.txt", "--override", "had.txt"]
                arguments += ["--no-header", "--no-annotate", "-o", "pins.txt"]
                self._uv(store, arguments, Path(scratch), ", ".join(wanted))
                pins = Path(scratch, "pins.txt")
                lines = [] if pins.is_symlink() else pins.read_text().splitlines()
                return [line for line in lines if line[:1].isalnum()]

        return self._in_a_store(ask, from_index=True)

    def _in_a_store(self, act: Callable[[_Store], T], from_index: bool) -> T:
        own = Shell({**os.environ, **self.index.variables()})
        try:
            if self.private is None:
                return act(_Store(self.shared, own, self.index_options))
            if from_index and not self.index_options:
                # Unpacking a wheel runs none of its code, so other jobs may share the folder.
                with contextlib.suppress(SetupError, OSError):
                    return act(_Store(self.shared, own, ("--only-binary", ":all:")))
            return act(_Store(self.private.folder, self.private.shell, self.index_options))
        except OSError as error:
            raise SetupError(
                f"the package cache cannot be written ({error}): set PASSBLAME_CACHE_DIR"
            ) from None

    def _fill(self, store: _Store, target: Path, requirement: str, rebuild: bool) -> None:
        shown = without_passwords(requirement)
        self.progress(f"installing {shown}")
        draft = Path(tempfile.mkdtemp(dir=store.folder, prefix=".draft-"))
        try:
            arguments = ["install", "--target", str(draft), "--no-deps", "--compile-bytecode"]
            # uv's own cache tells a changed project by its `pyproject.toml` alone.
            arguments += ["--reinstall"] if rebuild else []
            self._uv(store, [*arguments, requirement], store.folder, shown)
            if draft.is_symlink():
                raise SetupError(f"the build of {shown} replaced the folder that it was given")
            draft.chmod(0o755)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _uv(self, store: _Store, arguments: list[str], folder: Path, what: str) -> None:
        command = [uv_program(), "pip", *arguments, *store.options, "--color", "never"]
        command += ["--python", self.interpreter.executable, "--no-python-downloads"]
        command += ["--no-index"] if self.index.offline else []
        done = store.shell.run(command, folder, deadline=self.deadline)
        if done.code != 0:
            log = without_passwords(done.tail)
            why = "it ran out of time" if done.code is None else _cause(log) or f"uv {done.how}"
            raise SetupError(f"could not install {what[:200]}: {why}", log)

    @contextlib.contextmanager
    def _locked(self, folder: Path, name: str) -> Iterator[None]:
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder / f".{name}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if self.deadline is not None and time.monotonic() > self.deadline:
                    raise SetupError(f"time ran out while another process installed {name}")
                time.sleep(0.05)
            yield
        finally:
            os.close(lock)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _cause(log: str) -> str:
    """uv's explanation, which it draws as a tree over several lines, as one line."""
    start = re.search(r"^\s*(error:|\u00d7)", log, re.M)
    paragraph = log[start.end() :].split("\n\n")[0] if start else ""
    line = " ".join(re.sub("[\u2500-\u25ff]", " ", paragraph).split())
    # The log keeps the resolver's whole proof; its premise is what the reader needs.
    premise = re.search(r"Because (.*?) and you require [^,]*, we can conclude that your", line)
    return (premise[1] if premise else line)[:400]


def _prune(folder: Path, family: str) -> None:
    for entry in folder.iterdir():
        passing = entry.name.startswith((".draft-", f"{family}-"))
        with contextlib.suppress(OSError):
            unused = time.time() - entry.lstat().st_mtime
            if entry.is_dir() and unused > (REPLACED_SECONDS if passing else UNUSED_SECONDS):
                # Renamed first, so that no reader ever finds half a folder.
                shutil.rmtree(entry.rename(folder / f".draft-{os.urandom(8).hex()}"))
                (folder / f".{entry.name}.lock").unlink(missing_ok=True)
