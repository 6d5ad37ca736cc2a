"""GitHub's objects, cut down to what the bot uses. Times are aware `datetime`s."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum


@dataclass(frozen=True)
class Repository:
    id: int  # survives a rename
    name: str  # `owner/name`
    default_branch: str
    private: bool
    clone_url: str
    html_url: str


@dataclass(frozen=True)
class PullRequest:
    number: int
    open: bool
    draft: bool
    author: str
    head_sha: str
    base_ref: str  # the target branch
    base_sha: str  # can lag behind the branch's tip
    from_fork: bool  # also when the fork has been deleted
    labels: tuple[str, ...]
    updated_at: datetime
    html_url: str


class IssueState(StrEnum):
    """In the words of `state_reason`."""

    REOPENED = "reopened"
    COMPLETED = "completed"
    NOT_PLANNED = "not_planned"


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: tuple[str, ...]
    subject: str  # the first line of its message


class Permission(StrEnum):
    ADMIN = "admin"
    WRITE = "write"
    READ = "read"
    NONE = "none"

    @property
    def can_write(self) -> bool:
        return self in (Permission.ADMIN, Permission.WRITE)


@dataclass(frozen=True)
class Comment:
    id: int
    number: int  # of its pull request or issue
    on_pull: bool
    author: str
    by_bot: bool
    body: str
    created_at: datetime
    updated_at: datetime
    html_url: str

    @property
    def edited(self) -> bool:
        return self.updated_at != self.created_at


class Reaction(StrEnum):
    EYES = "eyes"


class StatusState(StrEnum):
    PENDING = "pending"
    SUCCESS = "success"
    FAILURE = "failure"
    ERROR = "error"


class CheckStatus(StrEnum):
    QUEUED = "queued"
    IN_PROGRESS = "in_progress"
    COMPLETED = "completed"


class Conclusion(StrEnum):
    SUCCESS = "success"
    FAILURE = "failure"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    ACTION_REQUIRED = "action_required"


class Level(StrEnum):
    WARNING = "warning"
    FAILURE = "failure"


@dataclass(frozen=True)
class Annotation:
    path: str
    line: int
    level: Level
    title: str
    message: str


@dataclass(frozen=True)
class CheckState:
    """What a check run should show. Text over GitHub's limits is cut."""

    status: CheckStatus
    title: str
    summary: str
    conclusion: Conclusion | None = None  # set exactly when `status` is `COMPLETED`
    annotations: tuple[Annotation, ...] = ()
    details_url: str | None = None
    rerun_button: bool = False  # GitHub's own link shows on failed checks only


@dataclass(frozen=True)
class WorkflowRun:
    id: int
    attempt: int
    title: str  # the workflow's `run-name`
    path: str  # of the workflow file
    event: str
    branch: str | None
    actor: str
    status: str
    conclusion: str | None
    started_at: datetime  # of this attempt, queueing included
    html_url: str

    @property
    def completed(self) -> bool:
        return self.status == "completed"


@dataclass(frozen=True)
class Installation:
    id: int
    account: str
    permissions: dict[str, str]
    suspended: bool


@dataclass(frozen=True)
class GitRemote:
    """Where to fetch from. The credentials go in git's environment, so nothing keeps them."""

    url: str
    environment: dict[str, str] = field(default_factory=dict, repr=False)
