"""Requirements that name a file, a folder or a URL, and how to tell that one has changed."""

import hashlib
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from passblame.environments import SetupError

_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip")
_NAMED = re.compile(r"[\w.-]+\s*(\[[^\]]*\])?\s*@\s*(\w[\w+]*:.+|[./].*)")
# What a build or a tool leaves in a project; counting it would rebuild the project every time.
_LEFTOVERS = re.compile(r"\..*|__pycache__|.*\.egg-info")
_BUILD_FOLDERS = ("build", "dist")


@dataclass(frozen=True)
class Source:
    location: str  # an absolute path or a URL
    extras: tuple[str, ...] = ()
    marker: str = ""

    @property
    def local(self) -> bool:
        return self.location.startswith("/")

    @property
    def unpacked(self) -> bool:
        """A folder of ready packages, with nothing to build: it goes on the path as it is."""
        folder = Path(self.location)
        project = (folder / "pyproject.toml").exists() or (folder / "setup.py").exists()
        return self.local and folder.is_dir() and not project

    def stamp(self) -> str:
        """Differs whenever the content may have."""
        if not self.local:
            moves = self.location.startswith("git+") and not re.search(
                r"@[0-9a-f]{40}\b", self.location
            )
            return str(time.time_ns()) if moves else ""
        if os.path.isfile(self.location):
            return _file_stamp(self.location)
        if not os.path.isdir(self.location):
            raise SetupError(f"there is no file or folder {self.location} to install")
        if self.unpacked:
            return str(sorted(os.listdir(self.location)))
        digest = hashlib.sha256()
        for folder, inner, files in os.walk(self.location):
            if "pyvenv.cfg" in files:
                inner.clear()
                continue
            skipped = _BUILD_FOLDERS if folder == self.location else ()
            inner[:] = sorted(d for d in inner if d not in skipped and not _LEFTOVERS.fullmatch(d))
            for name in sorted(files):
                path = os.path.join(folder, name)
                digest.update(os.fsencode(f"{path}\0{_file_stamp(path)}\0"))
        return digest.hexdigest()


def _file_stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return "gone"
    # The change time too, since copying tools keep the modification time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def as_source(requirement: str, folder: Path) -> Source | None:
    """None for a requirement that an index answers. Relative paths start at `folder`."""
    text, *marker = re.split(r"\s*;\s+|\s+;\s*", requirement.strip(), maxsplit=1)
    extras = ""
    if named := _NAMED.fullmatch(text):
        extras, text = named[1] or "", named[2]
    elif not (text.startswith((".", "~")) or "/" in text or text.endswith(_ARCHIVES)):
        return None
    elif with_extras := re.fullmatch(r"(.+?)(\[[\w\s,.-]*\])", text):
        text, extras = with_extras.groups()
    if text.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        text = unquote(urlsplit(text).path)
    if not re.match(r"[a-z][a-z+]*://", text):
        text = os.path.abspath(folder / os.path.expanduser(text))
    return Source(text, tuple(re.findall(r"[\w.-]+", extras)), "".join(marker))
