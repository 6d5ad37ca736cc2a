"""The rows of benchmarks as plain data."""

from collections.abc import Sequence
from typing import Any

from passblame.compare.shifts import Aside, RowTotals, Shift, Unjudged
from passblame.results.units import spoken

# These are listed, but nothing failed to judge them.
_NOTHING_TO_JUDGE = (Unjudged.ADDED, Unjudged.VANISHED, Unjudged.NO_VALUES)


def shift_facts(shift: Shift) -> dict[str, Any]:
    series = shift.series
    return {
        "name": shift.name,
        "series": series.id,
        "gpu": series.gpu or None,
        "method": series.method or None,
        "unit": series.unit,
        "better": shift.better.value,
        "base": shift.base,
        "head": shift.head,
        "base_text": spoken(shift.base, series.unit),
        "head_text": spoken(shift.head, series.unit),
        "change": min(shift.head / shift.base - 1, 1e300),
        "threshold": shift.threshold,
        "runs": shift.runs,
        "rounds": shift.rounds,
    }


def totals_facts(parts: Sequence[RowTotals], most: int | None) -> dict[str, Any] | None:
    """Summed over the cells. `most` caps each list."""
    if not parts:
        return None
    aside: dict[Unjudged, list[Aside]] = {}
    for part in parts:
        for why, rows in part.unjudged.items():
            aside.setdefault(why, []).extend(rows)
    counts = ("measured", "compared", "with_history", "improved", "cleared")
    return {name: sum(getattr(part, name) for part in parts) for name in counts} | {
        "not_judged": sum(len(rows) for why, rows in aside.items() if why not in _NOTHING_TO_JUDGE),
        "widening": round(max(part.widening for part in parts), 2),
        "set_aside": {
            why.value: {"count": len(rows), "rows": [row._asdict() for row in rows[:most]]}
            for why, rows in aside.items()
        },
    }
