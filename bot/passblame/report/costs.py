"""Slowdowns, resources, profiles and traces as plain data."""

import re
import shlex
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from passblame.compare.model import Change, Comparison, Profile, Row, SlowerCall, Tracing
from passblame.report.downloads import artifact_name
from passblame.report.model import CellResult
from passblame_runner.records import (
    ARTIFACTS_FOLDER,
    Environment,
    Kind,
    Part,
    Resources,
    Timed,
    Timing,
)

if TYPE_CHECKING:
    from passblame.report.traces import TraceReport

Facts = dict[str, Any]

# What may help to explain a time, even where its change passes no rule.
_TELLING = ("registers", "spilled", "shared", "occupancy")
# Below these the GPU's state is not worth a word.
_CLOCK_SPREAD, _CONTROL_DRIFT = 0.05, 0.01
# And below these, a change in one of a call's launches.
_PART_OF_CHANGE, _PART_OF_ITSELF = 0.05, 0.01


def change_facts(change: Change | None) -> Facts | None:
    if change is None:
        return None
    before, after, attribution = change.before, change.after, change.attribution
    telling = [name for name in _TELLING if getattr(before, name) != getattr(after, name)]
    return {
        "owner": attribution.owner.value,
        "edit": attribution.edit and attribution.edit.value,
        "reason": attribution.reason,
        "losses": list(change.losses),
        "notable": list(dict.fromkeys([*change.losses, *(telling if change.timing else ())])),
        "settings": _changed_settings(before, after),
        "base": asdict(before),
        "head": asdict(after),
        "timing": _timing(change.timing),
    }


def slower_call_facts(call: SlowerCall | None) -> Facts | None:
    if call is None:
        return None
    attribution = call.attribution
    return _call(call.timed) | {"owner": attribution.owner.value, "reason": attribution.reason}


def _call(call: Timed) -> Facts:
    return {
        "function": call.function or None,
        "module": call.module or None,
        "formerly": list(call.formerly),
        "test": call.test,
        "shapes": list(call.shapes),
        "benched": call.benched,
        "timing": _timing(call.timing),
        "alone_us": call.alone_us,
        "ask": call.ask and call.ask.value,
        "untimed": call.untimed and call.untimed.value,
        "side": call.side,
        "detail": call.detail,
        "parts": [asdict(part) | {"change": _fate(part, call.timing)} for part in call.parts],
    }


def _fate(part: Part, timing: Timing | None) -> str | None:
    """Only the whole call has a verdict. A part is held to a plain threshold."""
    if timing is None:
        return None
    if not (part.base_count and part.head_count):
        return "added" if part.head_count else "removed"
    if part.base_count != part.head_count:
        return "more" if part.head_count > part.base_count else "fewer"
    gained, loss = part.head_us - part.base_us, abs(timing.head_us - timing.base_us)
    if abs(gained) >= max(_PART_OF_CHANGE * loss, _PART_OF_ITSELF * part.base_us):
        return "slower" if gained > 0 else "faster"
    return "renamed" if part.formerly else "same"


def _changed_settings(before: Resources, after: Resources) -> list[Facts]:
    old, new = (
        dict(each.partition("=")[::2] for each in side.settings.split(", "))
        for side in (before, after)
    )
    names = (name for name in old | new if name and old.get(name) != new.get(name))
    return [{"name": name, "base": old.get(name), "head": new.get(name)} for name in names]


def _timing(timing: Timing | None) -> Facts | None:
    if timing is None:
        return None
    slowest, fastest = min(timing.clock_mhz, default=0), max(timing.clock_mhz, default=0)
    drift = abs(timing.control - 1)
    return asdict(timing) | {
        "pace": timing.pace.value,
        "clock_varied": fastest - slowest > _CLOCK_SPREAD * fastest,
        "control_drifted": drift > max(_CONTROL_DRIFT, abs(timing.ratio - 1) / 10),
    }


