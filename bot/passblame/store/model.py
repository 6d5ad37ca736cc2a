"""The stored things, one dataclass a table. Times are seconds since the epoch."""

from dataclasses import dataclass
from typing import Any

from passblame_runner.records import Word


@dataclass(frozen=True)
class Repository:
    id: int
    name: str  # `owner/name`, in lower case
    watched_since: float  # what happened earlier is not acted on
    synced_until: float | None  # how far the resync has read
    paused_until: float  # by a rate limit


class SubjectKind(Word):
    PULL = "pull"
    MERGE_GROUP = "merge-group"


@dataclass(frozen=True)
class Subject:
    """What a series of runs is about."""

    id: int
    repository_id: int
    kind: SubjectKind
    key: str  # a pull request's number, or a merge group's commit
    open: bool
    head_commit: str | None
    fingerprint: str | None  # what the last look saw; the resync wakes a subject that differs
    details: dict[str, Any]  # what only an event says, such as a merge group's base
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
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"  # by a person
    ABANDONED = "abandoned"  # by a newer run, or because the subject closed

    @property
    def held(self) -> bool:
        """Nothing was run, and the next look may decide otherwise."""
        return self in (RunState.SKIPPED, RunState.AWAITING_APPROVAL, RunState.MISCONFIGURED)


class Phase(Word):
    VALIDATE = "validate"
    FOLLOW_UP = "follow-up"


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
    published: bool  # GitHub shows its last state
    asked_at: float  # by GitHub's clock, to tell which commands came before it
    created_at: float


class Role(Word):
    """What a job does for one cell of a run."""

    BASE = "base"
    HEAD = "head"
    RETRY = "retry"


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


class TaskKind(Word):
    SUBJECT = "subject"
    JOB = "job"
    REPOSITORY = "repository"


@dataclass(frozen=True)
class Task:
    """The duty to look at one thing. It has a row only while a look is due or under way."""

    repository_id: int
    kind: TaskKind
    key: str
    due_at: float | None
    failures: int
    replica: str | None  # the one that holds it
    fence: str | None  # new with each claim
