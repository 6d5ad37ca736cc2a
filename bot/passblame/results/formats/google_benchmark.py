"""Google Benchmark's `--benchmark_format=json`."""

import re
from typing import Any

from passblame.results.formats.model import (
    Origin,
    Rows,
    field,
    measured,
    middle,
    moment,
    number,
    short,
)
from passblame.results.formats.source import Values
from passblame_runner.records import Measurement

# Before `run_type`, only its name told an aggregate from a run.
_AGGREGATE = re.compile(r"(.+)_(mean|median|stddev|cv|BigO|RMS)")


def recognises(values: Values) -> bool:
    rows = values.first.get("benchmarks")
    if type(rows) is not list:
        return False
    return "context" in values.first or any(type(r) is dict and "real_time" in r for r in rows[:1])


def read(values: Values) -> Rows:
    for where, document in values.items:
        yield Origin(moment(field(document, "context", dict, where).get("date")))
        runs: dict[str, dict[str, list[tuple[str, Any]]]] = {}
        for index, row in enumerate(field(document, "benchmarks", list, where, needed=True)):
            at = f"benchmarks[{index}]"
            name, role = (
                field(row, "name", str, at, needed=True),
                field(row, "aggregate_name", str, at),
            )
            if row.get("run_type") != "iteration" and (old := _AGGREGATE.fullmatch(name)):
                name, role = old[1], role or old[2]
            if role in ("", "mean", "median", "stddev"):
                name = field(row, "run_name", str, at) or name
                runs.setdefault(short(name), {}).setdefault(role, []).append((at, row))
        for name, roles in runs.items():
            if rows := roles.get("") or roles.get("median") or roles.get("mean"):
                yield _measurement(name, rows, roles.get("stddev", []))


def _measurement(
    name: str, rows: list[tuple[str, Any]], deviations: list[tuple[str, Any]]
) -> Measurement:
    def time(at: str, row: Any) -> float | None:
        failed = row.get("error_occurred") or row.get("skipped")
        return None if failed else number(row.get("real_time"), f"{at}: `real_time`")

    at, first = rows[0]
    value, scatter = middle([time(*each) for each in rows])
    scatter = scatter or middle([time(*each) for each in deviations])[0]
    note = field(first, "error_message", str, at) or field(first, "skip_message", str, at)
    unit = short(field(first, "time_unit", str, at)) or "ns"
    return measured(name, name.partition("/")[0], value, unit, scatter=scatter, note=note)
