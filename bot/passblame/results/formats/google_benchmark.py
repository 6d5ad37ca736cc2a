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
    def times(given: list[tuple[str, Any]]) -> list[float | None]:
        return [number(row.get("real_time"), f"{at}: `real_time`") for at, row in given]

    at, first = rows[0]
    family, unit = name.partition("/")[0], short(field(first, "time_unit", str, at)) or "ns"
    # One repetition that failed is enough, though the others have a time.
    for flag, message in (("error_occurred", "error_message"), ("skipped", "skip_message")):
        for at, row in rows:
            if row.get(flag) not in (None, False, "false"):
                note = field(row, message, str, at) or "it gives no reason"
                return measured(name, family, None, unit, note=note, failed=flag != "skipped")
    value, scatter = middle(times(rows))
    return measured(name, family, value, unit, scatter=scatter or middle(times(deviations))[0])
