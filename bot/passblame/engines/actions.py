"""Jobs as GitHub Actions runs of `workflows/passblame-job.yml`.

A dispatch cannot be made idempotent, and its run is listed late. So the run's title holds the
job's id, the handle names the one run that counts, and every other run of the job is cancelled.
"""

import base64
import gzip
import json
import math
import re
import tempfile
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from github.Artifact import Artifact as Upload
from github.WorkflowJob import WorkflowJob

from passblame.config import Workflow
from passblame.engines import (
    JOB_ID,
    BadResults,
    CannotStart,
    Handle,
    Job,
    Progress,
    State,
    check_id,
    unpack,
)
from passblame.github.client import GitHub
from passblame.github.errors import NotFound, Refused, TooLarge
from passblame.github.model import WorkflowRun
from passblame.github.repo import Repo
from passblame.results import Artifact
from passblame.results.limits import MAX_ARCHIVE_BYTES
from passblame.spec import EvidenceFile, to_json

UNLISTED = "unlisted"  # the handle of a dispatch that was accepted without the run's id
DEFAULT_LABELS = ("self-hosted",)
MAX_INPUT_CHARACTERS = 65_535
CLOCK_SKEW_SECONDS = 300
# A run that is not listed after this many times `patience` is taken not to exist.
GIVE_UP_FACTOR = 10
MAX_RUNS_ASKED = 20  # for their runners' labels, a request each
QUEUE_LIMIT_SECONDS = 23.5 * 3600  # GitHub cancels a run after about a day in its queue
_TITLE = re.compile(rf"passblame job ({JOB_ID.pattern})")


def job_id_of(run: WorkflowRun) -> str | None:
    """A hint of which job to poll. Anyone who can start a workflow can choose its title."""
    match = _TITLE.fullmatch(run.title)
    return match[1] if match else None


