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
_PLAIN = {0xA0: " "} | {
    code: chr(code - 0xFEE0)
    for code in range(0xFF01, 0xFF5F)
    if code not in (0xFF02, 0xFF0C, 0xFF1B)
}
_FOOTERS = ("total", "totals", "grand total", "sum", "average", "mean")


class Table:
    def __init__(self, text: str) -> None:
        text = text.rstrip("\x1a\x00").lstrip("\ufeff")
        if not text.isascii():  # full-width digits and brackets, no-break spaces
            text = text.translate(_PLAIN)
        self._data, start = text.encode(errors="replace"), text[: 1 << 18]
        tried = {separator: _header(start, separator) for separator in ",;\t|"}
        self._separator = max(tried, key=lambda separator: tried[separator][0])
        _, self.header_line, header = tried[self._separator]
        if len(header) > MAX_COLUMNS:
            raise ResultsError(f"the table has more than {MAX_COLUMNS:,} columns")
        # Columns with no name are a margin, or the index that pandas writes.
        self._columns = [index for index, name in enumerate(header) if name]
        self._width = len(header)
        self.header = [header[index] for index in self._columns]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows under the header that hold data, each with its line."""
        lines = io.TextIOWrapper(io.BytesIO(self._data), "utf-8", newline="")
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        width, header, most = self._width, self.header, 2 * limits.MAX_RECORDS
        unnamed, remark, begun, by_size = len(header) < width, 0, False, False
        try:
            for row in reader:
                if (line := reader.line_num) > most:
                    raise ResultsError(f"the results hold more than {most:,} lines")
                cells = list(map(str.strip, row))
                if line <= self.header_line or not any(cells):
                    continue
                first = cells[0].lower()
                if first[:1] == "#" and first not in _NO_VALUE:
                    continue
                if first in _FOOTERS and (by_size or not all(cells)):
                    continue  # a spreadsheet's
                if cells.count("") == len(cells) - 1 and first and not self.is_number(first):
                    remark = line  # fine as a footer
                    continue
                if remark:
                    raise ResultsError(f"line {remark}: text stands between the rows")
                if not begun:
                    begun, by_size = True, self.is_number(first)
                if unnamed or len(cells) != width:
                    if len(cells) <= self._columns[-1] or any(cells[width:]):
                        counts = f"{len(cells)} cells, and the header has {width}"
                        raise ResultsError(f"line {line}: {counts}")
                    cells = [cells[index] for index in self._columns]
                if cells != header:  # files joined by `cat` repeat it
                    yield line, cells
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

    def numbers(self, cells: list[str], line: int) -> list[float | None]:
        if self._separator == ",":
            try:
                return list(map(float, cells))
            except ValueError:
                pass
        return [self.number(cell, line) for cell in cells]

    def label(self, cell: str) -> str:
        """A cell that names a row, spelt the same whether it says `1024` or `1024.000000`."""
        if cell.isdigit() or not self.is_number(cell):
            return cell
        try:
            return f"{self.number(cell, 0):.15g}"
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
    numbered = None  # the row above, if it may be a header such as `N,16,32`
    try:
        for row in islice(reader, _LOOKAHEAD):
            cells = [cell.strip() for cell in row]
            names = [cell for cell in cells if cell]
            if not names or names[0].startswith("#"):
                continue
            if numbered and _heads(numbered[2], cells):
                return numbered
            if not any(map(Table.is_number, names)):
                numbered = None
                if len(names) > best[0][1]:
                    best = ((False, len(names)), reader.line_num, cells)
            elif len(names) > 1:
                below_titles = best[0][1] < 2 or len(cells) > len(best[2])
                wider = not numbered or len(names) > numbered[0][1]
                if below_titles and wider and not Table.is_number(names[0]):
                    numbered = ((True, len(names)), reader.line_num, cells)
                elif best[0][1] > 1:
                    break
        else:
            return best
    except csv.Error:
        return best
    return ((len(cells) >= len(best[2]), best[0][1]), *best[1:])


def _heads(above: list[str], cells: list[str]) -> bool:
    """Whether a row with numbers in it is of another make than the next, and so its header."""
    if len(above) != len(cells):
        return False
    pairs = [(name, cell) for name, cell in zip(above, cells, strict=True) if name]
    if any(Table.is_number(cell) and not Table.is_number(name) for name, cell in pairs):
        return True
    numbers = [(name, cell) for name, cell in pairs if Table.is_number(name)]
    return all(name.isdigit() and not cell.isdigit() for name, cell in numbers) and any(
        Table.is_number(cell) for _, cell in numbers
    )
