"""One turn of a schedule: ends its run, starts the next when it is due, and says what it found."""

import logging
import time

import sqlalchemy as sa

from passblame.github.errors import GitHubError
from passblame.service.publish import checks
from passblame.service.repo_config import run_config
from passblame.service.runs import next_jobs, planning, verdicts
from passblame.service.runs.cells import RunCell, cells_of
from passblame.service.schedules import broken, calendar, firing, tracking
from passblame.service.schedules.cell_runs import ScheduledCellRun
from passblame.service.subject_turn import SubjectTurn
from passblame.store.model import Run, RunState
from passblame.store.tasks import LeaseLost


def reconcile(turn: SubjectTurn) -> None:
    between_runs = True
    if turn.subject.open:
        between_runs = not _advance(turn)
        # A run that outlasts its period is followed by one more, at once.
        if between_runs and (turn.subject.rerun or calendar.is_due(turn.subject)):
            firing.fire(turn)
            _advance(turn)
        if not calendar.is_due(turn.subject):
            turn.again_in(turn.subject.details["next_at"] - time.time())
    else:
        with turn.write() as db:
            for run in turn.runs(db, state=RunState.RUNNING):
                planning.stop(db, turn, run, RunState.ABANDONED)
            tracking.drop_cells(db, turn, ())
    try:
        if between_runs:
            broken.show(turn)
    finally:
        checks.show_scheduled(turn)


def _advance(turn: SubjectTurn) -> bool:
    """Whether a run is still under way."""
    with turn.read() as db:
        run = next(iter(turn.runs(db, state=RunState.RUNNING)), None)
        if run is None:
            return False
        cells = cells_of(db, turn.service.database, run)
        accepted = tracking.accepted(db, turn.repository.id)
    return not all(cell.over for cell in cells) or not _conclude(turn, run, cells, accepted)


def _conclude(turn: SubjectTurn, run: Run, cells: list[RunCell], accepted: dict[str, str]) -> bool:
    config = run_config(run.config)
    schedule = config.schedule(turn.subject.key)
    assert schedule is not None
    places = {cell.name: cell for cell in schedule.cells}
    try:
        if next_jobs.start(turn, run, cells, accepted):
            return False
        outcome = verdicts.judge(turn, run, cells, accepted)
        cell_runs = [ScheduledCellRun.of(cell, places[cell.name], accepted) for cell in cells]
        news = tracking.observe(turn, run, cell_runs)
    except (GitHubError, LeaseLost, sa.exc.SQLAlchemyError):
        raise
    except Exception as error:  # the same results would fail again, and stop the schedule for good
        turn.log("could not judge the results", logging.ERROR, run=run.id)
        outcome, news = verdicts.of_breakdown(turn, run, error, accepted), {}
        cell_runs = [
            ScheduledCellRun(cell, places[cell.name], None, outcome.status, {}) for cell in cells
        ]
    with turn.write() as db:
        verdicts.record(db, turn, run, outcome)
        for cell_run in cell_runs:
            cell_run.keep(db)
        tracking.apply(db, turn, run, news, config.known_reasons)
        if all(
            cell_run.comparison for cell_run in cell_runs
        ):  # or a renamed cell might not have shown it
            tracking.drop_cells(db, turn, places)
    turn.log("verdict", run=run.id, verdict=outcome.verdict.value)
    turn.service.metrics.runs.labels(outcome.verdict.value).inc()
    return True
