"""Reads `results.jsonl`, plain or gzipped, a line at a time."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any, cast

from passblame.encoding import NotText
from passblame.results import limits
from passblame.results.model import Results, ResultsError, Section
from passblame.results.recurring import Recurring
from passblame_runner.collector import collector_paused
from passblame_runner.decode import Decoder, FieldError
from passblame_runner.records import (
    FORMAT_VERSION,
    RECORD_TYPES,
    End,
    Environment,
    Location,
    Resources,
)

# Each type of record inside a section, with its field in `Section` and in `End`.
_COUNTED = {
    "test": "tests",
    "launch": "launches",
    "pair": "pairs",
    "timed": "timed",
    "trace": "traces",
    "measurement": "measurements",
    "source": "sources",
    "use": "uses",
}
_SECTION_START = re.compile(r'\{\s*"type"\s*:\s*"environment"')
# What editors and `cat` leave around a line: blanks, a second file's BOM, an end-of-file mark.
_PADDING = " \t\n\r\f\ufeff\xa0\x1a\x00"


def read_results(source: str | os.PathLike[str] | bytes) -> Results:
    """Read a path, or a file's content. A cut-off file gives what it holds, marked as damaged."""
    if isinstance(source, bytes):
        return _Reader().read(io.BufferedReader(io.BytesIO(source)))
    try:
        with open(source, "rb") as stream:
            return _Reader().read(stream)
    except OSError as error:
        raise ResultsError(f"{os.fspath(source)}: {error.strerror or error}") from None
    except ResultsError as error:
        raise ResultsError(f"{os.fspath(source)}: {error}") from None


