"""Numbers and names, as they are shown."""

from passblame.templating.escape import one_line
from passblame_runner.traces import Clock

BAR_CELLS = 8
_UNITS = (("s", 1e9), ("ms", 1e6), ("µs", 1e3))


def duration(time: float, clock: Clock) -> str:
    if clock is Clock.CYCLES:
        return f"{time:,.0f} cyc"
    for unit, size in _UNITS:
        if time >= size * 0.9995:
            value = time / size
            return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f} {unit}"
    return f"{time:.0f} ns"


def bar(part: float) -> str:
    return "█" * max(round(part * BAR_CELLS), 1)


def label(name: str, most: int) -> str:
    """Long names lose their middle, since mangled ones differ at either end."""
    name = one_line(name) or '""'
    return name if len(name) <= most else f"{name[: most - most // 3 - 1]}…{name[-(most // 3) :]}"
