"""The CSV of Triton's `perf_report`: columns of sizes, then a column for each line of the plot."""

import re
from collections.abc import Sequence

from passblame.results import limits
from passblame.results.formats.model import Rows, measured, short
from passblame.results.formats.table import Table
from passblame.results.model import ResultsError
from passblame.results.units import unit_of

# `Triton (TFLOPS)`, or `Triton (Time (ms))`. Older releases write the line's name alone.
_LABELLED = re.compile(r"(.*?)\s*\(((?:[^()]|\([^()]*\))*)\)")
_MARKS = ("nan", "inf", "-inf", "")


def recognises(table: Table) -> bool:
    """Nothing marks this format, so any table with a number past its first column counts."""
    _, cells = next(table.rows(), (0, []))
    if cells[1:] and table.is_number(cells[0]) and not any(cells[1:]):
        return True  # NaN is written as an empty cell
    return any(_is_figure(table, cell) for cell in cells[1:])


def _is_figure(table: Table, cell: str) -> bool:
    return table.is_number(cell) or (cell != "" and cell.lower() in _MARKS)


def read(table: Table) -> Rows:
    header = [short(name) for name in table.header]
    rows = []
    for line, cells in table.rows():
        rows.append((line, cells))
        if len(rows) * len(header) > 2 * limits.MAX_RECORDS:
            raise ResultsError(f"the table holds more than {2 * limits.MAX_RECORDS:,} cells")
    names, labels = zip(*map(_split, header), strict=True)
    sizes, lines = _roles(table, labels, rows)
    one_label = len({labels[column] for column in lines}) == 1
    plotted = []
    for column in lines:
        name, label = names[column], labels[column]
        if label is None or not (one_label or unit_of(label).better):
            name, label = header[column], name if unit_of(name).better else ""
        elif not unit_of(label).better and unit_of(name).better:
            label = name
        if name != "Diff":
            plotted.append((column, name, label))
    for line, cells in rows:
        at = short(" ".join(f"{header[i]}={table.label(cells[i])}" for i in sizes))
        for column, name, label in plotted:
            yield measured(f"{name} {at}", name, table.number(cells[column], line), label)


def _split(heading: str) -> tuple[str, str | None]:
    found = _LABELLED.fullmatch(heading)
    if not (found and found[1]):
        return heading, None
    # The plot's label follows even when it is empty, and the line's name may have the unit.
    inner = None if unit_of(found[2]).better else _LABELLED.fullmatch(found[1])
    if inner and inner[1] and unit_of(inner[2]).better:
        return inner[1], inner[2]
    return found[1], found[2]


def _roles(
    table: Table, labels: Sequence[str | None], rows: Sequence[tuple[int, list[str]]]
) -> tuple[list[int], list[int]]:
    """The columns of sizes, and those of lines."""
    columns = list(range(len(labels)))
    # Text to the right of all numbers is someone's remarks.
    while len(columns) > 2 and labels[columns[-1]] is None:
        last = [cells[columns[-1]] for _, cells in rows]
        if not any(last) or any(_is_figure(table, cell) for cell in last):
            break
        columns.pop()
    bare = [column for column in columns if labels[column] is None]
    labelled = [column for column in columns if labels[column] is not None]
    one_label = len({labels[column] for column in labelled}) == 1
    with_units = all(labels[c] == "" or unit_of(labels[c] or "").better for c in labelled)
    if bare and labelled and with_units and (one_label or bare[-1] < labelled[0]):
        sizes = [column for column in bare if column < labelled[0]] or bare
        # `Size (MB),Triton,Torch` has one label too, and that is the size's.
        if labelled != [0]:
            return sizes, [column for column in columns if column not in sizes]
    # Otherwise sizes come first, are whole numbers or text, and together tell the rows apart.
    count, keys = 1, [hash(cells[0]) for _, cells in rows]
    while count < len(columns) - 1 and labels[count] is None:
        if table.is_number(table.header[count]):  # a line's name, never an argument's
            break
        column = [table.label(cells[count]) for _, cells in rows]
        values = [cell for cell in column if cell.lower() not in (*_MARKS, "0")]
        whole = values and all(cell.isdigit() or not table.is_number(cell) for cell in values)
        if not whole and len(set(keys)) == len(keys):
            break
        count, keys = count + 1, list(map(hash, zip(keys, column, strict=True)))
    return columns[:count], columns[count:]
