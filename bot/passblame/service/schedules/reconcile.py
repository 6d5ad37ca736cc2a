"""One turn of a schedule: ends its run, starts the next when it is due, and says what it found."""

import time
from collections.abc import Callable
from functools import partial

import sqlalchemy as sa

from passblame.service.publish import checks
from passblame.service.repo_config import run_config
from passblame.service.runs import phases, planning
from passblame.service.runs.cells import RunCell, cells_of
from passblame.service.schedules import broken, calendar, firing, state, tracking
from passblame.service.schedules.cell_runs import ScheduledCellRun
from passblame.service.subject_turn import SubjectTurn
from passblame.store.model import Run, RunState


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
            if calendar.is_due(turn.subject):
                tracking.drop_cells(db, turn, ())
            else:  # until it has missed a run, it may only have slipped out of the config
                turn.again_in(turn.subject.details["next_at"] - time.time())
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
    keeping = partial(_keeping, turn, run, cells, accepted)
    return not phases.conclude(turn, run, cells, accepted, keeping)


def _keeping(
    turn: SubjectTurn,
    run: Run,
    cells: list[RunCell],
    accepted: dict[str, str],
    breakdown: str | None,
) -> Callable[[sa.Connection], None]:
    config = run_config(run.config)
    schedule = config.schedule(turn.subject.key)
    assert schedule is not None
    places = {cell.name: cell for cell in schedule.cells}
    cell_runs = [
        ScheduledCellRun.of(cell, places[cell.name], accepted)
        if breakdown is None
        else ScheduledCellRun(cell, places[cell.name], None, breakdown, {})
        for cell in cells
    ]
    news = tracking.observe(turn, run, cell_runs) if breakdown is None else {}

    def keep(db: sa.Connection) -> None:
        for cell_run in cell_runs:
            cell_run.keep(db)
        tracking.apply(db, turn, run, news, config.known_reasons)
        state.wake_issues(db, turn.subject)
        # A renamed cell that broke might not have shown it.
        if all(cell_run.comparison for cell_run in cell_runs):
            tracking.drop_cells(db, turn, places)

    return keep
