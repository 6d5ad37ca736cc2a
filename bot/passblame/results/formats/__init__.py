"""Other tools' result files, read into our records. `docs/reference/formats.md` describes each."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from passblame.results.formats import (
    google_benchmark,
    junit,
    liger,
    nvbench,
    perf_report,
    pytest_benchmark,
    pytorch,
    ttsem,
)
from passblame.results.formats.model import Origin, Rows
from passblame.results.formats.source import HEAD_BYTES, Values, json_values, start_of
from passblame.results.formats.table import Table
from passblame.results.model import ResultsError

Parsed = TypeVar("Parsed")
_JSON_LINE = re.compile(r'^\[?\{ ?"[^"\n]*" ?:', re.MULTILINE)  # below a title, which JSON forbids


@dataclass(frozen=True)
class Format(Generic[Parsed]):
    name: str
    recognises: Callable[[Parsed], bool]
    read: Callable[[Parsed], Rows]
    # Its rows do not say which benchmark they are of. Among several files, the file's name does.
    named_by_file: bool = False


# The first that recognises a file reads it.
JSON_FORMATS = (
    Format("ttsem", ttsem.recognises_rows, ttsem.read_rows),
    Format("ttsem validate", ttsem.recognises_validation, ttsem.read_validation),
    Format("PyTorch benchmark", pytorch.recognises, pytorch.read),
    Format("nvbench", nvbench.recognises, nvbench.read),
    Format("pytest-benchmark", pytest_benchmark.recognises, pytest_benchmark.read),
    Format("Google Benchmark", google_benchmark.recognises, google_benchmark.read),
)
XML_FORMATS = (Format("JUnit", junit.recognises, junit.read),)
CSV_FORMATS = (
    Format("Liger", liger.recognises, liger.read),
    Format("Triton perf_report", perf_report.recognises, perf_report.read, named_by_file=True),
)
NAMES = tuple(each.name for each in (*JSON_FORMATS, *XML_FORMATS, *CSV_FORMATS))


class UnknownFormat(ResultsError):
    """The file is empty, or of no format that we read."""


@dataclass(frozen=True)
class Opened:
    tool: str
    named_by_file: bool
    rows: Rows


def open_text(text: str) -> Opened:
    start = start_of(text)
    if start == len(text):
        raise UnknownFormat("the file is empty")
    if text[start] == "<":
        return _opened(XML_FORMATS, text[start:])
    if text[start] not in "{[" and not _JSON_LINE.search(text, start, start + HEAD_BYTES):
        return _opened(CSV_FORMATS, Table(text))
    values: Values = json_values(text)
    return _opened(JSON_FORMATS, values, values.damage)


def _opened(formats: Sequence[Format[Parsed]], parsed: Parsed, damage: str | None = None) -> Opened:
    def rows(chosen: Format[Parsed]) -> Rows:
        yield from chosen.read(parsed)
        yield Origin(damage=damage)

    for each in formats:
        if each.recognises(parsed):
            return Opened(each.name, each.named_by_file, rows(each))
    raise UnknownFormat(f"not results of passblame, {', '.join(NAMES[:-1])} or {NAMES[-1]}")
