"""Moves runs on as their jobs end: to their next jobs, or else to their verdict."""

import logging
from collections.abc import Callable, Mapping

import sqlalchemy as sa

from passblame.github.errors import GitHubError
from passblame.service.runs import next_jobs, planning, verdicts
from passblame.service.runs.cells import RunCell, cells_of
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.service.subject_turn import SubjectTurn
from passblame.store import jobs, rows
from passblame.store.model import Run, RunState
from passblame.store.tasks import LeaseLost

# Given why the results could not be judged, or None, returns what to store beside the verdict.
Keeping = Callable[[str | None], Callable[[sa.Connection], None]]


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
        conclude(turn, run, cells, accepted)


def conclude(
    turn: SubjectTurn,
    run: Run,
    cells: list[RunCell],
    accepted: Mapping[str, str],
    keeping: Keeping = lambda breakdown: lambda db: None,
) -> bool:
    """Whether the run now has its verdict."""
    if not all(cell.over for cell in cells):
        return False
    running, stale = run.state is RunState.RUNNING, []
    try:
        if running and next_jobs.start(turn, run, cells, accepted):
            return False
        verdict, keep = verdicts.judge(turn, run, cells, accepted), keeping(None)
        stale = [job for cell in cells if running for job in cell.stale_baselines]
    except (GitHubError, LeaseLost, sa.exc.SQLAlchemyError):
        raise
    except Exception as error:  # the same results would fail again, and the run would never end
        turn.log("could not judge the results", logging.ERROR, run=run.id)
        verdict = verdicts.of_breakdown(turn, run, error, accepted)
        keep = keeping(verdict.status)
    with turn.write() as db:
        verdicts.record(db, turn, run, verdict)
        planning.release_jobs(db, turn, run)
        for job in stale:  # the next run makes its baseline anew
            jobs.forget_baseline(db, job)
        keep(db)
    turn.log("verdict", run=run.id, verdict=verdict.verdict.value)
    if running:
        turn.service.metrics.runs.labels(verdict.verdict.value).inc()
    return True
