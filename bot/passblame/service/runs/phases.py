"""Moves runs on as their jobs end: validate each side, compare, follow up, give the verdict."""

import logging
from collections.abc import Mapping

import sqlalchemy as sa

from passblame.github.errors import GitHubError
from passblame.service.runs import next_jobs, planning, verdicts
from passblame.service.runs.cells import RunCell, cells_of
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.service.subject_turn import SubjectTurn
from passblame.store import rows
from passblame.store.model import Run, RunState
from passblame.store.tasks import LeaseLost


def advance(turn: SubjectTurn) -> None:
    with turn.read() as db:
        accepted = verdicts.acceptances(db, turn)
        runs = turn.runs(db, state=RunState.RUNNING)
        last = turn.latest(db, rows.runs.c.outcome.is_not(None))
        if last and last.state is RunState.DONE and last.outcome:
            outdated = StoredVerdict.load(last.outcome).accepted != accepted
            runs = [last, *runs] if outdated else runs
        work = [(run, cells_of(db, turn.service.database, run)) for run in runs]
    for run, cells in work:
        if all(cell.over for cell in cells):
            _conclude(turn, run, cells, accepted)


def _conclude(
    turn: SubjectTurn, run: Run, cells: list[RunCell], accepted: Mapping[str, str]
) -> None:
    running = run.state is RunState.RUNNING
    try:
        if running and next_jobs.start(turn, run, cells, accepted):
            return
        outcome = verdicts.judge(turn, run, cells, accepted)
    except (GitHubError, LeaseLost, sa.exc.SQLAlchemyError):
        raise
    except Exception as error:  # the same results would fail again, and the check would hang
        turn.log("could not judge the results", logging.ERROR, run=run.id)
        outcome = verdicts.of_breakdown(turn, run, error, accepted)
    with turn.write() as db:
        verdicts.record(db, turn, run, outcome)
        planning.release_jobs(db, turn, run)
    turn.log("verdict", run=run.id, verdict=outcome.verdict.value)
    if running:
        turn.service.metrics.runs.labels(outcome.verdict.value).inc()
