"""A schedule's stored numbers: the list of series, and one over time with its change points."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import sqlalchemy as sa
from markupsafe import Markup

from passblame.history import ChangePoint, change_points, threshold
from passblame.report.html.page import Values
from passblame.results.units import spoken, unit_of
from passblame.store import rows, tables
from passblame.store.model import Series
from passblame.templating.escape import one_line
from passblame.web.pages import matrix
from passblame.web.pages.chart import Frame
from passblame.web.pages.visit import NotShown, Visit

SERIES_PER_PAGE = 25
LISTED_POINTS, MAX_POINTS = 60, 1500  # the newest of a series, in the list and on its own page
MAX_WORDS = 8  # of a search
CROWDED = 100  # from so many dots on they are drawn smaller
LABEL_GAP = 14  # per cent of the plot's width


def listing(visit: Visit, id: int) -> Values:
    c = tables.series.c
    words = one_line(visit.query.get("q", ""), 400).split()[:MAX_WORDS]
    named = c.name + " " + c.cell + " " + c.gpu + " " + c.method
    where = (c.subject_id == id, *(named.icontains(word, autoescape=True) for word in words))
    skipped = visit.number("skip", 0)
    with visit.database.read() as db:
        repository, schedule = matrix.enter(visit, db, id)
        total = db.scalar(sa.select(sa.func.count()).where(*where)) or 0
        query = tables.series.select().where(*where).order_by(c.name, c.cell, c.id)
        found = db.execute(query.offset(skipped).limit(SERIES_PER_PAGE)).all()
        listed = [_summary(db, rows.series.load(row)) for row in found]
    return {
        "repository": repository,
        "schedule": schedule,
        "search": " ".join(words),
        "listed": listed,
        "total": total,
        "skipped": skipped,
        "previous": max(skipped - SERIES_PER_PAGE, 0),
        "next": skipped + SERIES_PER_PAGE if skipped + SERIES_PER_PAGE < total else None,
        "runs": LISTED_POINTS,
    }


def page(visit: Visit, id: int) -> Values:
    with visit.database.read() as db:
        if (series := rows.series.find(db, id=id)) is None:
            raise NotShown
        repository, schedule = visit.subject(db, series.subject_id)
        points = _points(db, series, MAX_POINTS)
        kept = set(db.scalars(sa.select(rows.runs.c.id).filter_by(subject_id=schedule.id)))
        cuts = change_points([point.value for point in points])
        sides = [(points[cut.index - 1].run_id, points[cut.index].run_id) for cut in cuts]
        releases = [_releases(db, series, *runs) for runs in sides]
    found: Values = {"repository": repository, "schedule": schedule, "series": series, "dots": []}
    if not points:
        return found
    times, values = [point.at for point in points], [point.value for point in points]
    frame = Frame.round(times, values)
    dots = [
        point._asdict()
        | {"x": frame.x(point.at), "y": frame.y(point.value)}
        | {"spoken": spoken(point.value, series.unit)}
        | {"url": visit.link(repository, f"runs/{point.run_id}") if point.run_id in kept else None}
        for point in points
    ]
    changes: list[Values] = [
        _change(series, cut) | {"from": dots[cut.index - 1], "to": dots[cut.index], "releases": own}
        for cut, own in zip(cuts, releases, strict=True)
    ]
    for change in changes:
        x = round((change["from"]["x"] + change["to"]["x"]) / 2, 2)
        change |= {"x": x, "anchor": _anchor(x, 0, 92)}
    _label_the_largest(changes)
    heights = [cuts[0].before, *(cut.after for cut in cuts)] if cuts else []
    spans = pairwise([0, *(cut.index for cut in cuts), len(dots)])
    accepted = series.level_run and next((d for d in dots if d["run_id"] >= series.level_run), None)
    return found | {
        "dots": dots,
        "line": Markup(frame.line(times, values)),
        **_axis(frame, series),
        "dates": [(x := frame.x(at), at, _anchor(x, 10, 90)) for at in frame.dates()],
        "radius": 3 if len(dots) < CROWDED else 1.6,
        "changes": changes,
        "levels": [
            (dots[start]["x"], dots[end - 1]["x"], frame.y(height))
            for (start, end), height in zip(spans, heights, strict=False)
        ],
        "accepted": accepted if accepted is not dots[0] else None,
        "threshold": threshold(values, unit_of(series.unit).exact),
    }


def _points(db: sa.Connection, series: Series, most: int) -> Sequence[Any]:
    """Oldest first."""
    c = tables.points.c
    query = sa.select(c.run_id, c.at, c.commit, c.value).filter_by(series_id=series.id)
    return db.execute(query.order_by(c.run_id.desc()).limit(most)).all()[::-1]


def _releases(db: sa.Connection, series: Series, before: int, after: int) -> Values | None:
    """The compiler's, if they differ between these two runs."""
    here = {"subject_id": series.subject_id, "cell": series.cell}
    old, new = (rows.cell_runs.find(db, run_id=run, **here) for run in (before, after))
    if not (old and new and old.compiler_version and new.compiler_version):
        return None
    if old.compiler_version == new.compiler_version:
        return None
    package = new.column.partition(" ")[0]  # none, unless the matrix names it
    return {"package": package, "before": old.compiler_version, "after": new.compiler_version}


def _axis(frame: Frame, series: Series) -> Values:
    """A unit that all of the labels share is written once, which leaves a phone more plot."""
    labels = {frame.y(value): spoken(value, series.unit).partition(" ") for value in frame.rules()}
    units = {unit for _, _, unit in labels.values()}
    if len(units) == 1:
        return {"unit": units.pop(), "rules": [(y, parts[0]) for y, parts in labels.items()]}
    return {"unit": "", "rules": [(y, "".join(parts)) for y, parts in labels.items()]}


def _summary(db: sa.Connection, series: Series) -> Values:
    points = _points(db, series, LISTED_POINTS)
    if not points:
        return {"series": series, "latest": None, "line": "", "change": None}
    times, values = [point.at for point in points], [point.value for point in points]
    cuts = change_points(values)
    return {
        "series": series,
        "latest": spoken(values[-1], series.unit),
        "line": Markup(Frame.round(times, values).line(times, values)),
        "change": _change(series, cuts[-1]) | {"at": times[cuts[-1].index]} if cuts else None,
    }


def _change(series: Series, cut: ChangePoint) -> Values:
    rose = cut.after > cut.before
    return {
        "before": spoken(cut.before, series.unit),
        "after": spoken(cut.after, series.unit),
        "share": cut.after / cut.before - 1,
        "worse": None if series.better is None else rose == (series.better == "lower"),
    }


def _anchor(x: float, left: float, right: float) -> str:
    """A label near an edge must not stick out of the plot."""
    return "start" if x < left else "end" if x > right else "middle"


def _label_the_largest(changes: list[Values]) -> None:
    """Of labels that would overlap."""
    taken: list[float] = []
    for change in sorted(changes, key=lambda change: -abs(change["share"])):
        change["labelled"] = all(abs(change["to"]["x"] - x) > LABEL_GAP for x in taken)
        taken += [change["to"]["x"]] if change["labelled"] else []
