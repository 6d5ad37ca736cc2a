"""The files that a command writes, kept clear of rows that it did not measure."""

import contextlib
import glob
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from passblame.environments import SetupError
from passblame.results import ResultsError
from passblame.results.formats.files import MAX_FILES, files_in, import_files, without_rows

Stamp = tuple[int, ...]


@dataclass(frozen=True)
class Watched:
    """The files at `results`, from before the command ran."""

    folder: Path
    pattern: str
    stamps: Mapping[str, Stamp]
    copies: Mapping[Path, Path]  # by the real path of each
    emptied: frozenset[Path]

    def written(self) -> dict[str, Path]:
        """A file that was committed, and that the command left alone, is not its result."""
        found = _matching(self.folder, self.pattern).items()
        return {name: path for name, path in found if _stamp(path) != self.stamps.get(name)}

    def with_old_rows(self) -> set[Path]:
        """The written files that hold a row which was there before."""
        real = {path.resolve() for path in self.written().values()}
        earlier = (real & self.copies.keys()) - self.emptied
        return {path for path in earlier if _rows(path) & _rows(self.copies[path])}

    def remove_new(self) -> None:
        for path in self.written().values():
            if path.resolve() not in self.copies:
                path.unlink()


@contextlib.contextmanager
def watching(folder: Path, pattern: str, outputs: set[Path], scratch: Path) -> Iterator[Watched]:
    """Takes the rows out of `outputs`, and out of a file that `pattern` names by itself.

    Any other file may be the command's input. Afterwards all are as they were.
    """
    found = {name: path.resolve() for name, path in _matching(folder, pattern).items()}
    emptied = frozenset(path for name, path in found.items() if not name or path in outputs)
    with tempfile.TemporaryDirectory(dir=scratch) as kept:
        copies = {path: Path(kept, str(number)) for number, path in enumerate(found.values())}
        for path, copy in copies.items():
            shutil.copy2(path, copy)
        before = {path: _stamp(path) for path in copies}
        try:
            for path in emptied:
                empty = without_rows(path)
                path.unlink()
                if empty:
                    path.write_bytes(empty)
            stamps = {name: _stamp(path) for name, path in found.items()}
            yield Watched(folder, pattern, stamps, copies, emptied)
        finally:
            for path, copy in copies.items():
                # Tested code may have put a link in the way.
                in_place = path.parent.resolve() == path.parent and not path.is_dir()
                if in_place and _stamp(path) != before[path]:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.unlink(missing_ok=True)
                    shutil.copy2(copy, path)


def _rows(path: Path) -> set[object]:
    try:
        section = import_files({"": path}, "")
    except ResultsError:
        return set()
    launches = ((each.test, each.kernel, each.ordinal) for each in section.launches)
    return {*section.measurements, *section.tests, *launches}


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns


def _matching(folder: Path, pattern: str) -> dict[str, Path]:
    """The files that `results` names. Tested code may leave links, so none may lead outside."""
    root, target = folder.resolve(), folder / pattern
    if not target.resolve().is_relative_to(root):
        raise SetupError(f"`{pattern}` leads outside the checkout")
    try:
        if target.is_dir():
            found = files_in(target)
        elif target.exists():
            found = {"": target}
        else:
            names = glob.iglob(pattern, root_dir=folder, recursive=True)
            found = {name: folder / name for name in sorted(islice(names, MAX_FILES + 1))}
    except ResultsError as error:
        raise SetupError(str(error)) from None
    if len(found) > MAX_FILES:
        raise SetupError(f"`{pattern}` matches more than {MAX_FILES:,} files")
    return {n: p for n, p in found.items() if p.is_file() and p.resolve().is_relative_to(root)}
