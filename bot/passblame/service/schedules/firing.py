"""Starts a schedule's run, in the cells for which something has changed."""

import hashlib
import secrets
import time
from dataclasses import dataclass, replace
from functools import cache

import sqlalchemy as sa

from passblame.config import Config, ConfigError, Schedule, ScheduledCell, job_spec
from passblame.environments import SetupError
from passblame.environments.companions import pins_for
from passblame.environments.releases import releases
from passblame.github.errors import Transient
from passblame.service.runs import planning
from passblame.service.schedules import calendar, state
from passblame.service.subject_turn import SubjectTurn
from passblame.spec import JobSpec, baseline_key
from passblame.store import history, jobs, rows
from passblame.store.model import JobState, Role, Run, RunState

INDEX_FAILURES = 6  # in a row, before the cells that need the index go without


@dataclass(frozen=True)
class _Planned:
    spec: JobSpec
    fingerprint: str
    error: str | None = None


def fire(turn: SubjectTurn) -> None:
    """One transaction both starts the run and moves the time on, so it happens once."""
    config, forced, repo = turn.config, turn.subject.rerun, turn.repo
    schedule = config.schedule(turn.subject.key) if isinstance(config, Config) else None
    if isinstance(config, ConfigError):
        return _stall(turn, {"mistakes": [str(mistake) for mistake in config.mistakes]})
    if config is None or schedule is None:
        with turn.write() as db:
            return calendar.follow_config(db, turn.repository.id, config)
    branch = schedule.branch or repo.info().default_branch
    if (commit := repo.tip(branch)) is None:
        return _stall(turn, {"branch": branch})
    planned = _plan(turn, config.during(schedule), schedule, commit)
    with turn.write() as db:
        _move_on(db, turn, stalled=None, cells=[cell.name for cell in schedule.cells])
        changed = [each for each in planned if forced or _has_changed(db, turn, each)]
        if not changed:
            return turn.log("nothing has changed", head=commit)
        turn.update(db, head_commit=commit)
        run = planning.add_run(db, turn, commit, branch, state=RunState.RUNNING, untrusted=False)
        bases = {_add_cell(db, turn, run, each) for each in changed} - {None}
        rows.runs.change(db, run, base_commit=bases.pop() if len(bases) == 1 else None)
    return turn.log("run started", run=run.id, head=commit, cells=len(changed))


def _stall(turn: SubjectTurn, why: dict[str, object]) -> None:
    with turn.write() as db:
        _move_on(db, turn, stalled=why)
    turn.log("cannot run", why=why)


def _move_on(db: sa.Connection, turn: SubjectTurn, **details: object) -> None:
    if turn.subject.rerun:  # as this turn found it: one that came since is still to be served
        turn.update(db, rerun=False)
    if state.is_stopped(turn.subject) != bool(details["stalled"]):
        state.wake_issues(db, turn.subject)
    calendar.note(db, turn, **details)
    calendar.note(db, turn, next_at=calendar.next_after_now(turn.subject.details))
    turn.update(db, updated_at=time.time())


def _plan(turn: SubjectTurn, config: Config, schedule: Schedule, commit: str) -> list[_Planned]:
    @cache
    def newest(package: str, python: str | None) -> str | SetupError:
        try:
            return releases(package, python)[-1]
        except SetupError as error:
            if turn.task.failures < INDEX_FAILURES:
                raise Transient(error.log or str(error)) from error
            return error

    def plan(cell: ScheduledCell) -> _Planned:
        setup, recipe, error = cell.setup, cell.setup.recipe, None
        version = cell.latest and newest(cell.latest, recipe.python)
        if isinstance(version, SetupError):
            error = str(version)
        elif cell.latest and version:
            pins = pins_for(cell.latest, version) + recipe.packages
            setup = replace(setup, recipe=replace(recipe, packages=pins))
        name = turn.repository.name
        spec = job_spec(config, setup, id=secrets.token_hex(8), repository=name, head=commit)
        if cell.shard:
            shard = "--passblame-shard={}/{}".format(*cell.shard)
            spec = replace(spec, pytest_args=(*spec.pytest_args, shard))
        deciding = (baseline_key(spec, spec.sides[0]), config.engine, config.profile, config.trace)
        digest = hashlib.sha256(" ".join(map(str, deciding)).encode()).hexdigest()[:32]
        return _Planned(spec, digest, error)

    return [plan(cell) for cell in schedule.cells]


def _has_changed(db: sa.Connection, turn: SubjectTurn, planned: _Planned) -> bool:
    """A cell that broke is tried again, changed or not."""
    last = history.last_runs(db, turn.subject.id, planned.spec.cell.name, 1)
    return not last or last[0].broken is not None or last[0].fingerprint != planned.fingerprint


def _add_cell(db: sa.Connection, turn: SubjectTurn, run: Run, planned: _Planned) -> str | None:
    """Its base is its last run that did not break. Returns the commit of that."""
    name = planned.spec.cell.name
    job = planning.add_job(db, turn, run, planned.spec, untrusted=False)
    if planned.error:
        job = rows.jobs.change(db, job, state=JobState.FAILED, error=planned.error)
    jobs.link(db, run, jobs.Step(name, Role.HEAD, job, {"fingerprint": planned.fingerprint}))
    for last in history.last_runs(db, turn.subject.id, name, 1, rows.cell_runs.c.broken.is_(None)):
        if base := rows.jobs.find(db, id=last.job_id):
            jobs.link(db, run, jobs.Step(name, Role.BASE, base, {"run": last.run_id}))
            return last.commit
    return None
