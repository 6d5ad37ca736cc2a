"""Unpacks a job's zipped output, in memory: no name from the archive ever becomes a path."""

import hashlib
import io
import re
import stat
import struct
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from passblame.results import limits
from passblame.results.jsonl import read_results
from passblame.results.model import Results, ResultsError
from passblame_runner.records import ARTIFACTS_FOLDER, RESULTS_FILE

ARTIFACT_NAME = re.compile(r"([0-9a-f]{64})(?:\.[A-Za-z0-9]{1,16}){0,3}")
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    NotImplementedError,
    OverflowError,
    ValueError,
)


@dataclass(frozen=True)
class Artifact:
    results: Results
    content: bytes  # `results.jsonl` as it came, for storing; `read_results` reads it again
    files: Mapping[str, bytes]  # `SHA256.suffix` -> content, each checked against its name


def unpack_artifact(data: bytes) -> Artifact:
    """Take a zip of a job's output folder, or its results file alone. Raises `ResultsError`."""
    _check_size("the artifact", len(data), limits.MAX_ARCHIVE_BYTES)
    if not data.startswith(b"PK"):
        return Artifact(_results(data), data, {})
    # zipfile builds an object for every entry before it lets us count them. Bundles are zips too,
    # and their entries may show through, hence the margin.
    if data.count(b"PK\x01\x02") > 20 * limits.MAX_ARCHIVE_ENTRIES:
        raise _too_many_entries()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _unpack(archive)
    except ResultsError:
        raise
    except _ZIP_ERRORS as error:
        raise ResultsError(f"the artifact's zip is cut off or corrupt ({error})"[:200]) from None


def _unpack(archive: zipfile.ZipFile) -> Artifact:
    entries = _entries(archive)
    results = entries.get(RESULTS_FILE) or entries.get(f"{RESULTS_FILE}.gz")
    if results is None:
        raise ResultsError(f"the artifact holds no {RESULTS_FILE}")
    _check_size(RESULTS_FILE, results.file_size, limits.MAX_RESULTS_BYTES)
    hashed = {}
    for path, entry in entries.items():
        folder, _, name = path.partition("/")
        # Anything else, such as a log or a file that was still being written, is left unread.
        if folder == ARTIFACTS_FOLDER and ARTIFACT_NAME.fullmatch(name):
            _check_size(path, entry.file_size, limits.MAX_ARTIFACT_BYTES)
            hashed[name] = entry
    total = sum(entry.file_size for entry in hashed.values())
    _check_size(f"{ARTIFACTS_FOLDER}/", total, limits.MAX_ARTIFACTS_BYTES)
    files = {}
    for name, entry in hashed.items():
        files[name] = _read(archive, entry)
        if not name.startswith(hashlib.sha256(files[name]).hexdigest()):
            raise ResultsError(f"the content of {ARTIFACTS_FOLDER}/{name} does not match its hash")
    content = _read(archive, results)
    return Artifact(_results(content), content, files)


def _entries(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    if len(archive.infolist()) > limits.MAX_ARCHIVE_ENTRIES:
        raise _too_many_entries()
    entries: dict[str, zipfile.ZipInfo] = {}
    for entry in archive.infolist():
        path = entry.filename.replace("\\", "/").removeprefix("./")
        complaint = None
        if path.startswith("/") or ".." in path.split("/") or re.match("[A-Za-z]:", path):
            complaint = "points outside the archive"
        elif stat.S_ISLNK(entry.external_attr >> 16):
            complaint = "is a symbolic link"
        elif path in entries:
            complaint = "is there twice"
        elif entry.flag_bits & 1:
            complaint = "is encrypted"
        elif entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile cannot bound what bzip2 and LZMA expand to.
            complaint = "is neither stored nor deflated"
        if complaint:
            raise ResultsError(f"the artifact's entry {path[:100]!r} {complaint}")
        entries[path] = entry
    return entries


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    """Never expands more than the declared size. A false size then fails the entry's checksum."""
    with archive.open(entry) as stream:
        return stream.read(entry.file_size + 1)


def _results(content: bytes) -> Results:
    try:
        return read_results(content)
    except ResultsError as error:
        raise ResultsError(f"{RESULTS_FILE}: {error}") from None


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise ResultsError(f"{what} takes {size:,} bytes; the limit is {limit // limits.MIB} MiB")


def _too_many_entries() -> ResultsError:
    return ResultsError(f"the artifact holds more than {limits.MAX_ARCHIVE_ENTRIES:,} entries")
