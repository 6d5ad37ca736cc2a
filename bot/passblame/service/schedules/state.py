"""How schedules' cells stand. A run tells only what is new, so its verdict is not enough."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import sqlalchemy as sa

from passblame.bisection.target import Sight
from passblame.store import history, inbox, rows, tables
from passblame.store.model import CellRun, RegressionState, Subject


@dataclass(frozen=True)
class Onset:
    """The first run that showed a regression in one cell."""

    schedule: int
    cell: str
    run: int
    at: float


@dataclass(frozen=True)
class OpenRegression:
    repository_id: int
    title: str
    number: int | None  # of its issue, which it may not have yet
    url: str | None
    onsets: tuple[Onset, ...]  # of the cells that still have it

    @property
    def since(self) -> float:
        return min(each.at for each in self.onsets)

    @property
    def cells(self) -> list[str]:
        return list(dict.fromkeys(each.cell for each in self.onsets))


def open_regressions(db: sa.Connection, repository_ids: Collection[int]) -> list[OpenRegression]:
    """Oldest first."""
    c, owner = tables.regressions.c, tables.subjects.c.repository_id
    query = sa.select(owner, c.title, c.number, c.url, c.cells, c.opened_at).select_from(
        tables.regressions.join(tables.subjects)
    )
    where = (owner.in_(repository_ids), c.state == RegressionState.OPEN)
    stored = db.execute(query.where(*where).order_by(c.subject_id)).all()
    wrong = [[e for e in it.cells.values() if e["sight"] == Sight.WRONG] for it in stored]
    times = history.times_of(db, {(e["schedule"], e["run"]) for cells in wrong for e in cells})
    found = []
    for it, cells in zip(stored, wrong, strict=True):
        onsets = tuple(
            Onset(e["schedule"], e["cell"], e["run"], times.get(e["run"], it.opened_at))
            for e in cells
        )
        if onsets:
            found.append(OpenRegression(it.repository_id, it.title, it.number, it.url, onsets))
    return sorted(found, key=lambda each: each.since)


def during(
    regressions: Iterable[OpenRegression], schedule: int, run: int | None = None
) -> list[OpenRegression]:
    """Narrowed to one schedule's cells, and to those that had them by that run."""
    found = []
    for each in regressions:
        own = [o for o in each.onsets if o.schedule == schedule and (run is None or o.run <= run)]
        if own:
            found.append(replace(each, onsets=tuple(own)))
    return found


def by_cell(regressions: Iterable[OpenRegression]) -> Mapping[str, list[OpenRegression]]:
    """Each narrowed to that cell."""
    found: dict[str, list[OpenRegression]] = {}
    for each in regressions:
        for onset in each.onsets:
            found.setdefault(onset.cell, []).append(replace(each, onsets=(onset,)))
    return found


def last_findings(db: sa.Connection, last: CellRun) -> list[str]:
    """What a cell showed when it last gave an answer: a broken run cures nothing."""
    if last.broken is None:
        return last.findings
    sound = history.last_runs(db, last.subject_id, last.cell, 1, rows.cell_runs.c.broken.is_(None))
    return sound[0].findings if sound else []


def is_stopped(schedule: Subject) -> bool:
    """Whether it could not start when it was last due."""
    return schedule.open and bool(schedule.details.get("stalled"))


def keeps_breaking(schedule: Subject) -> bool:
    """Whether its own issue is open. `broken.show` counts the times that it opens and closes."""
    return schedule.open and bool(schedule.details.get("trouble", 0) % 2)


def wake_issues(db: sa.Connection, schedule: Subject) -> None:
    """Their grids show this schedule, also when it has no news of their findings."""
    for subject, it in history.regressions(db, schedule.repository_id):
        shown = any(each["schedule"] == schedule.id for each in it.cells.values())
        if shown and it.state is RegressionState.OPEN:
            inbox.wake(db, subject)
