"""A schedule's matrix as it stands, and its cells run by run."""

from itertools import groupby

import sqlalchemy as sa

from passblame.config import Config
from passblame.report.html.page import Values
from passblame.service.repo_config import read_config
from passblame.store import history, rows, tables
from passblame.store.model import Repository, Subject, SubjectKind
from passblame.web.pages.visit import NotShown, Visit

SPANS = (30, 90, 365)  # how many runs the visitor may ask for
MAX_SQUARES = 20_000


def enter(visit: Visit, db: sa.Connection, id: int) -> tuple[Repository, Subject]:
    repository, schedule = visit.subject(db, id)
    if schedule.kind is not SubjectKind.SCHEDULE:
        raise NotShown
    return repository, schedule


def page(visit: Visit, id: int) -> Values:
    span = min(visit.number("runs", 0) or SPANS[0], SPANS[-1])
    c = tables.cell_runs.c
    here = c.subject_id == id
    with visit.database.read() as db:
        repository, schedule = enter(visit, db, id)
        # A cell in which nothing changed is not run, so its last word may be an old one.
        last = sa.select(c.cell, sa.func.max(c.run_id)).where(here).group_by(c.cell)
        latest = db.execute(
            tables.cell_runs.select()
            .where(here, sa.tuple_(c.cell, c.run_id).in_(last.correlate(None)))
            .order_by(c.cell)
        ).all()
        present = _configured(db, schedule)
        span = min(span, max(MAX_SQUARES // max(len(latest), 1), 1))
        newest = sa.select(c.run_id).where(here).distinct().order_by(c.run_id.desc()).limit(span)
        first = min(db.scalars(newest), default=0)
        told = (c.cell, c.run_id, c.at, c.verdict, c.broken, c.findings)
        recent = db.execute(sa.select(*told).where(here, c.run_id >= first).order_by(c.run_id))
        squares: dict[tuple[str, int], str] = {}
        times: dict[int, float] = {}
        for cell, run, at, verdict, broken, findings in recent:
            squares[cell, run] = _state(verdict, broken, findings)
            times.setdefault(run, at)
        kept = db.scalars(sa.select(rows.runs.c.id).where(rows.runs.c.subject_id == id)).all()
        tracked = history.regressions(db, repository.id)
        series = db.scalar(sa.select(sa.func.count()).where(tables.series.c.subject_id == id))
    grid: dict[tuple[str, str], list[Values]] = {}
    current = [each for each in latest if present is None or each.cell in present]
    listed = {each.cell for each in current} | {cell for cell, _ in squares}
    showing = {finding for each in current for finding in each.findings}
    for each in current:
        state = _state(each.verdict, each.broken, each.findings)
        names_version = each.compiler_version and each.compiler_version not in each.column
        shown = each._asdict() | {"state": state, "names_version": names_version}
        grid.setdefault((each.row, each.column), []).append(shown)
    return {
        "repository": repository,
        "schedule": schedule,
        "grid": grid,
        "machines": sorted({row for row, _ in grid}),
        "compilers": sorted({column for _, column in grid}, key=_natural),
        "cells": {
            c: [squares.get((c, run)) for run in times] for c in sorted(listed, key=_natural)
        },
        "times": times,
        "weeks": [list(times.values())[at : at + 7] for at in range(0, len(times), 7)],
        # Cells' verdicts are kept for longer than their runs.
        "addresses": {run: visit.link(repository, f"runs/{run}") for run in kept},
        "span": span,
        "spans": SPANS,
        "regressions": [each for about, each in tracked if about.key in showing],
        "series": series,
    }


def _configured(db: sa.Connection, schedule: Subject) -> set[str] | None:
    """The cells that its newest run was to have. Others have left the matrix."""
    c = rows.runs.c
    file = db.scalar(
        sa.select(c.config).filter_by(subject_id=schedule.id).order_by(c.id.desc()).limit(1)
    )
    config = file and read_config(file)
    found = config.schedule(schedule.key) if isinstance(config, Config) else None
    return {cell.name for cell in found.cells} if found else None


def _state(verdict: str, broken: str | None, findings: list[str]) -> str:
    """A clean verdict means nothing new, which must not look like nothing wrong."""
    if verdict == "regressed":
        return "regressed"
    if broken or verdict == "inconclusive":
        return "inconclusive"
    return "still" if findings else "clean"


def _natural(label: str) -> list[tuple[int, str]]:
    """3.10 comes after 3.9."""
    parts = ("".join(part) for _, part in groupby(label, str.isdigit))
    return [(len(part) if part.isdigit() else 0, part) for part in parts]