@dataclass(frozen=True)
class ActionsEngine:
    github: GitHub
    workflow: Workflow = Workflow()  # noqa: RUF009 (it is frozen)
    patience: float = 60
    pickup_seconds: float = 3600

    def start(self, job: Job) -> Handle:
        inputs = _inputs(job)
        home = self.workflow.repository or job.spec.repository
        try:
            if problem := self.placement_problem(job.spec.repository):
                raise CannotStart(problem)
            repo = self._repo(job)
            run = repo.actions.dispatch(self.workflow.file, self._ref(repo), inputs)
        except NotFound as error:
            raise CannotStart(
                f"the bot finds no .github/workflows/{self.workflow.file} on the default branch "
                f"of {home}; `passblame init` writes it ({error})"
            ) from error
        except Refused as error:
            raise CannotStart(
                f"GitHub refused to start {self.workflow.file} in {home} ({error})"
            ) from error
        return UNLISTED if run is None else str(run)

    def placement_problem(self, tested: str) -> str | None:
        """Why the workflow's repository cannot serve the tested one, if it cannot."""
        home = self.workflow.repository or tested
        if home.lower() == tested.lower():
            return None
        # One bot may serve several owners, and none may name another's runners. A transferred
        # repository still answers to its old name.
        owner = f"{tested.lower().partition('/')[0]}/"
        if home.lower().startswith(owner):
            home = self.github.repo(home).info().name
        if not home.lower().startswith(owner):
            return f"the workflow's repository {home} must have the same owner as {tested}"
        if self.github.repo(tested).info().private:
            return f"{tested} is private, so a workflow in {home} cannot fetch its commits"
        return None

    def find(self, job: Job) -> Handle | None:
        run = _first(self._listed(job))
        return None if run is None else str(run.id)

    def poll(self, job: Job, handle: Handle) -> Progress:
        repo = self._repo(job)
        listed = self._listed(job) if handle == UNLISTED or job.starts > 1 else []
        if handle == UNLISTED:
            if (first := _first(listed)) is None:
                if self._given_up(job):
                    return Progress(State.LOST, handle, "GitHub never listed its run")
                return Progress(State.QUEUED, handle)
            handle = str(first.id)
        for double in listed:
            if str(double.id) != handle and not double.completed:
                repo.actions.cancel(double.id)
        try:
            run = repo.actions.run(int(handle))
            state, detail = self._state(job, run)
            overdue = _waited(job, run) >= self.pickup_seconds / 2
            if overdue and run.status == "queued" and self._runners_busy(job):
                return Progress(State.QUEUED, handle, url=run.html_url, behind=True)
        except NotFound:
            if time.time() < job.asked_at + self.patience:
                return Progress(State.QUEUED, handle)
            return Progress(State.LOST, handle, "its run is gone from GitHub")
        return Progress(state, handle, detail, run.html_url)

    def collect(self, job: Job, handle: Handle) -> Artifact:
        too_large = f"the job's artifact is over the limit of {MAX_ARCHIVE_BYTES >> 20} MiB"
        try:
            upload = self._upload(job, int(handle))
            if upload is None:
                raise BadResults("the job uploaded no results")
            if upload.size_in_bytes > MAX_ARCHIVE_BYTES:
                raise BadResults(too_large)
            with tempfile.TemporaryDirectory(prefix="passblame-") as folder:
                path = Path(folder, "artifact")
                digest = self._repo(job).actions.download(upload.id, path, MAX_ARCHIVE_BYTES)
                if upload.digest not in (None, "", f"sha256:{digest}"):  # older servers give none
                    raise BadResults("the job's artifact is damaged: its SHA-256 is not GitHub's")
                return unpack(path.read_bytes())
        except TooLarge as error:
            raise BadResults(too_large) from error
        except NotFound as error:
            raise BadResults("the job's artifact has expired or was deleted") from error

    def cancel(self, job: Job, handle: Handle | None) -> bool:
        known = set() if handle in (None, UNLISTED) else {int(handle or 0)}
        try:
            actions = self._repo(job).actions
            runs = {run.id: run for run in self._listed(job)} if job.starts > len(known) else {}
            runs |= {run: actions.run(run) for run in known - runs.keys()}
            stopped = [run.completed or actions.cancel(run.id) for run in runs.values()]
        except (NotFound, Refused):
            return self._given_up(job)  # asking again helps only while a run may be hidden
        return all(stopped) and (len(runs) >= job.starts or self._given_up(job))

    def runs_since(self, tested: str, since: float) -> list[WorkflowRun]:
        """Whoever started them."""
        actions = self.github.repo(self.workflow.repository or tested).actions
        start = datetime.fromtimestamp(since - CLOCK_SKEW_SECONDS, UTC)
        try:
            return actions.dispatched_runs(self.workflow.file, start)
        except NotFound:
            return []

    def _runners_busy(self, job: Job) -> bool:
        """With a job of any workflow in the same repository."""
        actions, default = self._repo(job).actions, set(DEFAULT_LABELS)
        wanted = {label.lower() for label in job.spec.cell.labels} - default or default
        return any(
            other.status == "in_progress" and wanted <= {label.lower() for label in other.labels}
            for run in actions.running()[-MAX_RUNS_ASKED:]
            for other in actions.jobs(run.id)
        )

    def _repo(self, job: Job) -> Repo:
        return self.github.repo(self.workflow.repository or job.spec.repository)

    def _ref(self, repo: Repo) -> str:
        return self.workflow.ref or repo.info().default_branch

    def _given_up(self, job: Job) -> bool:
        return time.time() > job.asked_at + GIVE_UP_FACTOR * self.patience

    def _listed(self, job: Job) -> list[WorkflowRun]:
        """The runs that the bot itself started for this job, from the trusted workflow."""
        runs = self.runs_since(job.spec.repository, job.created_at)
        if not (named := [run for run in runs if job_id_of(run) == job.spec.id]):
            return []
        ref = re.sub(r"^refs/(heads|tags)/", "", self._ref(self._repo(job)))
        trusted = (f".github/workflows/{self.workflow.file}", ref, self.github.login().lower())
        return [run for run in named if (run.path, run.branch, run.actor.lower()) == trusted]

    def _upload(self, job: Job, run: int) -> Upload | None:
        """That of the newest attempt: a re-run from GitHub's page leaves the earlier ones."""
        name = re.compile(rf"passblame-{re.escape(job.spec.id)}-([0-9]{{1,6}})")
        uploads = {
            (int(match[1]), upload.id): upload
            for upload in self._repo(job).actions.artifacts(run)
            if (match := name.fullmatch(upload.name))
        }
        return uploads[max(uploads)] if uploads else None

    def _state(self, job: Job, run: WorkflowRun) -> tuple[State, str]:
        age, waited = time.time() - run.started_at.timestamp(), _waited(job, run)
        if run.status == "in_progress":
            if age < min(self.pickup_seconds, job.limit_seconds):
                return State.RUNNING, ""
        elif not run.completed and waited < self.pickup_seconds:
            return State.QUEUED, ""
        if run.conclusion == "success":
            return State.FINISHED, ""
        if run.conclusion == "failure" and self._upload(job, run.id):
            return State.FINISHED, ""
        jobs = self._repo(job).actions.jobs(run.id)
        picked_up = next((item for item in jobs if item.runner_name), None)
        if picked_up:
            return _state_on_runner(job, run, picked_up)
        if run.completed and run.conclusion != "cancelled":
            return State.BROKEN, f"GitHub could not start {self.workflow.file} ({run.conclusion})"
        if run.completed and age >= QUEUE_LIMIT_SECONDS:
            return State.LOST, "GitHub dropped it after a day in its queue"
        if run.completed:
            return _CANCELLED
        if waited >= self.pickup_seconds:
            labels = ", ".join(job.spec.cell.labels or DEFAULT_LABELS)
            minutes = math.ceil(self.pickup_seconds / 60)
            return State.NO_RUNNER, f"no runner labelled {labels} picked it up in {minutes} min"
        return State.QUEUED, ""


