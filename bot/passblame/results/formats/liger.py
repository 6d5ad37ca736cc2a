"""Liger-Kernel's `all_benchmark_data.csv`."""

import json
import re
from functools import cache
from operator import itemgetter

from passblame.results.formats.model import Origin, Rows, measured, moment, short
from passblame.results.formats.table import Table
from passblame.results.model import ResultsError
from passblame_runner.records import Measurement

_NEEDED = ("kernel_name", "kernel_provider", "metric_name", "metric_unit", "x_value", "y_value_50")
_OPTIONAL = (
    "kernel_operation_mode",
    "x_name",
    "y_value_20",
    "y_value_80",
    "extra_benchmark_config_str",
    "gpu_name",
    "timestamp",
)


def _columns(table: Table) -> list[str]:
    return [re.sub(r"[\s-]+", "_", name.lower()) for name in table.header]


def recognises(table: Table) -> bool:
    return len(set(_columns(table)) & {*_NEEDED, *_OPTIONAL}) >= 4


def read(table: Table) -> Rows:
    columns = _columns(table)
    if lacking := [name for name in _NEEDED if name not in columns]:
        raise ResultsError(f"the header lacks {', '.join(lacking)}")
    pick = itemgetter(*(columns.index(c) if c in columns else -1 for c in _NEEDED + _OPTIONAL))
    settings_of, part, when, number = cache(_settings), cache(short), cache(moment), table.number
    # The file is appended to, so a row may stand in it several times. The latest counts.
    latest: dict[tuple[str, str], tuple[str, Measurement]] = {}
    for line, cells in table.rows():
        cells.append("")  # for the columns that are absent
        kernel, provider, metric, unit, x, y, mode, x_name, low, high, extra, gpu, at = pick(cells)
        if not kernel:
            raise ResultsError(f"line {line}: kernel_name is empty")
        what = part(" ".join(filter(None, (kernel, provider, mode, metric, x_name or "x"))))
        name = f"{what}={short(table.label(x, line))}{settings_of(extra)}"
        scatter = ((number(high, line) or 0) - (number(low, line) or 0)) / 2 if low and high else 0
        row = measured(
            name, part(kernel), number(y, line), part(unit), scatter=scatter, gpu=part(gpu)
        )
        earlier = latest.get((name, gpu))
        if earlier and (then := when(earlier[0])) and (now := when(at)) and then > now:
            continue
        latest[name, gpu] = (at, row)
    yield from (row for _, row in latest.values())
    yield Origin(max(filter(None, (when(at) for at, _ in latest.values())), default=None))


def _settings(cell: str) -> str:
    """The JSON in a cell, spelt the same whatever its order and spacing."""
    try:
        pairs = sorted(json.loads(cell or "{}").items())
        text = ", ".join(f"{key}={value}" for key, value in pairs)
    except (ValueError, AttributeError, RecursionError):
        text = cell
    return f" ({short(text)})" if text else ""
