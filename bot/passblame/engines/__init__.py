"""What the reconcile loop needs of an engine. An engine keeps nothing in memory.

The life of a job, which any replica can take up after a crash at any point:

1. Store `starts + 1` and `asked_at`, then call `start` and store its handle.
2. A job that was asked for and has no handle may or may not have started. Call `find`. Only when
   that still gives nothing `patience` seconds after `asked_at`, go back to 1.
3. Call `poll` until its state is over, storing the handle that it returns.
4. If it finished, call `collect`. Trying again after a failure takes a job with a new id.
5. Once a job is over or stale, for whatever reason, call `cancel` until it returns True.

Every method blocks, is safe to repeat (but for `start`), and may raise a `GitHubError`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from passblame.results import Artifact, ResultsError, unpack_artifact
from passblame.spec import JobSpec

JOB_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")  # it names folders and artifacts
# Added to a spec's budget before the engine stops a job: fetching, installing and uploading.
GRACE_SECONDS = 900

Handle = str  # opaque, under 200 characters


@dataclass(frozen=True)
class Evidence:
    """An artifact of a base job that has ended, with what it has shown."""

    name: str
    handle: Handle  # of that job
    content: Callable[[], bytes | None]


@dataclass(frozen=True)
class Job:
    """Times are in seconds since the epoch."""

    spec: JobSpec  # its id is never used again, not even by another database
    from_fork: bool
    created_at: float  # not after the first call of `start`
    asked_at: float  # of the latest call of `start`, or when it was last seen behind other jobs
    starts: int = 1  # calls of `start` so far, the present one included
    evidence: Callable[[], Sequence[Evidence]] = tuple  # ask as late as can be: base may yet end

    @property
    def limit_seconds(self) -> int:
        return self.spec.budget_seconds + GRACE_SECONDS


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"  # it left results, which may themselves tell of a failure
    NO_RUNNER = "no-runner"  # none picked it up in time
    TIMED_OUT = "timed-out"
    LOST = "lost"  # its runner, process or run went away
    CANCELLED = "cancelled"  # by a person, outside the bot
    BROKEN = "broken"  # it ended before it had any results

    @property
    def over(self) -> bool:
        return self not in (State.QUEUED, State.RUNNING)

    @property
    def worth_retrying(self) -> bool:
        return self in (State.NO_RUNNER, State.TIMED_OUT, State.LOST)


@dataclass(frozen=True)
class Progress:
    state: State
    handle: Handle
    detail: str = ""  # why it failed, in plain text that may come from the job: escape it
    url: str | None = None  # where a person can watch it
    behind: bool = False  # it is queued, and a runner that could take it is busy


class CannotStart(Exception):
    """Starting again will not help. The message says why, for the pull request."""


class BadResults(Exception):
    """The job's output is missing, too large or damaged, so the cell is inconclusive."""


class Engine(Protocol):
    @property
    def patience(self) -> float:
        """How many seconds a job that has started may stay hidden from `find`."""

    def start(self, job: Job) -> Handle:
        """Raises `CannotStart`. After `RateLimited` nothing has started, so it need not count."""

    def find(self, job: Job) -> Handle | None: ...

    def poll(self, job: Job, handle: Handle) -> Progress: ...

    def collect(self, job: Job, handle: Handle) -> Artifact:
        """The job's output, checked and unpacked. Raises `BadResults`."""

    def cancel(self, job: Job, handle: Handle | None) -> bool:
        """Stops what still runs and frees what the job holds. False means: call again later."""


def check_id(job: Job) -> str:
    if not JOB_ID.fullmatch(job.spec.id):
        raise CannotStart(f"{job.spec.id!r} cannot be a job's id: use letters, digits and ._-")
    return job.spec.id


def unpack(data: bytes) -> Artifact:
    try:
        return unpack_artifact(data)
    except ResultsError as error:
        raise BadResults(str(error)) from error