class _Unzipped(io.RawIOBase):
    """A gzip stream that ends, rather than fails, where it was cut off."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._gzip = gzip.GzipFile(fileobj=stream)
        self.cut_off = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._gzip.read1(len(buffer))
        except EOFError:
            self.cut_off, data = True, b""
        except (gzip.BadGzipFile, zlib.error) as error:
            raise ResultsError(f"the gzip data is corrupt ({error})") from None
        buffer[: len(data)] = data
        return len(data)


def _lines(stream: "io.BufferedReader[Any]") -> Iterator[tuple[int, str]]:
    """The lines that are neither blank nor comments, with their numbers."""
    text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)))
    longest, room, most = limits.MAX_LINE_BYTES, limits.MAX_RESULTS_BYTES, 2 * limits.MAX_RECORDS
    number = 0
    try:
        while line := text.readline(longest + 1):
            number += 1
            size = len(line) if line.isascii() else len(line.encode())
            room -= size
            if size > longest:
                raise ResultsError(f"line {number} is longer than {longest // limits.MIB} MiB")
            if room < 0:
                size = limits.MAX_RESULTS_BYTES // limits.MIB
                raise ResultsError(f"the results are larger than {size} MiB")
            if number > most:
                raise ResultsError(f"the results hold more than {most:,} lines")
            if (line := line.strip(_PADDING)) and not line.startswith(("#", "//")):
                yield number, line
    except UnicodeDecodeError as error:
        # A file may be cut off inside a character, and its section is then marked as damaged.
        if error.reason not in ("unexpected end of data", "truncated data"):
            raise ResultsError(str(NotText(error, number + 1))) from None
    finally:
        if not text.closed:
            text.detach()  # the stream is its opener's to close


class _Reader:
    def __init__(self) -> None:
        self._decoder = decoder = Decoder(
            recurring=(Location, Resources),
            max_items=limits.MAX_ITEMS,
            max_nesting=limits.MAX_NESTING,
        )
        self._checks = {name: decoder.check_for(kind) for name, kind in RECORD_TYPES.items()}
        self._recurring = Recurring(self._checks["launch"])
        self._sections: list[Section] = []
        self._environment: Environment | None = None  # of the open section
        self._held: dict[str, list[Any]] = {name: [] for name in _COUNTED}
        self._records = 0

    @collector_paused()
    def read(self, stream: "io.BufferedReader[Any]") -> Results:
        unzipped = _Unzipped(stream) if stream.peek(2).startswith(b"\x1f\x8b") else None
        parse = json.JSONDecoder().raw_decode
        torn: ResultsError | None = None
        for number, line in _lines(io.BufferedReader(unzipped) if unzipped else stream):
            # A killed writer tears its last line. Only the next side's section may follow that.
            if torn and not (self._environment and _SECTION_START.match(line)):
                raise torn
            torn = None
            if self._add_quickly(line):
                continue
            while line:
                try:
                    fields, end = parse(line)
                except RecursionError:
                    deep = f"a value is nested more than {limits.MAX_NESTING} deep"
                    raise ResultsError(f"line {number}: {deep}") from None
                except ValueError as error:
                    torn = _not_json(number, error)
                    if not line.startswith("{"):
                        raise torn from None
                    if not (start := _SECTION_START.search(line, 1)) or not self._environment:
                        break
                    self._close(None)
                    line, torn = line[start.start() :], None
                    continue
                try:
                    self._add(fields)
                except FieldError as error:
                    raise ResultsError(f"line {number}: {error}") from None
                # A lost line ending may join two sections, but no more than that.
                if (line := line[end:].lstrip(_PADDING)) and not _SECTION_START.match(line):
                    raise ResultsError(f"line {number}: text follows the record")
        if self._environment:
            self._close(None)
        if not self._sections:
            cut_off = unzipped is not None and unzipped.cut_off
            why = "the gzip data is cut off" if cut_off else "there is no `environment` record"
            raise torn or ResultsError(f"no passblame results: {why}")
        return Results(tuple(self._sections))

    def _add_quickly(self, line: str) -> bool:
        """For a sound launch. Any other line is left to the code that can say what is wrong."""
        room = self._environment and self._records < limits.MAX_RECORDS
        if not room or (launch := self._recurring.launch(line)) is None:
            return False
        self._held["launch"].append(launch)
        self._records += 1
        return True

    def _add(self, fields: Any) -> None:
        self._records += 1
        if self._records > limits.MAX_RECORDS:
            raise FieldError(f"the results hold more than {limits.MAX_RECORDS:,} records")
        name = fields.pop("type", None) if type(fields) is dict else None
        if type(name) is not str:
            raise FieldError("not a passblame record, which is a JSON object with a `type`")
        check = self._checks.get(name) or self._checks.get(name := name.strip().lower())
        if check is None:
            self._decoder.check_nesting(fields)
        elif name == "environment":
            _check_version(fields.get("version"))
            if self._environment:
                self._close(None)
            if len(self._sections) == limits.MAX_SECTIONS:
                raise FieldError(f"the results hold more than {limits.MAX_SECTIONS} sections")
            self._environment = check(fields)
        elif self._environment is None:
            raise FieldError(
                f"this `{name}` record has no `environment` record to open its section"
            )
        elif name == "end":
            self._close(cast(End, check(fields)))
        else:
            self._held[name].append(check(fields))

    def _close(self, end: End | None) -> None:
        records: dict[str, Any] = {_COUNTED[name]: tuple(x) for name, x in self._held.items()}
        counts = {name: len(each) for name, each in records.items()}
        held = _spelled(counts)
        damage = None
        if end is None:
            damage = f"the results are cut off before their closing record ({held})"
        elif (counted := _spelled({name: getattr(end, name) for name in counts})) != held:
            damage = f"the closing record's counts ({counted}) are not the file's ({held})"
        self._sections.append(Section(self._environment, end=end, damage=damage, **records))
        self._environment, self._held = None, {name: [] for name in _COUNTED}


def _spelled(counts: dict[str, int]) -> str:
    named = (name for name in counts if counts[name] or name in ("tests", "launches"))
    return ", ".join(f"{name}: {counts[name]:,}" for name in named)


def _not_json(number: int, error: ValueError) -> ResultsError:
    if isinstance(error, json.JSONDecodeError):
        return ResultsError(f"line {number}, column {error.colno}: not JSON ({error.msg})")
    return ResultsError(f"line {number}: a number has too many digits")


def _check_version(version: Any) -> None:
    """Before the other fields, which a newer format may have changed."""
    if type(version) in (int, float) and version > FORMAT_VERSION:
        raise FieldError(
            f"the results are in format version {str(version)[:20]}, and this passblame reads "
            f"up to version {FORMAT_VERSION}: upgrade passblame"
        )
