"""A fresh venv that sees another environment's packages, but not the working folder's code.

An editable install names the folder that it was made in. Left alone, it would give base the
code of head. So the layer repeats the environment's `.pth` files with that folder replaced.
"""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from passblame.environments import SetupError
from passblame.environments.interpreter import Interpreter
from passblame.environments.process import Shell

_LAYER = "passblame-layer.pth"
_FINDERS = "*editable*.py"  # what setuptools, hatchling, scikit-build and meson write
_MAX_FILE_BYTES = 4 << 20


@dataclass(frozen=True)
class Move:
    """Turns paths in the working folder into the same paths in a side's checkout."""

    root: Path | None
    checkout: Path
    stays: tuple[str, ...]  # such as a `.venv` inside the working folder

    def __call__(self, text: str) -> str:
        if self.root is None or self.root == self.checkout:
            return text
        roots = {str(self.root), str(self.root.resolve())}
        inside = [s for s in self.stays if any(s.startswith(f"{root}/") for root in roots)]
        # Longest first, so that a folder which stays wins over the root around it.
        choices = sorted({*roots, *inside}, key=len, reverse=True)
        pattern = rf"(?<![\w./-])({'|'.join(map(re.escape, choices))})(?=[/:'\"\n]|$)"
        return re.sub(pattern, lambda m: str(self.checkout) if m[1] in roots else m[1], text)


def site_folders(interpreter: Interpreter) -> list[Path]:
    names = ("site-packages", "dist-packages")
    return [Path(entry) for entry in interpreter.path if entry.endswith(names)]


def names_working_folder(interpreter: Interpreter, move: Move) -> bool:
    return any(
        move(text) != text
        for site in site_folders(interpreter)
        for pattern in ("*.pth", _FINDERS)
        for _, text in _files(site, pattern)
    )


def make_venv(interpreter: Interpreter, folder: Path, move: Move) -> Path:
    """Returns its Python. Call this before any tested code can write to `folder`."""
    command = [interpreter.executable, "-I", "-m", "venv", "--without-pip", str(folder)]
    done = Shell().run(command, Path("/"))
    if done.code != 0:
        raise SetupError(f"could not make a venv with {interpreter.executable}", done.tail)
    own = next(folder.glob("lib/*/site-packages"))
    lines = []
    for site in site_folders(interpreter):
        lines.append(str(site))
        for file, text in _files(site, _FINDERS):
            if move(text) != text:
                (own / file.name).write_text(move(text))
        for _, text in _files(site, "*.pth"):
            for line in filter(None, move(text).splitlines()):
                is_path = not line.startswith(("#", "import ", "import\t"))
                # Python's own hook for `.pth` lines tells them where they lie, as `sitedir`.
                lines.append(str(site / line) if is_path else _rooted(line, site))
    (own / _LAYER).write_text("\n".join(lines) + "\n")
    python = folder / "bin" / "python"
    for name in ("pip", "pip3"):  # or else the environment's own would install into itself
        script = folder / "bin" / name
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} -m pip "$@"\n')
        script.chmod(0o755)
    return python


def _rooted(line: str, site: Path) -> str:
    return line.replace("sys._getframe(1).f_locals['sitedir']", repr(str(site)))


def editable_folders(folder: Path, checkout: Path) -> list[Path]:
    """Where `pip install -e` left code. Python would look there after the layer, and so too late
    for a compiler built in the checkout to replace the environment's own."""
    found = []
    for site in folder.glob("lib/*/site-packages"):
        for file, text in _files(site, "*.pth"):
            found += [Path(line) for line in text.splitlines() if file.name != _LAYER]
        for _, text in _files(site, _FINDERS):
            pairs = re.findall(r"'(\w+)': '([^']+)'", text)
            found += [Path(path).parent for name, path in pairs if Path(path).name == name]
    return [path for path in dict.fromkeys(found) if path.is_relative_to(checkout)]


def _files(site: Path, pattern: str) -> Iterator[tuple[Path, str]]:
    for file in sorted(site.glob(pattern)):
        if file.is_file() and os.path.getsize(file) <= _MAX_FILE_BYTES:
            yield file, file.read_text(errors="replace")
