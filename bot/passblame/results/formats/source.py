"""A file's bytes, and the JSON values in its text, within the limits."""

import gzip
import io
import json
import re
import zlib
from dataclasses import dataclass
from typing import IO, Any

from passblame.results import limits
from passblame.results.model import ResultsError

HEAD_BYTES = 64 << 10
_PADDING = re.compile(r"(?:[\s\ufeff\x00\x1a]+|(?:#|//)[^\r\n]*)*+")


def content(stream: IO[bytes], most: int, *, whole: bool = True) -> bytes:
    """Up to `most` bytes from the start, unpacked. Unless `whole`, as many as can be read."""
    stream.seek(0)
    packed = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    read = gzip.GzipFile(fileobj=stream).read1 if packed else stream.read
    data = io.BytesIO()
    try:
        # In pieces, since `read(most)` would reserve all of that at once.
        while piece := read(min(limits.MIB, most - data.tell())):
            data.write(piece)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        if whole:
            raise ResultsError(f"the gzip data is cut off or corrupt ({error})") from None
    return data.getvalue()


def start_of(text: str, position: int = 0) -> int:
    """The position of the next character that is neither padding nor in a comment."""
    padding = _PADDING.match(text, position)
    return padding.end() if padding else position


@dataclass(frozen=True)
class Values:
    """The JSON values of a file, one after another. An array at the top gives each of its items."""

    items: list[tuple[str, Any]]  # each with where it stands, for errors
    damage: str | None = None

    @property
    def first(self) -> dict[str, Any]:
        return next((value for _, value in self.items if type(value) is dict), {})


def json_values(text: str) -> Values:
    if text.count(",") + text.count("[") + text.count("{") > limits.MAX_ITEMS:
        raise ResultsError(f"the JSON holds more than {limits.MAX_ITEMS:,} items")
    parse = json.JSONDecoder().raw_decode
    items: list[tuple[str, Any]] = []
    line, counted, position = 1, 0, start_of(text)
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, end = parse(text, position)
        except RecursionError:
            raise ResultsError(f"line {line}: a value is nested too deep") from None
        except json.JSONDecodeError as error:
            # A killed writer tears its last line.
            if items and text[position] in "{[" and text.find("\n", position) < 0:
                return Values(items, f"the results are cut off in line {line}")
            where = f"line {error.lineno}, column {error.colno}"
            raise ResultsError(f"{where}: not JSON ({error.msg})") from None
        except ValueError:
            raise ResultsError(f"line {line}: a number has too many digits") from None
        if len(items) + (len(value) if type(value) is list else 1) > limits.MAX_RECORDS:
            raise ResultsError(f"the results hold more than {limits.MAX_RECORDS:,} records")
        if type(value) is list:
            items += ((f"line {line}, item {i}", item) for i, item in enumerate(value, 1))
        else:
            items.append((f"line {line}", value))
        position = start_of(text, end)
    return Values(items)
