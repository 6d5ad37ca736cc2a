"""A schedule's matrix as it stands, and its cells run by run."""

from itertools import groupby

import sqlalchemy as sa

from passblame.compare.identity import by_name
from passblame.report.html.page import Values
from passblame.service.schedules import state, tracking
from passblame.store import history, rows, tables
from passblame.store.model import CellRun, RegressionState, Repository, Subject, SubjectKind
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
        latest = history.latest_runs(db, schedule)
        regressions = state.during(state.open_regressions(db, [repository.id]), id)
        unfixed = state.by_cell(regressions)
        accepted = _accepted(db, repository)
        grid: dict[tuple[str, str], list[Values]] = {}
        for last in latest:
            cell = _cell(schedule, last, unfixed.get(last.cell, []), accepted)
            grid.setdefault((last.row, last.column), []).append(cell)
        span = min(span, max(MAX_SQUARES // max(len(latest), 1), 1))
        newest = sa.select(c.run_id).where(here).distinct().order_by(c.run_id.desc()).limit(span)
        first = min(db.scalars(newest), default=0)
        told = (c.cell, c.run_id, c.at, c.verdict, c.broken, c.findings)
        recent = db.execute(sa.select(*told).where(here, c.run_id >= first).order_by(c.run_id))
        onsets = {name: {e.onsets[0].run for e in own} for name, own in unfixed.items()}
        squares: dict[tuple[str, int], str] = {}
        times: dict[int, float] = {}
        for name, run, at, verdict, broken, findings in recent:
            squares[name, run] = _square(run, verdict, broken, findings, onsets.get(name))
            times.setdefault(run, at)
        kept = db.scalars(sa.select(rows.runs.c.id).where(rows.runs.c.subject_id == id)).all()
        series = db.scalar(sa.select(sa.func.count()).where(tables.series.c.subject_id == id))
    listed = {each.cell for each in latest} | {name for name, _ in squares}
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
        "regressions": regressions,
        "stopped": state.is_stopped(schedule),
        "series": series,
    }


def _accepted(db: sa.Connection, repository: Repository) -> set[str]:
    return {
        by_name(id)
        for subject, it in history.regressions(db, repository.id)
        if it.state is RegressionState.ACCEPTED
        for id in tracking.ids_of(subject, it)
    }


def _cell(
    schedule: Subject, last: CellRun, unfixed: list[state.OpenRegression], accepted: set[str]
) -> Values:
    """How it stands now. Only a fix, or accepting it, takes the red from a cell."""
    if unfixed:
        standing = "regressed"
    elif state.is_stopped(schedule) or not schedule.open:
        standing = "stopped"
    elif last.verdict == "regressed" and not accepted.isdisjoint(map(by_name, last.findings)):
        standing = "still"
    else:
        standing = _verdict(last.verdict, last.broken, last.findings)
    return vars(last) | {
        "state": standing,
        "regressions": unfixed,
        "since": min((each.since for each in unfixed), default=None),
        "names_version": last.compiler_version and last.compiler_version not in last.column,
    }


def _square(
    run: int, verdict: str, broken: str | None, findings: list[str], onsets: set[int] | None
) -> str:
    """`onsets` are the runs that began the cell's open regressions."""
    if onsets and broken is None and verdict != "regressed" and run >= min(onsets):
        return "regressed" if run in onsets else "open"
    return _verdict(verdict, broken, findings)


def _verdict(verdict: str, broken: str | None, findings: list[str]) -> str:
    """A clean verdict means nothing new, which must not look like nothing wrong."""
    if verdict == "regressed":
        return "regressed"
    if broken is not None or verdict == "inconclusive":
        return "inconclusive"
    return "still" if findings else "clean"


def _natural(label: str) -> list[tuple[int, str]]:
    """3.10 comes after 3.9."""
    parts = ("".join(part) for _, part in groupby(label, str.isdigit))
    return [(len(part) if part.isdigit() else 0, part) for part in parts]
