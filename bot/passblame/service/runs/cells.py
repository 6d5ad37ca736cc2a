"""A run's cells: their jobs, and the comparison of what those left."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from passblame.compare import Comparison, Profiling
from passblame.config import Config
from passblame.history import History, measurements
from passblame.phases import Progress, Retry, Rules, comparison
from passblame.phases.remeasure import is_stale
from passblame.phases.shards import joined
from passblame.results import Results, Section
from passblame.service import ingest
from passblame.service.lazy import lazy
from passblame.service.repo_config import run_config
from passblame.service.runs.planning import Filter
from passblame.spec import JobSpec, Phase, Side, after_the_first, from_json
from passblame.store import history, jobs, rows
from passblame.store.database import Database
from passblame.store.model import Job, JobState, Role, Run, SubjectKind


@dataclass
class RunCell:
    database: Database
    run: Run
    config: Config
    name: str
    steps: list[jobs.Step]
    scheduled: bool  # then its base is the head of its last run, if it has had one
    sharded: bool
    _compared: dict[frozenset[tuple[str, str]], Comparison] = field(default_factory=dict)

    def step(self, role: Role) -> jobs.Step | None:
        return next((step for step in self.steps if step.role is role), None)

    def jobs_of(self, role: Role) -> list[Job]:
        """A side has one for each shard."""
        return [step.job for step in self.steps if step.role is role]

    @property
    def job(self) -> Job:
        """Head's. Of shards, one that went wrong if any did."""
        return max(self.jobs_of(Role.HEAD), key=lambda job: job.state is JobState.FAILED)

    @property
    def later_steps(self) -> list[jobs.Step]:
        return [step for step in self.steps if step.role not in (Role.BASE, Role.HEAD)]

    @property
    def failed(self) -> bool:
        return all(job.state is JobState.FAILED for job in self.jobs_of(Role.HEAD))

    @property
    def over(self) -> bool:
        """With no head there is nothing to compare, so base is not waited for."""
        return self.failed or all(step.job.state.over for step in self.steps)

    @lazy
    def base(self) -> Section | None:
        name = "head" if self.scheduled else "base"
        return self._side(Role.BASE, name) if self.step(Role.BASE) else None

    @lazy
    def head(self) -> Section:
        return self._side(Role.HEAD, "head")

    def _side(self, role: Role, name: str) -> Section:
        return joined([ingest.side_of(self.database, job, name) for job in self.jobs_of(role)])

    @lazy
    def progress(self) -> Progress:
        plans, results = {}, {}
        for step in self.later_steps:
            phase = Phase(step.role.value)
            results[phase] = ingest.results_of(self.database, step.job) or Results(())
            if step.plan:
                plan: dict[str, Any] = {
                    name: tuple(value) if isinstance(value, list) else value
                    for name, value in step.plan.items()
                }
                plans[phase] = Retry(**plan)
        spec = from_json(self.job.spec)
        return Progress(
            self.base, self.head, plans, results, spec.only_tests if spec.select else ()
        )

    @lazy
    def history(self) -> History:
        """A pull request borrows that of a schedule, to know each series' noise."""
        step, run = self.step(Role.BASE), self.run
        if step is None or not measurements(self.head):
            return {}
        with self.database.read() as db:
            if self.scheduled and step.plan:
                return history.values_before(db, run.subject_id, self.name, step.plan["run"])
            schedule = history.schedule_measuring(db, run.subject_id, self.name)
            return history.values_before(db, schedule, self.name, run.id) if schedule else {}

    @property
    def stale_baselines(self) -> list[Job]:
        stale = self.step(Role.REMEASURE) and is_stale(self.progress)
        return self.jobs_of(Role.BASE) if stale else []

    def both_sides(self) -> JobSpec:
        """For a job that runs them on one machine."""
        spec, step = from_json(self.job.spec), self.step(Role.BASE)
        base = [replace(from_json(step.job.spec).sides[0], name="base")] if step else []
        return replace(after_the_first(spec), sides=(*base, *spec.sides))

    def side_before(self, runs: int) -> Side | None:
        """Its head as it was that many scheduled runs ago, or as long ago as is still stored."""
        c = rows.cell_runs.c
        with self.database.read() as db:
            sound = (c.run_id < self.run.id, c.broken.is_(None))
            for old in history.last_runs(db, self.run.subject_id, self.name, runs, *sound)[::-1]:
                if job := rows.jobs.find(db, id=old.job_id):
                    return replace(from_json(job.spec).sides[0], name="base")
        return None

    def rules(self, accepted: Mapping[str, str]) -> Rules:
        only = Filter.of(self.run)
        rules = Rules.of(self.config, Profiling(True, only.trace, True) if only.profile else None)
        accepted = {**rules.accepted, **accepted}
        rules = replace(rules, accepted=accepted, history=self.history, scheduled=self.scheduled)
        return replace(rules, sharded=self.sharded)

    def compare(self, accepted: Mapping[str, str]) -> Comparison:
        key = frozenset(accepted.items())
        if key not in self._compared:
            self._compared[key] = comparison(self.progress, self.rules(accepted))
        return self._compared[key]


def cells_of(db: sa.Connection, database: Database, run: Run) -> list[RunCell]:
    """In the order of the matrix. A bisection and a run for baselines have none."""
    steps: dict[str, list[jobs.Step]] = {}
    for step in jobs.steps(db, run):
        steps.setdefault(step.cell, []).append(step)
    if not any(step.role is Role.HEAD for own in steps.values() for step in own):
        return []
    config, subject = run_config(run.config), rows.subjects.get(db, id=run.subject_id)
    schedule = config.schedule(subject.key) if subject.kind is SubjectKind.SCHEDULE else None
    config = config.during(schedule) if schedule else config
    shards = {cell.name for cell in schedule.cells if cell.shard} if schedule else set()
    return [
        RunCell(
            database,
            run,
            config,
            cell.name,
            steps[cell.name],
            schedule is not None,
            cell.name in shards,
        )
        for cell in config.matrix
        if cell.name in steps
    ]
