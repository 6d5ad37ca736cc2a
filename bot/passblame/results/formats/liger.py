"""Liger-Kernel's `all_benchmark_data.csv`."""

import json
import re
from datetime import datetime
from functools import cache
from operator import itemgetter

from passblame.results.formats.model import Origin, Rows, measured, moment, short
from passblame.results.formats.table import Table
from passblame.results.model import ResultsError
from passblame_runner.records import Measurement

_NEEDED = ("kernel_name", "kernel_provider", "metric_name", "metric_unit", "x_value", "y_value_50")
_NAMES = (
    "kernel_name",
    "kernel_provider",
    "kernel_operation_mode",
    "metric_name",
    "x_name",
    "metric_unit",
    "extra_benchmark_config_str",
    "gpu_name",
)
_FIGURES = ("x_value", "timestamp", "y_value_50", "y_value_20", "y_value_80")


def _columns(table: Table) -> list[str]:
    return [re.sub(r"[\s-]+", "_", name.lower()) for name in table.header]


def recognises(table: Table) -> bool:
    return len(set(_columns(table)) & {*_NAMES, *_FIGURES}) >= 4


def read(table: Table) -> Rows:
    columns = _columns(table)
    if lacking := [name for name in _NEEDED if name not in columns]:
        raise ResultsError(f"the header lacks {', '.join(lacking)}")
    names_of, figures_of = (
        itemgetter(*(columns.index(name) if name in columns else -1 for name in names))
        for names in (_NAMES, _FIGURES)
    )
    when = cache(moment)

    @cache
    def shared(kernel: str, *parts: str) -> tuple[str, ...]:
        """What many rows have in common, made once."""
        *words, x_name, unit, extra, gpu = parts
        what = " ".join(filter(None, (kernel, *words, x_name or "x")))
        return *map(short, (kernel, what, unit, gpu)), _settings(extra)

    # The file is appended to, so a row may stand in it several times. The latest counts.
    latest: dict[tuple[str, str], tuple[datetime | None, Measurement]] = {}
    log = []
    for line, cells in table.rows():
        cells.append("")  # for the columns that are absent
        kernel, what, unit, gpu, settings = shared(*names_of(cells))
        if not kernel:
            raise ResultsError(f"line {line}: kernel_name is empty")
        x, at, *figures = figures_of(cells)
        name = f"{what}={short(table.label(x))}{settings}"
        value, low, high = table.numbers(figures, line)
        scatter = (high - low) / 2 if low and high else None
        entry = (now := when(at), measured(name, kernel, value, unit, scatter=scatter, gpu=gpu))
        log.append(entry)
        then = latest.setdefault((name, gpu), entry)[0]
        if not (now and then and then > now):
            latest[name, gpu] = entry
    yield from (row for _, row in latest.values())
    last = max(filter(None, (at for at, _ in log)), default=None)
    yield Origin(last, log=log if len(log) > len(latest) else ())


def _settings(cell: str) -> str:
    """The JSON in a cell, spelt the same whatever its order and spacing."""
    try:
        pairs = sorted(json.loads(cell or "{}").items())
        text = ", ".join(f"{key}={value}" for key, value in pairs)
    except (ValueError, AttributeError, RecursionError):
        text = cell
    return f" ({short(text)})" if text else ""
