"""One turn of a job: starts an attempt, follows it, collects it, or gives it up."""

import dataclasses
import logging
import time

import sqlalchemy as sa

from passblame import engines
from passblame.config import EngineName
from passblame.engines.actions import UNLISTED, ActionsEngine
from passblame.engines.local import LocalEngine
from passblame.github.errors import RateLimited, Transient
from passblame.service import ingest, queueing, run_list
from passblame.service.context import Turn
from passblame.service.redaction import redaction
from passblame.service.repo_config import run_config
from passblame.spec import from_json
from passblame.store import jobs, rows, tasks
from passblame.store.model import Attempt, AttemptState, Job, JobState

MAX_ATTEMPTS = 3
MAX_STARTS = 10  # of one attempt, when none of them leaves a trace
MAX_REFUSALS = 5  # failed turns in a row before an error that is not passing ends the job
LOCAL_POLL_SECONDS = {engines.State.RUNNING: 0.5, engines.State.QUEUED: 1.0}


def job_of_attempt(name: str) -> str:
    """An engine knows each attempt as a job of its own."""
    return name.rpartition("-")[0]


def reconcile(turn: Turn) -> None:
    with turn.read() as db:
        job = rows.jobs.find(db, id=turn.task.key)
    if job is not None:
        _JobTurn(turn, job).reconcile()


