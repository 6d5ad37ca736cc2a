"""Records of PyTorch's benchmark database, version 3: an array, lines, or both."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from passblame.results.formats.model import (
    Detailed,
    Origin,
    Rows,
    field,
    measured,
    middle,
    number,
    short,
)
from passblame.results.formats.source import Values
from passblame.results.units import unit_of

# Settings name a row. These say where or when it ran instead, and would part it from its match.
_OF_THE_RUN = re.compile(
    r"(?:^|[_.-])(?:(?:request|run|job|session|trace|workflow|build)[_.-]?id(?:[_.-]\w+)?"
    r"|uuid|pid|attempt|date|datetime|timestamp|(?:start|end)[_.-]time|(?:created|started)_at"
    r"|host|hostname|port|units?)$",
    re.IGNORECASE,
)
# These may say either, as may a value that looks generated. See `namesakes.py`.
_DETAIL = re.compile(
    r"(?:^|[_.-])(?:sha|hash|commit|branch|id|url|time|version|seed"
    r"|description|path|dir|file|filename|json)$",
    re.IGNORECASE,
)
_FRESH = re.compile(
    r"""
      [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}             # a UUID
    | 20\d\d-?[01]\d-?[0-3]\d[T_ -]\d\d[:-]?\d\d[\d:.]*       # a time
    | (?<=/)tmp[\w.]{6,} | (?<=\ at\ )0x[0-9a-f]+             # a temporary folder, an address
    """,
    re.VERBOSE | re.IGNORECASE,
)
_HASH = re.compile(
    r"[-_][0-9a-f]{8,}(?![^\W_])|(?<![^\W_])(?=\d*[a-f])[0-9a-f]{8,}(?![^\W_])", re.IGNORECASE
)
_GPU_KEYS = ("gpu_name", "gpu", "device_name", "arch")
_DEPTH = 3


def recognises(values: Values) -> bool:
    return "metric" in values.first and bool({"benchmark", "model"} & values.first.keys())


def read(values: Values) -> Rows:
    times = []
    for where, record in values.items:
        yield from _rows(record, where)
        if type(stamp := record.get("timestamp")) is int and 0 < stamp < 1e13:
            times.append(stamp / 1000 if stamp > 1e11 else stamp)
    yield Origin(datetime.fromtimestamp(max(times), UTC) if times else None)


def _rows(record: Any, where: str) -> Rows:
    benchmark, model = field(record, "benchmark", dict, where), field(record, "model", dict, where)
    metric = field(record, "metric", dict, where, needed=True)
    quantity = short(field(metric, "name", str, where, needed=True))
    extra = field(benchmark, "extra_info", dict, where) | field(model, "extra_info", dict, where)
    gpu = _gpu(record, extra, where)
    group = short(field(model, "name", str, where) or field(benchmark, "name", str, where))
    words = [field(benchmark, "name", str, where), group, field(model, "backend", str, where)]
    words += [field(benchmark, key, str, where) for key in ("mode", "dtype")]
    name = short(" ".join(dict.fromkeys(filter(None, (*words, quantity)))))
    inputs = field(record, "inputs", dict, where)
    settings, details = [], {"type": field(model, "type", str, where)}
    for key, text, is_detail in _settings(extra | inputs, gpu):
        if is_detail:
            details[key] = _FRESH.sub("*", text)
        else:
            settings.append(f"{key}={text}")
    if settings:
        name += f" ({short(', '.join(sorted(settings)))})"
    # The format has no unit, but its writers put one in the name or beside it.
    stated = field(field(metric, "extra_info", dict, where), "unit", str, where)
    stated = stated or field(metric, "unit", str, where)
    unit = short(stated) or (quantity if unit_of(quantity).better else "")
    given = metric.get("benchmark_values")
    listed = given if type(given) is list else [given]
    samples = [number(each, f"{where}: an item of `benchmark_values`") for each in listed]
    shapes = record.get("shape")
    if type(shapes) is list and shapes and len(shapes) == len(samples):  # a value for each shape
        for shape, sample in zip(shapes, samples, strict=True):
            row = measured(f"{name} {short(str(shape))}", group, sample, unit, gpu=gpu)
            yield Detailed(row, details)
    else:
        value, scatter = middle(samples)
        yield Detailed(measured(name, group, value, unit, scatter=scatter, gpu=gpu), details)


def _gpu(record: Any, extra: dict[str, Any], where: str) -> str:
    names = [extra.get(key) for key in _GPU_KEYS]
    names += [field(each, "gpu_info", str, where) for each in field(record, "runners", list, where)]
    if re.search(r"\s|\d\d", str(extra.get("device"))):  # a model, unlike `cuda:0`
        names.append(extra.get("device"))
    return short(next((name for name in names if name and type(name) is str), ""))


def _settings(
    extra: dict[str, Any], gpu: str, prefix: str = "", depth: int = 0
) -> Iterator[tuple[str, str, bool]]:
    """Each key, its value, and whether it may differ between two runs of one benchmark."""
    for key, value in extra.items():
        if type(value) is dict and depth < _DEPTH:
            yield from _settings(value, gpu, f"{prefix}{short(key)}.", depth + 1)
        elif value not in (None, "", gpu) and not _OF_THE_RUN.search(short(key)):
            text = str(value)
            generated = type(value) in (str, list) and (_FRESH.search(text) or _HASH.search(text))
            yield prefix + key, text, bool(generated or type(value) is dict or _DETAIL.search(key))
