"""Makes and stops runs, and the jobs that they need. All of it happens inside a transaction."""

import dataclasses
import time
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from passblame.config import Config, MatrixCell, job_spec
from passblame.service import queueing
from passblame.service.repo_config import run_config
from passblame.service.runs import sides
from passblame.service.subject_turn import SubjectTurn
from passblame.spec import JobSpec, to_json
from passblame.store import inbox, jobs, rows
from passblame.store.model import Job, Role, Run, RunState, SubjectKind, TaskKind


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
    _ = turn.baselines, turn.changes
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
        link_base(db, turn, run, config, cell)
        _link_head(db, turn, run, config, cell)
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


def link_base(
    db: sa.Connection, turn: SubjectTurn, run: Run, config: Config, cell: MatrixCell
) -> None:
    assert run.base_commit is not None
    keyword = Filter.of(run).keyword
    specs = sides.base_specs(config, cell, turn.repository.name, run.base_commit, keyword)
    for spec, shard in _numbered(specs):
        job = add_job(db, turn, run, spec, False) if keyword else _baseline(db, turn, run, spec)
        jobs.link(db, run, jobs.Step(cell.name, Role.BASE, job, shard=shard))


def _link_head(
    db: sa.Connection, turn: SubjectTurn, run: Run, config: Config, cell: MatrixCell
) -> None:
    keyword, name = Filter.of(run).keyword, turn.repository.name
    whole = job_spec(config, cell, id="", repository=name, head=run.head_commit, keyword=keyword)
    base = None if keyword else turn.baselines.get(cell.name)
    for spec, shard in _numbered(sides.head_specs(whole, config, base, turn.changes)):
        job = add_job(db, turn, run, spec, run.untrusted)
        jobs.link(db, run, jobs.Step(cell.name, Role.HEAD, job, shard=shard))


def _numbered(specs: list[JobSpec]) -> Iterator[tuple[JobSpec, int]]:
    return ((spec, number if spec.shard else 0) for number, spec in enumerate(specs, 1))


def _baseline(db: sa.Connection, turn: SubjectTurn, run: Run, spec: JobSpec) -> Job:
    key = sides.key_of(turn.repository, run_config(run.config), spec)
    job = jobs.baseline(db, key)
    turn.service.metrics.baselines.labels("reused" if job else "made").inc()
    if job is None:
        job = add_job(db, turn, run, spec, untrusted=False)
        jobs.set_baseline(db, key, job)
    elif not job.state.over:  # a push may have asked for it, and then it is being held back
        turn.wake(db, TaskKind.JOB, job.id)
    return job
