"""Settings that may differ from run to run are in a row's name only where the run needs them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os.path import commonprefix

from passblame.results.formats.model import Detailed, short
from passblame_runner.records import Measurement


def told_apart(rows: Sequence[Detailed]) -> Iterator[Measurement]:
    """Rows of one name get the details in which they differ."""
    namesakes: dict[tuple[str, str | None], list[Detailed]] = {}
    for each in rows:
        namesakes.setdefault((each.row.series, each.row.gpu), []).append(each)
    for group in namesakes.values():
        values: dict[str, list[str]] = {}
        for each in group:
            for key, value in each.details.items():
                values.setdefault(key, []).append(value)
        # A folder that all of them share is where the side was checked out.
        starts = {
            key: commonprefix(seen).rfind("/") + 1  # noqa: RUF071 (not all are paths)
            for key, seen in values.items()
            if len(seen) < len(group) or len(set(seen)) > 1
        }
        for row, details in group:
            own = sorted(f"{k}={v[starts[k] :]}" for k, v in details.items() if k in starts)
            yield replace(row, series=f"{row.series} [{short(', '.join(own))}]") if own else row