def profile_facts(profile: Profile | None, most: int | None) -> Facts | None:
    if profile is None:
        return None
    timings = [each.timing for each in profile.calls or profile.rows if each.timing]
    return {
        "on_gpu": profile.on_gpu,
        "count": len(profile.rows),
        "timed_alone": sum(row.alone_us is not None for row in profile.rows),
        "paces": dict(profile.paces),
        "untimed": dict(profile.untimed),
        "throttled": sorted({reason for timing in timings for reason in timing.throttled}),
        "other_processes": max((timing.other_processes for timing in timings), default=0),
        "launches": [_row(row) for row in profile.rows[:most]],
        "calls": None if profile.calls is None else _calls(profile.calls, most),
    }


def _calls(calls: tuple[Timed, ...], most: int | None) -> Facts:
    return {
        "count": len(calls),
        "timed_alone": sum(call.alone_us is not None for call in calls),
        "paces": dict(Counter(call.timing.pace.value for call in calls if call.timing)),
        "untimed": dict(Counter(call.untimed.value for call in calls if call.untimed)),
        "first_untimed": next((_call(call) for call in calls if call.untimed), None),
        "listed": [_call(call) for call in calls[:most]],
    }


def _row(row: Row) -> Facts:
    launch = row.launch
    return {
        "kernel": launch.kernel.rpartition(".")[2],
        "qualified_kernel": launch.kernel,
        "test": launch.test,
        "shapes": list(launch.shapes),
        "config": launch.configs[0] if launch.configs else None,
        "base": row.before and asdict(row.before),
        "head": asdict(row.after),
        "timing": _timing(row.timing),
        "alone_us": row.alone_us,
        "untimed": row.untimed and row.untimed.value,
        "detail": row.detail,
    }


def trace_report(tracing: Tracing) -> "TraceReport":
    from passblame.report.traces import TraceReport  # numpy, which only a trace needs

    return TraceReport(tracing.base, tracing.head) if tracing.base else TraceReport(tracing.head)


def trace_facts(cell: CellResult) -> Facts | None:
    tracing = cell.comparison.tracing if cell.comparison else None
    if tracing is None:
        return None
    facts = trace_report(tracing).to_json()
    del facts["verdict"]  # tracing disturbs what it measures
    for kernel in facts["kernels"] if tracing.base is None else ():
        for each in (kernel, *kernel["ranges"]):
            each["base"], each["head"] = None, each["base"]
    files = {"page": tracing.page, "perfetto": tracing.perfetto}
    return facts | {
        "base_error": tracing.base_error,
        **{name: file and artifact_facts(file, cell) for name, file in files.items()},
    }


def artifact_facts(name: str, cell: CellResult) -> Facts:
    url = cell.downloads.get(name)
    path = artifact_name(name) if url else f"{ARTIFACTS_FOLDER}/{name}"
    if cell.folder and not url:
        path = f"{cell.folder.rstrip('/')}/{path}"
    return {"path": path, "url": url}


def traced_name(tracing: Tracing, kernel: str) -> str | None:
    """A tool may put words round a kernel's name."""
    names = [each.name for each in tracing.head.kernels]
    inside = re.compile(rf"(?<![A-Za-z]){re.escape(kernel)}(?![a-z])")
    found = [kernel] if kernel in names else list(filter(inside.search, names))
    return found[0] if len(found) == 1 else None


def pins(side: Environment, option: str) -> list[str]:
    """The options that ask for the side's compilers. A development build is on no index."""
    words = []
    for used in side.compilers or (side.compiler_named(),):
        for name in (used.name, *used.needs):
            version = side.packages.get(name) or side.compiler_named(name).version or ""
            if re.fullmatch(r"\d+(\.\d+)*(\.post\d+)?", version):
                words += [option, f"{name}=={version}"]
    return words


def triage_command(
    comparison: Comparison, kind: Kind, base_commit: str | None, test: str
) -> str | None:
    """None when the sides differ in a way that the records do not tell."""
    base, head = comparison.base, comparison.head
    if base is None or head is None:
        return None
    words = ["--base", base_commit] if base_commit else []
    old, new = pins(base, "--base-with"), pins(head, "--head-with")
    if old and new and old[1::2] != new[1::2]:
        words += [*old, *new]
    if not words:
        return None
    words += ["--profile"] if kind is Kind.SLOWDOWN else []
    where = ["--device", head.device, "--arch", head.arch]
    return shlex.join(["passblame", "triage", *words, *where, "--", test])
