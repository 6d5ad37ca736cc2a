"""Units as people spell them: the quantity, the scale, and which way is better."""

import re
from functools import lru_cache
from typing import NamedTuple

from passblame_runner.records import Better


class Unit(NamedTuple):
    base: str  # series keep their values in this
    scale: float = 1.0
    better: Better | None = None
    exact: bool = False


_SECONDS = {
    1e-12: "ps picoseconds",
    1e-9: "ns nsec nanoseconds",
    1e-6: "us µs μs usec microseconds",
    1e-3: "ms msec millis milliseconds",
    1.0: "s sec secs second seconds",
    60.0: "min minutes",
}
_TIMES = {word: scale for scale, words in _SECONDS.items() for word in words.split()}
_PREFIXES = "kmgtp"
_SIZE = re.compile(r"([kmgtp]?)(i?)(?:b|bytes?)")
_WORK = re.compile(r"([kmgtp]?)(fl)?op(?:s|s?/s(?:ec)?)")
_RATE = re.compile(r"(.+?)(?:/|[ _]per[ _])(?:s|sec|second)|([kmgtp]i?b)ps")
# A label with no unit gives a direction only if its last word can mean nothing else.
_NOUNS = {
    Better.LOWER: "time runtime latency duration memory cycles",
    Better.HIGHER: "throughput bandwidth speedup qps fps",
}


@lru_cache(maxsize=4096)
def unit_of(label: str) -> Unit:
    """From a unit (`GB/s`) or a label that ends in one (`Latency (ms)`, `ttft_ms`)."""
    text = label.strip().lower()[-200:]
    words = re.findall(r"[^\W_]+(?:/[^\W_]+)?", text)
    bracketed = re.search(r"[(\[]([^()\[\]]+)[)\]]$", text)
    # A lone letter or `min` at the end of a name is seldom a unit: `size_b`, `loss_min`.
    last = words[-1] if words and words[-1] not in ("b", "min", "ops") else ""
    if last == "s" and not {"time", "latency", "duration"} & set(words):
        last = ""
    for candidate in (bracketed[1] if bracketed else "", text, last):
        if found := _exactly(candidate.strip()):
            return found
    nouns = (better for better, nouns in _NOUNS.items() if last in nouns.split())
    return Unit(text, better=next(nouns, None))


def _exactly(text: str) -> Unit | None:
    time, _, each = text.partition("/")
    if time in _TIMES:
        return Unit(f"s/{each}" if each else "s", _TIMES[time], Better.LOWER)
    if size := _SIZE.fullmatch(text):
        return Unit("B", _scale(size[1], 1024 if size[2] else 1000), Better.LOWER, exact=True)
    if work := _WORK.fullmatch(text):
        return Unit("FLOP/s" if work[2] else "op/s", _scale(work[1], 1000), Better.HIGHER)
    if rate := _RATE.fullmatch(text):
        what = (rate[1] or rate[2]).strip().rpartition(" ")[2]
        if size := _SIZE.fullmatch(what):
            return Unit("B/s", _scale(size[1], 1024 if size[2] else 1000), Better.HIGHER)
        return Unit(f"{what}/s", 1.0, Better.HIGHER)
    return None


def _scale(prefix: str, step: int) -> float:
    return float(step ** (_PREFIXES.index(prefix) + 1)) if prefix else 1.0


def spoken(value: float, base_unit: str) -> str:
    """`12.3 µs`, from a value in a series' unit."""
    steps: list[tuple[float, str]] = []
    if base_unit == "s" or base_unit.startswith("s/"):
        steps = [(1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n")]
    elif base_unit in ("B", "B/s", "FLOP/s", "op/s"):
        steps = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, "")]
    scale, prefix = next((step for step in steps if abs(value) >= step[0]), (1.0, ""))
    value /= scale
    number = f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    return f"{number} {prefix}{base_unit}".rstrip()