_CANCELLED = (State.CANCELLED, "its run was cancelled on GitHub")


def _waited(job: Job, run: WorkflowRun) -> float:
    return time.time() - max(run.started_at.timestamp(), job.asked_at)


def _state_on_runner(job: Job, run: WorkflowRun, on: WorkflowJob) -> tuple[State, str]:
    """GitHub calls a timeout `cancelled` and a lost runner `failure`, so look at the job."""
    now = datetime.now(UTC)
    ran = ((on.completed_at or now) - (on.started_at or now)).total_seconds()
    # A runner has five minutes to stop after its limit; one that is still going then is stuck.
    allowed = 60 * _minutes(job) + (0 if run.completed else 300)
    if run.conclusion == "timed_out" or ran >= allowed - 1:  # times come in whole seconds
        return State.TIMED_OUT, f"it was stopped after {_minutes(job)} min"
    if not run.completed:
        return State.RUNNING, ""
    if run.conclusion == "cancelled":
        return _CANCELLED
    if failed := next((step.name for step in on.steps or () if step.conclusion == "failure"), None):
        return State.BROKEN, f'the workflow\'s step "{failed}" failed on {on.runner_name}'
    return State.LOST, f"the runner {on.runner_name} stopped answering"


def _first(runs: list[WorkflowRun]) -> WorkflowRun | None:
    """Every replica chooses the same one, so that none cancels the run that another counts."""
    return min(runs, key=lambda run: (run.conclusion == "cancelled", run.id), default=None)


def _minutes(job: Job) -> int:
    return math.ceil(job.limit_seconds / 60)


def _inputs(job: Job) -> dict[str, str]:
    shown = (each for each in job.evidence() if each.handle.isdecimal())
    spec = replace(job.spec, evidence=tuple(EvidenceFile(int(e.handle), e.name) for e in shown))
    inputs = {
        "job": check_id(job),
        "repository": spec.repository,
        "commits": " ".join(dict.fromkeys(side.commit or "" for side in spec.sides)),
        "labels": json.dumps(spec.cell.labels or DEFAULT_LABELS),
        "minutes": str(_minutes(job)),
        # Packed, a retry of thousands of tests fits in GitHub's limit.
        "spec": base64.b64encode(gzip.compress(to_json(spec).encode(), mtime=0)).decode(),
    }
    if len(json.dumps(inputs)) > MAX_INPUT_CHARACTERS:
        raise CannotStart(f"its spec is over the {MAX_INPUT_CHARACTERS:,} characters of a dispatch")
    return inputs
