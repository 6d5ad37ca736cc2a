"""The stored things, one dataclass a table. Times are seconds since the epoch."""

from dataclasses import dataclass
from typing import Any

from passblame.spec import Phase
from passblame_runner.records import Word


@dataclass(frozen=True)
class Repository:
    id: int
    name: str  # `owner/name`, in lower case
    watched_since: float  # what happened earlier is not acted on
    synced_until: float | None  # how far the resync has read
    paused_until: float  # by a rate limit
    public_at: float | None  # when GitHub last said that it is public
    url: str | None


class SubjectKind(Word):
    PULL = "pull"
    MERGE_GROUP = "merge-group"
    SCHEDULE = "schedule"
    REGRESSION = "regression"  # with its tracking issue
    BISECTION = "bisection"
    BRANCH = "branch"  # whose baselines are kept fresh
    COMMIT = "commit"  # with its check, which all its pull requests share


@dataclass(frozen=True)
class Subject:
    """What a series of runs is about."""

    id: int
    repository_id: int
    kind: SubjectKind
    key: str  # a pull request's number, a commit, a finding's id, or a name
    open: bool
    head_commit: str | None
    fingerprint: str | None  # what the last turn saw; the resync wakes a subject that differs
    details: dict[str, Any]  # of its kind, such as a merge group's branch or a schedule's times
    dormant: bool  # older than the installation, and not pushed to since
    rerun: bool  # the check's button was pressed
    approved_commit: str | None
    approved_by: str | None
    comment_number: int  # counts the fresh comments; 0 before the first
    alarmed: bool  # the last run that could tell found a regression
    updated_at: float


class RunState(Word):
    SKIPPED = "skipped"
    AWAITING_APPROVAL = "awaiting-approval"
    MISCONFIGURED = "misconfigured"
    REFUSED = "refused"  # GitHub keeps withholding something that it takes to start
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"  # by a person
    ABANDONED = "abandoned"  # by a newer run, or because the subject closed

    @property
    def held(self) -> bool:
        """Nothing was run, and the next turn may decide otherwise."""
        stuck = (RunState.AWAITING_APPROVAL, RunState.MISCONFIGURED, RunState.REFUSED)
        return self is RunState.SKIPPED or self in stuck


@dataclass(frozen=True)
class Run:
    id: int
    subject_id: int
    state: RunState
    phase: Phase
    head_commit: str
    base_commit: str | None
    target: str  # the branch that the base was found on
    config: bytes  # the file, so that a run ends under the config that it began with
    untrusted: bool  # the head holds a fork's code
    filter: dict[str, Any] | None  # a filtered run never speaks for its subject
    reason: str | None  # why it is held or was stopped
    outcome: dict[str, Any] | None  # the verdict, its findings and their rendered views
    published: bool  # its last state is on GitHub, or has been handed to its commit
    asked_at: float  # by GitHub's clock, to tell which commands came before it
    created_at: float


class Role(Word):
    """What a job does for one cell of a run."""

    BASE = "base"
    HEAD = "head"
    REMEASURE = "remeasure"
    CONFIGS = "configs"
    RETRY = "retry"
    TRIALS = "trials"
    FOLLOW_UP = "pair"
    PROBE = "probe"  # of a bisection


class JobState(Word):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"  # it has results, which may say that a side broke
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def over(self) -> bool:
        return self not in (JobState.QUEUED, JobState.RUNNING)


@dataclass(frozen=True)
class Job:
    id: str
    repository_id: int
    spec: str  # JSON
    config: bytes  # which chooses the engine
    pool: str  # the runners that can take it
    untrusted: bool
    state: JobState
    error: str | None
    url: str | None
    created_at: float


class AttemptState(Word):
    ACTIVE = "active"
    CLOSING = "closing"  # whatever the engine still has of it must be cancelled
    OVER = "over"


@dataclass(frozen=True)
class Attempt:
    job_id: str
    number: int
    state: AttemptState
    handle: str | None  # the engine's name for it; without one it may or may not have started
    replica: str | None  # set while no other replica can see it
    error: str | None
    starts: int  # how often the engine has been asked to start it
    created_at: float
    asked_at: float


@dataclass(frozen=True)
class BaselineKey:
    repository_id: int
    commit: str
    cell: str
    config_hash: str
    runner_version: str


@dataclass(frozen=True)
class Request:
    """A comment that holds slash commands."""

    subject_id: int
    comment_id: int
    author: str
    body: str
    created_at: float  # by GitHub's clock
    may_write: bool | None  # None until it has been obeyed or refused
    replies: list[dict[str, Any]] | None  # each a template's name and its values
    answered: bool


@dataclass(frozen=True)
class Acceptance:
    subject_id: int
    finding: str
    author: str
    reason: str


@dataclass(frozen=True)
class Post:
    """A comment, check or status, recorded before it is sent so that it is never sent twice."""

    subject_id: int
    key: str
    nonce: str  # travels with it, to find it after an uncertain write
    github_id: int | None
    url: str | None
    digest: str | None  # of what it shows; None while a write is uncertain
    written_at: float


@dataclass(frozen=True)
class CellRun:
    """One cell of one scheduled run. It is kept for longer than the run and its job."""

    subject_id: int
    cell: str
    run_id: int
    at: float
    commit: str
    row: str  # its place in a grid: the machine, and the compiler
    column: str
    compiler_version: str | None
    fingerprint: str  # of all that decides its results
    job_id: str
    verdict: str
    broken: str | None  # why it gave no answer
    findings: list[str]  # all that show, old ones too


@dataclass(frozen=True)
class Series:
    """Numbers of one cell that may be held against each other."""

    id: int
    subject_id: int
    cell: str
    key: str  # `history.Series.id`
    name: str
    metric: str  # its kernel or benchmark
    unit: str
    better: str | None
    gpu: str
    method: str
    level_run: int  # the first run of its accepted level; 0 if none was


@dataclass(frozen=True)
class Point:
    series_id: int
    run_id: int
    at: float
    commit: str
    value: float


class RegressionState(Word):
    OPEN = "open"
    FIXED = "fixed"
    GONE = "gone"  # its tests or cells are no longer run
    ACCEPTED = "accepted"


@dataclass(frozen=True)
class Regression:
    subject_id: int
    state: RegressionState
    turn: dict[str, Any]  # its last change of state: a running `number`, and what caused it
    run_id: int  # the run that opened it, or last reopened it
    title: str
    evidence: str  # Markdown
    culprit: str | None  # a line of Markdown, once it has been bisected
    cells: dict[str, Any]  # its sightings
    number: int | None  # of its issue
    url: str | None
    opened_at: float
    posted_at: float | None  # when it took one of the day's new issues


class TaskKind(Word):
    SUBJECT = "subject"
    JOB = "job"
    REPOSITORY = "repository"
    RUN_LIST = "run-list"  # a repository's runs on Actions, listed together


@dataclass(frozen=True)
class Task:
    """The duty to look at one thing. It has a row only while a turn is due or under way."""

    repository_id: int
    kind: TaskKind
    key: str
    due_at: float | None
    failures: int
    replica: str | None  # the one that holds it
    fence: str | None  # new with each claim
