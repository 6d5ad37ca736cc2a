"""Reads a file or a folder of traces, plain or gzipped, telling the formats apart by content."""

import codecs
import gzip
import itertools
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from passblame_runner.traces.chrome import is_chrome, read_chrome
from passblame_runner.traces.hatchet import is_hatchet, read_hatchet
from passblame_runner.traces.iket import is_iket, read_iket
from passblame_runner.traces.iket_runs import Runs
from passblame_runner.traces.model import NotATrace, Trace, TraceError, merge

MAX_BYTES = 512 << 20  # of one file's text
MAX_FILES = 10_000
# Real traces shrink to about a thirtieth, and re-indented ones to a sixtieth.
MAX_INFLATION = 300
CHUNK_BYTES = 1 << 18
_ALWAYS_INFLATED = 16 << 20
_KNOWN = "an IKET, Proton or torch profiler trace"
_TRACE_NAME = re.compile(r"\.(trace\.json|chrome_trace|hatchet)(\.gz)?$", re.IGNORECASE)
_TRACE_KEYS = re.compile(
    rb'"(graphLaunches|kernelName|stringTable|locationTable|traceEvents|deviceProperties|frame)"'
)
_BLANK = re.compile(r"[\s\x1a\ufeff]*")


def read_trace(path: str | os.PathLike[str]) -> Trace:
    """Raises `TraceError`, whose message starts with the file at fault."""
    path = Path(path)
    try:
        return _read_folder(path) if path.is_dir() else read_file(path)
    except OSError as error:
        raise TraceError(f"{error.filename or path}: {error.strerror or error}") from None


def read_file(path: Path) -> Trace:
    try:
        return _read(path)
    except TraceError as error:
        raise type(error)(f"{path}: {error}") from None
    except MemoryError:
        raise TraceError(f"{path}: there is not enough memory to read it") from None


def _read_folder(folder: Path) -> Trace:
    paths = list(itertools.islice(_files(folder), MAX_FILES + 1))
    if len(paths) > MAX_FILES:
        raise TraceError(f"{folder}: it holds more than {MAX_FILES:,} files")
    present, traces, others = set(paths), [], []
    for path in paths:
        if path.suffix == ".gz" and path.with_suffix("") in present:
            continue  # as `gunzip --keep` leaves them
        try:
            traces.append(read_file(path))
        except NotATrace:
            others.append(path.name)
    if not traces:
        only = f", only {', '.join(others[:3])}{', …' * (len(others) > 3)}" if others else ""
        raise NotATrace(f"{folder}: it holds no IKET, Proton or torch profiler trace{only}")
    try:
        return merge(traces)
    except TraceError as error:
        raise TraceError(f"{folder}: {error}") from None


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, paths)


def _read(path: Path) -> Trace:
    chunks = _as_utf8(_chunks(path))
    head = next(chunks, b"")
    # In a folder, a broken trace is an error, and any other broken file is passed over.
    broken = TraceError if _TRACE_NAME.search(path.name) else NotATrace
    if head.lstrip()[:1] not in (b"{", b"["):
        raise broken(_what_else(path, head))
    if _TRACE_KEYS.search(head):
        broken = TraceError
    runs = Runs()
    try:
        documents = _documents(runs.lift(itertools.chain([head], chunks)))
    except RecursionError:
        raise broken("its JSON is nested too deeply to be a trace") from None
    except ValueError as error:
        raise broken(_why_not_json(error)) from None
    if len(documents) > 1 and not all(map(is_chrome, documents)):
        raise broken("it holds several JSON documents: keep each trace in a file of its own")
    try:
        return merge([_recognise(document, runs) for document in documents])
    except KeyError as error:
        raise TraceError(f"it is damaged: a record has no {error}") from None
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise TraceError(f"it is damaged: {error}") from None


def _recognise(document: Any, runs: Runs) -> Trace:
    if is_iket(document):
        return read_iket(document, runs)
    if is_chrome(document):
        return read_chrome(document)
    if is_hatchet(document):
        return read_hatchet(document)
    if isinstance(document, dict) and {"phases", "totalNs"} <= document.keys():
        raise NotATrace("it holds run-iket's statistics; the trace is a *.trace.json beside it")
    raise NotATrace(f"it is JSON, but not {_KNOWN}")


def _documents(content: bytes) -> list[Any]:
    """Proton writes a document for each stream, one after another."""
    text, decoder, found, at = content.decode(errors="replace"), json.JSONDecoder(), [], 0
    del content
    while (blank := _BLANK.match(text, at)) and blank.end() < len(text):
        document, at = decoder.raw_decode(text, blank.end())
        found.append(document)
    return found


def _why_not_json(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "its JSON holds a number that is too long"
    rest = error.doc[error.pos :].strip()
    if error.msg.startswith("Unterminated") or re.fullmatch(r"[\w.+\\\x00-]*", rest):
        return "it is cut off: its JSON stops before the end"
    return f"its JSON is broken on line {error.lineno}, at {rest[:20]!r}: {error.msg}"


def _what_else(path: Path, head: bytes) -> str:
    if not head.strip():
        return "the file is empty, so the tool did not finish writing it"
    if ".pftrace" in path.suffixes:
        return "it is for Perfetto; name the *.trace.json of `run-iket ... --postprocess all`"
    if head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
        return "it is an archive: unpack it, and name the folder"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer: run `git lfs pull`"
    return f"it is not JSON, so not {_KNOWN}"


def _chunks(path: Path) -> Iterator[bytes]:
    too_large = f"it is larger than {MAX_BYTES >> 20} MiB: trace fewer tests or smaller grids"
    with path.open("rb") as file:
        zipped = file.peek(2)[:2] == b"\x1f\x8b"
        source = gzip.GzipFile(fileobj=file) if zipped else file
        stored, size = os.fstat(file.fileno()).st_size, 0
        try:
            while chunk := source.read(CHUNK_BYTES):
                # The first chunk comes first, so that a large file of another kind is told so.
                if size and max(stored, size + len(chunk)) > MAX_BYTES:
                    raise TraceError(too_large)
                size += len(chunk)
                if stored and size > max(_ALWAYS_INFLATED, MAX_INFLATION * file.tell()):
                    raise TraceError(f"it unpacks to more than {MAX_INFLATION} times its size")
                yield chunk
        except EOFError:
            raise TraceError("it is cut off: its gzip data stops before the end") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise TraceError(f"its gzip data is damaged: {error}") from None


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Windows tools save JSON with a byte order mark, or as UTF-16."""
    head = next(chunks, b"")
    encoding = json.detect_encoding(head)
    if encoding.startswith("utf-8"):
        yield head.removeprefix(codecs.BOM_UTF8)
        yield from chunks
    else:
        for text in codecs.iterdecode(itertools.chain([head], chunks), encoding, "replace"):
            yield text.encode(errors="replace")
