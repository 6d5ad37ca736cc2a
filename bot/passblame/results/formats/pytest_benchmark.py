"""pytest-benchmark's `--benchmark-json`, and its saved runs."""

from passblame.results.formats.model import Origin, Rows, field, measured, moment, number, short
from passblame.results.formats.source import Values


def recognises(values: Values) -> bool:
    rows = values.first.get("benchmarks")
    if type(rows) is not list:
        return False
    return "machine_info" in values.first or any(type(r) is dict and "stats" in r for r in rows[:1])


def read(values: Values) -> Rows:
    for where, document in values.items:
        commit = field(document, "commit_info", dict, where)
        clean = None if commit.get("dirty") else field(commit, "id", str, "commit_info")
        yield Origin(moment(document.get("datetime")), clean)
        for index, row in enumerate(field(document, "benchmarks", list, where, needed=True)):
            at = f"benchmarks[{index}]"
            name = field(row, "fullname", str, at) or field(row, "name", str, at, needed=True)
            stats = field(row, "stats", dict, at, needed=True)
            extra = field(row, "extra_info", dict, at)
            gpus = (extra.get(key) for key in ("gpu", "gpu_name", "device_name"))
            yield measured(
                short(name),
                short(name.partition("[")[0]),
                number(stats.get("median", stats.get("mean")), f"{at}: `median`"),
                "s",
                scatter=(number(stats.get("iqr"), f"{at}: `iqr`") or 0) / 2,
                gpu=short(next((gpu for gpu in gpus if type(gpu) is str), "")),
                method=short(field(field(row, "options", dict, at), "timer", str, at)),
            )