class _JobTurn:
    def __init__(self, turn: Turn, job: Job) -> None:
        self.turn, self.job = turn, job
        self.config = run_config(job.config)
        self.local = self.config.engine is EngineName.LOCAL
        self.engine = self._engine()
        turn.labels["job"] = job.id

    def _engine(self) -> engines.Engine:
        service, settings = self.turn.service, self.turn.settings
        if self.local:
            hidden = (settings.data_dir, *settings.secret_files, *service.database.files)
            folder = service.replica.folder / "jobs"
            return LocalEngine(
                service.github, folder, settings.local_jobs, hidden, settings.sandbox
            )
        pickup = 60 * settings.pickup_minutes
        return ActionsEngine(service.github, self.config.workflow, settings.poll_seconds, pickup)

    def reconcile(self) -> None:
        if not self.job.state.over and (attempt := self._active_attempt()):
            try:
                self._move_on(attempt)
            except (engines.CannotStart, engines.BadResults) as error:
                self._end(attempt, JobState.FAILED, str(error))
            except Exception as error:
                if not self._hopeless(error):
                    raise
                self._end(attempt, JobState.FAILED, f"passblame could not follow the job ({error})")
        self._close_attempts()

    def _hopeless(self, error: Exception) -> bool:
        passing = RateLimited | Transient | tasks.LeaseLost | sa.exc.OperationalError
        return not isinstance(error, passing) and self.turn.task.failures >= MAX_REFUSALS

    def _active_attempt(self) -> Attempt | None:
        """None when others go first, or no run needs the job any more, which cancels it."""
        with self.turn.read() as db:
            made = rows.attempts.all(db, job_id=self.job.id)
            waiting = jobs.waiting_runs(db, self.job.id)
        active = next((each for each in made if each.state is AttemptState.ACTIVE), None)
        self.turn.labels["run"] = ",".join(str(run.id) for run in waiting)
        if waiting and active:
            return None if self._gives_way() else active
        with self.turn.write() as db:
            self.job = rows.jobs.get(db, id=self.job.id)
            if self.job.state.over:  # it was held, and has just failed with the job ahead of it
                return None
            if not jobs.waiting_runs(db, self.job.id):  # again, now that no run can join
                self.turn.log("job cancelled")
                self._settle(db, active, JobState.CANCELLED)
                return None
            if not active and queueing.must_wait(db, self.job, first_attempt=not made):
                self.turn.again_in(self.turn.settings.poll_seconds * (1 if self.local else 5))
                return None
            active = active or rows.attempts.add(
                db,
                job_id=self.job.id,
                number=len(made) + 1,
                replica=self.turn.service.replica.id if self.local else None,
                created_at=time.time(),
            )
            queueing.wake_next(db, self.job)  # there may be room for one more
            return active

    def _gives_way(self) -> bool:
        """A local job starts on a poll, so one that is queued can still let another pass."""
        if not self.local or self.job.state is not JobState.QUEUED:
            return False
        with self.turn.read() as db:
            if waits := queueing.must_wait(db, self.job, first_attempt=False):
                self.turn.again_in(LOCAL_POLL_SECONDS[engines.State.QUEUED])
        return waits

    def _move_on(self, attempt: Attempt) -> None:
        if self.local and not self.turn.settings.local_jobs:
            raise engines.CannotStart("this bot runs no jobs itself: set `engine: actions`")
        if attempt.handle is None:
            if (attempt := self._start(attempt)).handle is None:
                return
            if not self.local:  # GitHub would only say that it is queued
                self._wait_for_news(attempt)
                return
        assert attempt.handle is not None
        progress = self.engine.poll(self._for_engine(attempt), attempt.handle)
        attempt = self._note(attempt, progress)
        if self._behind_others(attempt, progress):
            attempt = self._change(attempt, asked_at=time.time())
            progress = dataclasses.replace(progress, state=engines.State.QUEUED)
        if progress.state is engines.State.FINISHED:
            known = self._for_engine(attempt)
            output = self.engine.collect(known, progress.handle)
            ingest.keep(self.turn, self.job, output)
            whole = all(output.results.side(side.name).complete for side in known.spec.sides)
            self._end(attempt, JobState.DONE, reusable=whole)
        elif progress.state.over:
            error = progress.detail or progress.state.value
            if progress.state.worth_retrying and attempt.number < MAX_ATTEMPTS:
                self._end(attempt, JobState.QUEUED, error)
                self.turn.again_in(0)
            else:
                tries = f" ({attempt.number} attempts)" if attempt.number > 1 else ""
                if progress.state is engines.State.NO_RUNNER:
                    with self.turn.write() as db:
                        queueing.fail_held(db, self.job, attempt, error)
                self._end(attempt, JobState.FAILED, error + tries)
        elif self.local:
            self.turn.again_in(LOCAL_POLL_SECONDS[progress.state])
        else:
            self._wait_for_news(attempt)

    def _behind_others(self, attempt: Attempt, progress: engines.Progress) -> bool:
        """Such a wait does not count towards `no-runner`."""
        waits = progress.state in (engines.State.QUEUED, engines.State.NO_RUNNER)
        if self.local or not waits or progress.url is None:
            return False
        with self.turn.read() as db:
            name = self.turn.repository.name
            return progress.behind or queueing.behind_others(db, self.job, attempt, name)

    def _wait_for_news(self, attempt: Attempt) -> None:
        """A webhook or the list of runs brings it. The job's own timer is for its time limits."""
        run_list.keep_listing(self.turn)
        poll, pickup = self.turn.settings.poll_seconds, 60 * self.turn.settings.pickup_minutes
        in_doubt = attempt.handle == UNLISTED or attempt.starts > 1
        self.turn.again_in(poll if in_doubt else max(poll, min(10 * poll, pickup / 6)))

    def _start(self, attempt: Attempt) -> Attempt:
        """An earlier start that gave no handle may have worked, so look before repeating it."""
        handle = self.engine.find(self._for_engine(attempt)) if attempt.starts else None
        if handle is None:
            patience = self.engine.patience
            if (left := attempt.asked_at + patience - time.time()) > 0:
                self.turn.again_in(min(left, patience / 4))
                return attempt
            if attempt.starts >= MAX_STARTS:
                raise engines.CannotStart(f"it was asked for {MAX_STARTS} times and never started")
            asked = self._change(attempt, starts=attempt.starts + 1, asked_at=time.time())
            try:
                handle = self.engine.start(self._for_engine(asked))
            except RateLimited:
                self._change(asked, starts=attempt.starts, asked_at=attempt.asked_at)
                raise
            attempt = asked
        self.turn.log("job started", attempt=attempt.number)
        return self._change(attempt, handle=handle)

    def _note(self, attempt: Attempt, progress: engines.Progress) -> Attempt:
        job = self.job
        state = JobState.RUNNING if progress.state is engines.State.RUNNING else job.state
        url = progress.url or job.url
        if (progress.handle, state, url) == (attempt.handle, job.state, job.url):
            return attempt
        with self.turn.write() as db:
            self.job = rows.jobs.change(db, job, state=state, url=url)
            if state is not job.state:
                jobs.wake_runs(db, job)
                queueing.wake_next(db, job)
            return rows.attempts.change(db, attempt, handle=progress.handle)

    def _end(
        self, attempt: Attempt, state: JobState, error: str | None = None, reusable: bool = False
    ) -> None:
        error = error and redaction(self.turn.settings).text(error)
        level = logging.WARNING if error else logging.INFO
        result = "retried" if state is JobState.QUEUED else state.value
        self.turn.log(f"job {result}", level, attempt=attempt.number, error=error)
        self.turn.service.metrics.attempts.labels(result).inc()
        with self.turn.write() as db:
            self._settle(db, attempt, state, error, reusable)

    def _settle(
        self,
        db: sa.Connection,
        attempt: Attempt | None,
        state: JobState,
        error: str | None = None,
        reusable: bool = False,
    ) -> None:
        if attempt:
            rows.attempts.change(db, attempt, state=AttemptState.CLOSING, error=error)
        self.job = rows.jobs.change(db, self.job, state=state, error=error)
        if state.over and not reusable:
            jobs.forget_baseline(db, self.job)
        jobs.wake_runs(db, self.job)
        queueing.wake_next(db, self.job)

    def _close_attempts(self) -> None:
        """Stops what the engine still has of each ended attempt, a doubled dispatch included."""
        with self.turn.read() as db:
            closing = rows.attempts.all(db, job_id=self.job.id, state=AttemptState.CLOSING)
        for attempt in closing:
            try:
                known = self._for_engine(attempt)
                gone = not attempt.starts or self.engine.cancel(known, attempt.handle)
            except Exception as error:
                if not (gone := self._hopeless(error)):
                    raise
            if gone:
                self._change(attempt, state=AttemptState.OVER, replica=None)
            else:
                self.turn.again_in(1 if self.local else self.engine.patience / 4)

    def _change(self, attempt: Attempt, **values: object) -> Attempt:
        with self.turn.write() as db:
            return rows.attempts.change(db, attempt, **values)

    def _for_engine(self, attempt: Attempt) -> engines.Job:
        spec = dataclasses.replace(from_json(self.job.spec), id=f"{self.job.id}-{attempt.number}")
        times = (attempt.created_at, attempt.asked_at)
        return engines.Job(spec, self.job.untrusted, *times, attempt.starts, self._evidence)

    def _evidence(self) -> list[engines.Evidence]:
        if not from_json(self.job.spec).reuse:
            return []
        return ingest.evidence_for(self.turn.service.database, self.job)
