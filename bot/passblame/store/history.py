"""What schedules leave behind: each cell's runs, the series of numbers, and the regressions."""

from collections import Counter
from collections.abc import Collection, Mapping

import sqlalchemy as sa

from passblame import history
from passblame.history.series import Reading
from passblame.store import rows, tables
from passblame.store.model import CellRun, Regression, Run, Series, Subject, SubjectKind

RUNS_THAT_COUNT = 120  # as many as the search for a drift looks at


def schedules(db: sa.Connection, repository_id: int) -> list[Subject]:
    """Those that have left the config are no longer `open`."""
    return rows.subjects.all(db, repository_id=repository_id, kind=SubjectKind.SCHEDULE)


def cell_runs(db: sa.Connection, subject_id: int, since: float = 0.0) -> list[CellRun]:
    """Oldest first."""
    found = rows.cell_runs.all(db, rows.cell_runs.c.at >= since, subject_id=subject_id)
    return sorted(found, key=lambda each: each.run_id)


def last_runs(
    db: sa.Connection, subject_id: int, cell: str, count: int, *where: sa.ColumnElement[bool]
) -> list[CellRun]:
    """Of one cell, newest first."""
    query = tables.cell_runs.select().where(*where).filter_by(subject_id=subject_id, cell=cell)
    newest = query.order_by(tables.cell_runs.c.run_id.desc()).limit(count)
    return [rows.cell_runs.load(row) for row in db.execute(newest)]


def latest_runs(db: sa.Connection, schedule: Subject) -> list[CellRun]:
    """Of each cell that is still in the matrix. One in which nothing changed may be old."""
    c = rows.cell_runs.c
    last = sa.select(c.cell, sa.func.max(c.run_id)).filter_by(subject_id=schedule.id)
    newest = sa.tuple_(c.cell, c.run_id).in_(last.group_by(c.cell).correlate(None))
    found = {each.cell: each for each in rows.cell_runs.all(db, newest, subject_id=schedule.id)}
    return [found[name] for name in schedule.details.get("cells", ()) if name in found]


def times_of(db: sa.Connection, runs: Collection[tuple[int, int]]) -> dict[int, float]:
    """By run, for pairs of a schedule and a run, which may have passed its retention."""
    if not runs:
        return {}
    c = tables.cell_runs.c
    schedules, ids = map(set, zip(*runs, strict=True))
    query = sa.select(c.run_id, c.at).where(c.subject_id.in_(schedules), c.run_id.in_(ids))
    return {row.run_id: row.at for row in db.execute(query.distinct())}


def series_of(db: sa.Connection, subject_id: int, cell: str | None = None) -> list[Series]:
    return rows.series.all(db, subject_id=subject_id, **({} if cell is None else {"cell": cell}))


def regressions(db: sa.Connection, repository_id: int) -> list[tuple[Subject, Regression]]:
    here = {"repository_id": repository_id, "kind": SubjectKind.REGRESSION}
    subjects = {subject.id: subject for subject in rows.subjects.all(db, **here)}
    found = rows.regressions.all(db, _in_repository(repository_id))
    return [(subjects[each.subject_id], each) for each in found if each.subject_id in subjects]


def tracked_in(db: sa.Connection, repository_id: int, number: int) -> Subject | None:
    """The regression that an issue is about."""
    found = rows.regressions.all(db, _in_repository(repository_id), number=number)
    return rows.subjects.get(db, id=found[0].subject_id) if found else None


def _in_repository(repository_id: int) -> sa.ColumnElement[bool]:
    here = sa.select(rows.subjects.c.id).filter_by(repository_id=repository_id)
    return rows.regressions.c.subject_id.in_(here)


def add_points(
    db: sa.Connection, run: Run, cell: str, readings: Mapping[history.Series, Reading]
) -> None:
    valid = {series.id: (series, each) for series, each in readings.items() if each.value}
    if not valid:
        return
    here = {"subject_id": run.subject_id, "cell": cell}
    new = [
        {**here, **series._asdict(), "key": key, "metric": it.row.group, "better": it.row.better}
        for key, (series, it) in valid.items()
    ]
    db.execute(rows.upsert(db.dialect.name, tables.series).on_conflict_do_nothing(), new)
    ids = db.execute(sa.select(tables.series.c.key, tables.series.c.id).filter_by(**here))
    when = {"run_id": run.id, "at": run.created_at, "commit": run.head_commit}
    points = [
        {"series_id": id, "value": valid[key][1].value, **when} for key, id in ids if key in valid
    ]
    db.execute(tables.points.insert(), points)


def values_before(db: sa.Connection, subject_id: int, cell: str, run_id: int) -> history.History:
    """A cell's series up to that run, and without it."""
    c, points = tables.cell_runs.c, tables.points.c
    counted = last_runs(db, subject_id, cell, RUNS_THAT_COUNT, c.run_id < run_id)
    known = {each.id: each for each in series_of(db, subject_id, cell)}
    if not counted or not known:
        return {}
    here = sa.select(tables.series.c.id).filter_by(subject_id=subject_id, cell=cell)
    query = (
        sa.select(points.series_id, points.run_id, points.value)
        .where(points.series_id.in_(here), points.run_id.between(counted[-1].run_id, run_id))
        .order_by(points.series_id, points.run_id)
    )
    values: dict[int, list[float]] = {}
    earlier: Counter[int] = Counter()  # how many of them lie before the accepted level
    last = set()
    for id, run, value in db.execute(query):
        values.setdefault(id, []).append(value)
        if run < known[id].level_run:
            earlier[id] += 1
        if run == run_id:  # read only because it may be the accepted one
            last.add(id)
    found = {}
    for id, own in values.items():
        each, level = (
            known[id],
            history.reset(own, earlier[id]) if 0 < earlier[id] < len(own) else own,
        )
        found[history.Series(each.name, each.gpu, each.method, each.unit)] = level[
            : len(own) - (id in last)
        ]
    return found


def schedule_measuring(db: sa.Connection, subject_id: int, cell: str) -> int | None:
    """A schedule of that subject's repository with numbers for a cell of this name."""
    subjects, series = tables.subjects.c, tables.series.c
    home = sa.select(subjects.repository_id).filter_by(id=subject_id).correlate(None)
    has_series = sa.exists().where(series.subject_id == subjects.id, series.cell == cell)
    here = (subjects.repository_id.in_(home), subjects.kind == SubjectKind.SCHEDULE, subjects.open)
    first: int | None = db.scalar(sa.select(sa.func.min(subjects.id)).where(*here, has_series))
    return first


def reset_level(
    db: sa.Connection, subject_id: int, cell: str, keys: Collection[str], run_id: int
) -> None:
    chosen = tables.series.update().where(tables.series.c.key.in_(keys))
    db.execute(chosen.filter_by(subject_id=subject_id, cell=cell), {"level_run": run_id})
