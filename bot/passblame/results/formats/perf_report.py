"""The CSV of Triton's `perf_report`: columns of sizes, then a column for each line of the plot."""

import re
from collections.abc import Sequence

from passblame.history.units import unit_of
from passblame.results import limits
from passblame.results.formats.model import Rows, measured, short
from passblame.results.formats.table import Table
from passblame.results.model import ResultsError

# `Triton (TFLOPS)`, or `Triton (Time (ms))`. Older releases write the line's name alone.
_LABELLED = re.compile(r"(.*?)\s*\(((?:[^()]|\([^()]*\))*)\)")
_MARKS = ("nan", "inf", "-inf", "")


def recognises(table: Table) -> bool:
    """Nothing marks this format, so any table whose rows end in a number is taken for it."""
    if len(table.header) < 2:
        return False
    _, cells = next(table.rows(), (0, ["no row"]))
    return table.is_number(cells[-1]) or cells[-1].lower() in _MARKS


def read(table: Table) -> Rows:
    header = [short(name) for name in table.header]
    if len(header) > 2 and header[-1] == "Diff":
        header.pop()
    rows = []
    for line, cells in table.rows():
        rows.append((line, cells))
        if len(rows) * len(header) > 2 * limits.MAX_RECORDS:
            raise ResultsError(f"the table holds more than {2 * limits.MAX_RECORDS:,} cells")
    names, labels = zip(*map(_split, header), strict=True)
    sizes = _size_columns(table, labels, rows)
    for line, cells in rows:
        pairs = zip(header[:sizes], cells, strict=False)
        at = short(" ".join(f"{name}={table.label(cell, line)}" for name, cell in pairs))
        for column in range(sizes, len(header)):
            name, label = names[column], labels[column]
            if label is None or not (unit_of(label).better or set(labels[sizes:]) == {label}):
                name, label = header[column], header[column] if unit_of(name).better else ""
            yield measured(f"{name} {at}", name, table.number(cells[column], line), label)


def _split(heading: str) -> tuple[str, str | None]:
    found = _LABELLED.fullmatch(heading)
    return (found[1], found[2]) if found and found[1] else (heading, None)


def _size_columns(
    table: Table, labels: Sequence[str | None], rows: Sequence[tuple[int, list[str]]]
) -> int:
    last = len(labels) - 1
    labelled = next((i for i in range(1, last + 1) if labels[i] is not None), None)
    if labelled and all(label is not None for label in labels[labelled:]):
        return labelled
    # With no labels: sizes are whole numbers or text, and together tell the rows apart.
    count, keys = 1, [cells[0] for _, cells in rows]
    while count < last:
        column = [table.label(cells[count], line) for line, cells in rows]
        values = [cell for cell in column if cell.lower() not in _MARKS]
        whole = values and all(cell.isdigit() or not table.is_number(cell) for cell in values)
        if not whole and len(set(keys)) == len(keys):
            break
        count, keys = count + 1, [str(hash(pair)) for pair in zip(keys, column, strict=True)]
    return count
