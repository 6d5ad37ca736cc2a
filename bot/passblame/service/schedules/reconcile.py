"""One look at a schedule: ends its run, starts the next when it is due, and says what it found."""

import logging
import time

import sqlalchemy as sa

from passblame.github.errors import GitHubError
from passblame.service.publish import checks
from passblame.service.repo_config import run_config
from passblame.service.runs import next_jobs, planning, verdicts
from passblame.service.runs.cells import RunCell, cells_of
from passblame.service.schedules import broken, calendar, firing, tracking
from passblame.service.schedules.cell_runs import Night
from passblame.service.subject_turn import Case
from passblame.store.model import Run, RunState
from passblame.store.tasks import LeaseLost


def reconcile(case: Case) -> None:
    between_runs = True
    if case.subject.open:
        between_runs = not _advance(case)
        # A run that outlasts its period is followed by one more, at once.
        if between_runs and (case.subject.rerun or calendar.is_due(case.subject)):
            firing.fire(case)
            _advance(case)
        if not calendar.is_due(case.subject):
            case.look.again_in(case.subject.details["next_at"] - time.time())
    else:
        with case.look.write() as db:
            for run in case.runs(db, state=RunState.RUNNING):
                planning.stop(db, case, run, RunState.ABANDONED)
            tracking.drop_cells(db, case, ())
    try:
        if between_runs:
            broken.show(case)
    finally:
        checks.show_scheduled(case)


def _advance(case: Case) -> bool:
    """Whether a run is still under way."""
    with case.look.read() as db:
        run = next(iter(case.runs(db, state=RunState.RUNNING)), None)
        if run is None:
            return False
        cells = cells_of(db, case.look.service.database, run)
        accepted = tracking.accepted(db, case.look.repository.id)
    return not all(cell.over for cell in cells) or not _conclude(case, run, cells, accepted)


def _conclude(case: Case, run: Run, cells: list[RunCell], accepted: dict[str, str]) -> bool:
    config = run_config(run.config)
    schedule = config.schedule(case.subject.key)
    assert schedule is not None
    places = {cell.name: cell for cell in schedule.cells}
    try:
        if next_jobs.start(case, run, cells, accepted):
            return False
        outcome = verdicts.judge(case, run, cells, accepted)
        nights = [Night.of(cell, places[cell.name], accepted) for cell in cells]
        news = tracking.observe(case, run, nights)
    except (GitHubError, LeaseLost, sa.exc.SQLAlchemyError):
        raise
    except Exception as error:  # the same results would fail again, and stop the schedule for good
        case.look.log("could not judge the results", logging.ERROR, run=run.id)
        outcome, news = verdicts.of_breakdown(case, run, error, accepted), {}
        nights = [Night(cell, places[cell.name], None, outcome.status, {}) for cell in cells]
    with case.look.write() as db:
        verdicts.record(db, case, run, outcome)
        for night in nights:
            night.keep(db)
        tracking.apply(db, case, run, news, config.known_reasons)
        if all(night.comparison for night in nights):  # or a renamed cell might not have shown it
            tracking.drop_cells(db, case, places)
    case.look.log("verdict", run=run.id, verdict=outcome.verdict.value)
    case.look.service.metrics.runs.labels(outcome.verdict.value).inc()
    return True
