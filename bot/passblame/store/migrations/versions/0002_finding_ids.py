"""Narrows stored ids, which stood for every fault of a kernel or every assertion of a file.

An id becomes those of the faults that the stored results show it to have meant. Those results
hold no statements, so these are the rough ids that a finding also answers to.
"""

import zlib
from typing import Any

import sqlalchemy as sa
from alembic import op

from passblame.compare.identity import error_of, failure_ids, file_of, finding_id, problem_ids
from passblame.results import ResultsError, read_results
from passblame_runner.records import Kind, Outcome

revision, down_revision = "0002", "0001"

_CHANGED = ("kernel-fault-", "test-failure-")
_JSON = sa.JSON(none_as_null=True)


def _table(name: str, *plain: str, json: str | None = None) -> sa.TableClause:
    return sa.table(name, *map(sa.column, plain), *([sa.column(json, _JSON)] if json else []))


_runs = _table("runs", "id", "subject_id", json="outcome")
_run_jobs = _table("run_jobs", "run_id", "role", "job_id")
_files = _table("files", "job_id", "name", "deflated")
_acceptances = _table("acceptances", "subject_id", "finding", "author", "reason")
_regressions = _table("regressions", "subject_id", json="cells")


def upgrade() -> None:
    db = op.get_bind()
    meant: dict[tuple[int, str], list[str]] = {}  # by subject: in the run that it was accepted on
    for run in db.scalars(sa.select(_runs.c.id).order_by(_runs.c.id)).all():
        _, subject, outcome = db.execute(_runs.select().where(_runs.c.id == run)).one()
        ids = [*outcome["findings"], *outcome["accepted"]] if outcome else []
        if not any(id.startswith(_CHANGED) for id in ids):
            continue
        new, accepted = _new_ids(db, run), dict[str, str]()
        for id, reason in outcome["accepted"].items():
            if id in new:
                meant.setdefault((subject, id), new[id])
            accepted |= dict.fromkeys(meant.get((subject, id), [id]), reason)
        findings = [each for id in outcome["findings"] for each in new.get(id, [id])]
        outcome |= {"accepted": accepted, "findings": findings}
        db.execute(_runs.update().where(_runs.c.id == run), {"outcome": outcome})
    for row in db.execute(_acceptances.select()).mappings().all():
        if ids := meant.get((row["subject_id"], row["finding"]), []):
            db.execute(
                _acceptances.delete().filter_by(
                    subject_id=row["subject_id"], finding=row["finding"]
                )
            )
            db.execute(_acceptances.insert(), [{**row, "finding": id} for id in ids])
    for subject, cells in db.execute(_regressions.select()).all():
        for cell in cells.values():
            _retarget(db, cell)
        db.execute(_regressions.update().filter_by(subject_id=subject), {"cells": cells})


def _retarget(db: sa.Connection, cell: dict[str, Any]) -> None:
    target = cell["target"]
    if target["id"].startswith(_CHANGED):
        new = _new_ids(db, cell["run"], (target["tests"][0], target["fault"]))
        target["id"] = new.get(target["id"], [target["id"]])[0]


def _new_ids(
    db: sa.Connection, run: int, only: tuple[str, str | None] | None = None
) -> dict[str, list[str]]:
    """By the old id, for all that the run found on head, or for `only` one test and fault."""
    jobs = sa.select(_run_jobs.c.job_id).filter_by(run_id=run, role="head")
    query = sa.select(_files.c.deflated).filter_by(name="results.jsonl")
    found: dict[str, dict[str, None]] = {}
    for packed in db.scalars(query.where(_files.c.job_id.in_(jobs))):
        try:
            head = read_results(zlib.decompress(packed)).side("head")
        except ResultsError:
            continue
        for launch in head.launches:
            for problem in launch.problems:
                if problem.kind is Kind.KERNEL_FAULT and only in (
                    None,
                    (launch.test, problem.fault),
                ):
                    old = finding_id(problem.kind, launch.kernel, None)
                    found.setdefault(old, {})[problem_ids(launch, problem).id] = None
        for test in head.tests:
            if test.outcome is Outcome.FAILED and only in (None, (test.id, None)):
                old = finding_id(Kind.TEST_FAILURE, file_of(test.id), error_of(test))
                found.setdefault(old, {})[failure_ids(test).id] = None
    return {old: list(new) for old, new in found.items()}
