"""Makes and stops runs, and the jobs that they need. All of it happens inside a transaction."""

import dataclasses
import secrets
import time
from dataclasses import dataclass

import sqlalchemy as sa

from passblame.config import Config, MatrixCell, job_spec
from passblame.service import queueing
from passblame.service.repo_config import run_config
from passblame.service.subject_turn import SubjectTurn
from passblame.spec import JobSpec, baseline_key, to_json
from passblame.store import inbox, jobs, rows
from passblame.store.model import BaselineKey, Job, Role, Run, RunState, SubjectKind, TaskKind
from passblame_runner import __version__


@dataclass(frozen=True)
class Filter:
    cells: tuple[str, ...] = ()  # none means all
    keyword: str | None = None
    profile: bool = False  # asked for by a command, as is `trace`
    trace: str | None = None

    @classmethod
    def of(cls, run: Run) -> "Filter":
        stored = cls(**run.filter or {})
        return dataclasses.replace(stored, cells=tuple(stored.cells))

    def takes(self, cell: MatrixCell) -> bool:
        return not self.cells or cell.name in self.cells


WHOLE = Filter()


def prepare(turn: SubjectTurn) -> tuple[str, bool]:
    """Asks GitHub for what `begin` needs, so call it before the transaction."""
    return turn.base, turn.members.untrusted


def begin(db: sa.Connection, turn: SubjectTurn, asked_at: float, only: Filter = WHOLE) -> Run:
    base, untrusted = prepare(turn)
    run = add_run(
        db,
        turn,
        turn.proposal.head,
        turn.proposal.target,
        state=RunState.RUNNING,
        base_commit=base,
        untrusted=untrusted,
        asked_at=asked_at,
        filter=None if only == WHOLE else dataclasses.asdict(only),
    )
    # The entries ahead of a merge group may be gone from the queue by the time of its verdict.
    pulls = [pull.number for pull in turn.members.pulls]
    turn.update(db, details=turn.subject.details | {"pulls": pulls})
    config = run_config(run.config)
    for cell in filter(only.takes, config.matrix):
        # Each side is a job of its own, so base's results never meet the pull request's code.
        shared = base_job(db, turn, run, config, cell)
        head = _spec_of(turn, run, cell, head=run.head_commit)
        head_job = add_job(db, turn, run, head, run.untrusted)
        jobs.link(db, run, jobs.Step(cell.name, Role.BASE, shared))
        jobs.link(db, run, jobs.Step(cell.name, Role.HEAD, head_job))
    wake_merge_groups(db, turn)
    turn.log("run started", run=run.id, head=run.head_commit, base=base)
    return run


def wake_merge_groups(db: sa.Connection, turn: SubjectTurn) -> None:
    """One that was skipped may hold this pull request, whose labels or runs have changed."""
    if turn.subject.kind is SubjectKind.PULL:
        here = {"repository_id": turn.repository.id, "kind": SubjectKind.MERGE_GROUP, "open": True}
        for group in rows.subjects.all(db, **here):
            if rows.runs.all(db, subject_id=group.id, state=RunState.SKIPPED):
                inbox.wake(db, group)


def hold(
    db: sa.Connection, turn: SubjectTurn, state: RunState, reason: str | None, base: str | None
) -> Run:
    facts = {"state": state, "reason": reason, "base_commit": base, "untrusted": True}
    run = add_run(db, turn, turn.proposal.head, turn.proposal.target, **facts, asked_at=0.0)
    turn.log(f"run {state}", run=run.id, head=run.head_commit, reason=reason)
    return run


def stop(
    db: sa.Connection, turn: SubjectTurn, run: Run, state: RunState, by: str | None = None
) -> None:
    rows.runs.change(db, run, state=state, reason=by, published=False)
    release_jobs(db, turn, run)
    turn.log(f"run {state}", run=run.id, by=by)


def release_jobs(db: sa.Connection, turn: SubjectTurn, run: Run) -> None:
    """Each job that has not ended finds for itself whether another run still needs it."""
    for step in jobs.steps(db, run):
        if not step.job.state.over:
            turn.wake(db, TaskKind.JOB, step.job.id)


def add_job(db: sa.Connection, turn: SubjectTurn, run: Run, spec: JobSpec, untrusted: bool) -> Job:
    turn.wake(db, TaskKind.JOB, spec.id)
    return rows.jobs.add(
        db,
        id=spec.id,
        repository_id=turn.repository.id,
        spec=to_json(spec),
        config=run.config,
        pool=queueing.pool_of(run_config(run.config), spec),
        untrusted=untrusted,
        created_at=time.time(),
    )


def add_run(db: sa.Connection, turn: SubjectTurn, head: str, target: str, **values: object) -> Run:
    return rows.runs.add(
        db,
        subject_id=turn.subject.id,
        head_commit=head,
        target=target,
        config=turn.config_file,
        created_at=time.time(),
        **{"asked_at": time.time()} | values,
    )


def _spec_of(
    turn: SubjectTurn, run: Run, cell: MatrixCell, base: str | None = None, head: str | None = None
) -> JobSpec:
    spec = job_spec(
        run_config(run.config),
        cell,
        id=secrets.token_hex(8),  # Actions remembers ids that a new database would count out again
        repository=turn.repository.name,
        base=base,
        head=head,
        keyword=Filter.of(run).keyword,
    )
    return spec if head else dataclasses.replace(spec, reduce=False)


def base_job(
    db: sa.Connection, turn: SubjectTurn, run: Run, config: Config, cell: MatrixCell
) -> Job:
    spec = _spec_of(turn, run, cell, base=run.base_commit)
    if Filter.of(run).keyword:
        return add_job(db, turn, run, spec, untrusted=False)
    config_hash = f"{config.engine}-{baseline_key(spec, spec.sides[0])}"
    assert run.base_commit is not None
    key = BaselineKey(turn.repository.id, run.base_commit, cell.name, config_hash, __version__)
    job = jobs.baseline(db, key)
    turn.service.metrics.baselines.labels("reused" if job else "made").inc()
    if job is None:
        job = add_job(db, turn, run, spec, untrusted=False)
        jobs.set_baseline(db, key, job)
    elif not job.state.over:  # a push may have asked for it, and then it is being held back
        turn.wake(db, TaskKind.JOB, job.id)
    return job
