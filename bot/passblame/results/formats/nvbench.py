"""nvbench's `--json`."""

import re
from typing import Any

from passblame.results.formats.model import Rows, field, measured, number, short
from passblame.results.formats.source import Values
from passblame.results.model import ResultsError

# Each way of timing, and the stem of its summaries' tags.
_METHODS = {
    "cold": "nv/cold/time/gpu",
    "batch": "nv/batch/time/gpu",
    "cpu-only": "nv/cpu_only/time/cpu",
}
_ERROR = "Unexpected error"  # an exception is written as a skip with this reason


def recognises(values: Values) -> bool:
    return "benchmarks" in values.first and "devices" in values.first


def read(values: Values) -> Rows:
    for where, document in values.items:
        gpus = {
            field(device, "id", int, "a device"): short(field(device, "name", str, "a device"))
            for device in field(document, "devices", list, where)
        }
        for index, benchmark in enumerate(field(document, "benchmarks", list, where, needed=True)):
            at = f"benchmarks[{index}]"
            group = short(field(benchmark, "name", str, at, needed=True))
            if type(benchmark.get("states")) is dict:
                raise ResultsError("this is nvbench's JSON from before its version 1.0")
            for position, state in enumerate(field(benchmark, "states", list, at)):
                yield from _state(state, group, gpus, f"{at}.states[{position}]")


def _state(state: Any, group: str, gpus: dict[int, str], at: str) -> Rows:
    # A GPU's number says where it is plugged in. Its name is what a series goes by.
    axes = re.sub(r"^Device=-?\d+\s*", "", field(state, "name", str, at))
    name = f"{group} {short(axes)}".rstrip()
    gpu = "" if state.get("device") is None else gpus.get(field(state, "device", int, at), "")
    listed: list[Any] = field(state, "summaries", list, at)
    summaries: dict[str, Any] = {field(each, "tag", str, at): each for each in listed}

    def summary(tag: str) -> float | None:
        entries = field(summaries.get(tag, {}), "data", list, at)
        found = (each.get("value") for each in entries if field(each, "name", str, at) == "value")
        return number(next(found, None), f"{at}: `{tag}`")

    timed = [method for method, stem in _METHODS.items() if f"{stem}/mean" in summaries]
    note = ""
    if state.get("is_skipped"):
        note = field(state, "skip_reason", str, at) or "it gives no reason"
    for method in timed or ["cold"]:
        # The mean, since every release writes it.
        value = None if note else summary(f"{_METHODS[method]}/mean")
        scatter = (value or 0) * (summary(f"{_METHODS[method]}/stdev/relative") or 0)
        yield measured(
            f"{name} ({method})",
            group,
            value,
            "s",
            scatter=scatter,
            gpu=gpu,
            method=method,
            note=note,
            failed=note.startswith(_ERROR),
        )
