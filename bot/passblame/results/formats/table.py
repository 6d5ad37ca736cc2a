"""CSV as tools write it, and as spreadsheets save it again."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from passblame.results import limits
from passblame.results.model import ResultsError

MAX_COLUMNS = 1000
_LOOKAHEAD = 50  # rows in which the header must be
_NO_VALUE = ("", "-", "na", "n/a", "#n/a", "none", "null", "oom", "#div/0!", "#num!", "#value!")
_NUMBER = re.compile(r"[-+]?(?:\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})+")  # or a fraction of three digits
_SPACES = str.maketrans({"\u2212": "-"} | dict.fromkeys(" \xa0\u202f\u2009'\u2019"))


class Table:
    def __init__(self, text: str) -> None:
        self._text = text.rstrip("\x1a\x00").lstrip("\ufeff")
        start = self._text[: 1 << 18]
        tried = {separator: _header(start, separator) for separator in ",;\t|"}
        self._separator = max(tried, key=lambda separator: tried[separator][0])
        _, self._header_line, header = tried[self._separator]
        if len(header) > MAX_COLUMNS:
            raise ResultsError(f"the table has more than {MAX_COLUMNS:,} columns")
        # Columns with no name are a margin, or the index that pandas writes.
        self._columns = [index for index, name in enumerate(header) if name]
        self._width = len(header)
        self.header = [header[index] for index in self._columns]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows under the header that hold data, each with its line."""
        reader = csv.reader(
            io.StringIO(self._text, newline=""), delimiter=self._separator, skipinitialspace=True
        )
        width, whole = self._width, len(self._columns) == self._width
        remark = 0
        try:
            for row in reader:
                if reader.line_num > 2 * limits.MAX_RECORDS:
                    raise ResultsError(
                        f"the results hold more than {2 * limits.MAX_RECORDS:,} lines"
                    )
                cells = list(map(str.strip, row))
                if reader.line_num <= self._header_line or not any(cells):
                    continue
                if cells[0].startswith("#") and cells[0].lower() not in _NO_VALUE:
                    continue
                if not any(cells[1:]) and not self.is_number(cells[0]):
                    remark = reader.line_num  # fine as a footer
                    continue
                if remark:
                    raise ResultsError(f"line {remark}: text stands between the rows")
                if len(cells) <= self._columns[-1] or any(cells[width:]):
                    raise ResultsError(
                        f"line {reader.line_num}: {len(cells)} cells, and the header has {width}"
                    )
                cells = (
                    cells if whole and len(cells) == width else [cells[i] for i in self._columns]
                )
                if cells != self.header:  # files joined by `cat` repeat it
                    yield reader.line_num, cells
        except csv.Error as error:
            raise ResultsError(f"line {reader.line_num}: not CSV ({error})") from None

    @staticmethod
    def is_number(cell: str) -> bool:
        return _NUMBER.fullmatch(cell.translate(_SPACES)) is not None

    def number(self, cell: str, line: int) -> float | None:
        """None for a cell that says there is no value."""
        # `1.024` is a thousand and 24 in a file with decimal commas.
        if self._separator == "," or "." not in cell or self._decimal == ".":
            try:
                return float(cell)
            except ValueError:
                pass
        if cell.lower() in _NO_VALUE:
            return None
        text = cell.translate(_SPACES)
        decimal = _decimal_mark(text) or self._decimal
        if _NUMBER.fullmatch(text):
            if decimal is None and "," in text:
                raise ResultsError(
                    f"line {line}: {cell!r:.40} may have a decimal comma or a thousands separator: "
                    "write numbers with a decimal point and no separator"
                )
            whole, _, fraction = text.partition(decimal or ".")
            if whole.lstrip("+-").isdigit() or not whole or _GROUPED.fullmatch(whole):
                text = re.sub("[.,]", "", whole) + (f".{fraction}" if fraction else "")
            try:
                return float(text)
            except ValueError:
                pass
        raise ResultsError(f"line {line}: {cell!r:.40} is not a number")

    def label(self, cell: str, line: int) -> str:
        """A cell that names a row, spelt the same whether it says `1024` or `1024.000000`."""
        if cell.isdigit() or not self.is_number(cell):
            return cell
        try:
            return f"{self.number(cell, line):.15g}"
        except ResultsError:
            return cell

    @cached_property
    def _decimal(self) -> str | None:
        """The file's decimal mark, from the cells that can be read in one way only."""
        cells = (cell.translate(_SPACES) for _, row in islice(self.rows(), 1000) for cell in row)
        marks = [_decimal_mark(cell) for cell in cells if _NUMBER.fullmatch(cell)]
        return max(".,", key=marks.count) if any(marks) else None


def _decimal_mark(text: str) -> str | None:
    marks = re.findall("[.,]", text)
    if len(set(marks)) == 2 or (len(marks) == 1 and not _GROUPED.fullmatch(text)):
        return str(marks[-1])
    return None


def _header(start: str, separator: str) -> tuple[tuple[bool, int], int, list[str]]:
    """How well the separator fits, the header's line, and its cells. Titles above are narrower."""
    reader = csv.reader(io.StringIO(start, newline=""), delimiter=separator, skipinitialspace=True)
    best: tuple[tuple[bool, int], int, list[str]] = ((False, 0), 0, [])
    try:
        for row in islice(reader, _LOOKAHEAD):
            cells = [cell.strip() for cell in row]
            names = [cell for cell in cells if cell]
            if not names or names[0].startswith("#"):
                continue
            if any(map(Table.is_number, names)):
                if best[0][1] > 1 and len(names) > 1:
                    return ((len(cells) >= len(best[2]), best[0][1]), *best[1:])
            elif len(names) > best[0][1]:
                best = ((False, len(names)), reader.line_num, cells)
    except csv.Error:
        pass
    return best
