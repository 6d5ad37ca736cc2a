"""A webhook's bytes into a typed event. Pure functions.

Events arrive late, twice or never, so they say where to look: read GitHub's state before acting.
"""

import hashlib
import hmac
import json
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import parse_qs

from passblame.github import parse
from passblame.github.model import Comment, WorkflowRun
from passblame.github.parse import Json

MAX_PAYLOAD_BYTES = 25 << 20  # GitHub sends nothing larger
RERUN_BUTTON = "rerun"


class BadPayload(ValueError):
    """The body is not the event that its headers announce."""


@dataclass(frozen=True)
class Ping:
    pass


@dataclass(frozen=True)
class PullRequestChanged:
    repository: str
    action: str  # opened, synchronize, closed, labeled, ...
    number: int
    head_sha: str


@dataclass(frozen=True)
class Commented:
    """A new comment on a pull request or an issue. Edits make no event."""

    repository: str
    comment: Comment


@dataclass(frozen=True)
class Pushed:
    """To a branch. A tag makes no event."""

    repository: str
    branch: str
    to_default: bool


@dataclass(frozen=True)
class RerunRequested:
    """GitHub offers its re-run buttons only to people who can write."""

    repository: str
    head_sha: str
    external_id: str | None  # None when the whole suite of checks was asked for
    sender: str


@dataclass(frozen=True)
class MergeGroupChanged:
    repository: str
    destroyed: bool
    head_sha: str
    head_ref: str  # branch names, without `refs/heads/`
    base_sha: str
    base_ref: str


@dataclass(frozen=True)
class WorkflowRunChanged:
    repository: str  # where the workflow lives, which need not be the tested repository
    run: WorkflowRun


@dataclass(frozen=True)
class WorkflowJobChanged:
    repository: str
    action: str
    run_id: int


@dataclass(frozen=True)
class InstallationChanged:
    action: str
    installation: int
    added: tuple[str, ...]
    removed: tuple[str, ...]


Event = (
    Ping
    | PullRequestChanged
    | Commented
    | Pushed
    | RerunRequested
    | MergeGroupChanged
    | WorkflowRunChanged
    | WorkflowJobChanged
    | InstallationChanged
)


def signature_is_valid(secret: str, body: bytes, header: str | None) -> bool:
    """Checks `X-Hub-Signature-256`. With no secret, nothing is valid."""
    if not secret or not header:
        return False
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(expected.encode(), header.encode(errors="replace"))


def parse_event(name: str, body: bytes) -> Event | None:
    """The event named by `X-GitHub-Event`, or None if it is of no use to the bot.

    The body may be JSON or a form with the JSON in `payload`.
    """
    read = _READERS.get(name)
    if read is None:
        return None
    try:
        text = body.decode("utf-8-sig")
        if text.startswith("payload="):
            text = parse_qs(text, errors="strict", max_num_fields=10)["payload"][0]
        payload = json.loads(text)
        if not isinstance(payload, dict):
            raise TypeError("it is not a JSON object")
        return read(payload)
    except KeyError as error:
        raise BadPayload(f"the {name} payload has no field {error}") from error
    except (*parse.SHAPE_ERRORS, OverflowError, RecursionError) as error:
        raise BadPayload(f"the {name} payload cannot be read: {error}") from error


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.40} is not text")
    return value


def _repository(payload: Json) -> str:
    return _text(payload["repository"]["full_name"])


def _pull_request(payload: Json) -> Event:
    pull = payload["pull_request"]
    return PullRequestChanged(
        _repository(payload),
        _text(payload["action"]),
        int(pull["number"]),
        _text(pull["head"]["sha"]),
    )


def _issue_comment(payload: Json) -> Event | None:
    issue = payload["issue"]
    if payload["action"] != "created":
        return None
    comment = parse.comment(payload["comment"], int(issue["number"]), "pull_request" in issue)
    return Commented(_repository(payload), comment)


def _push(payload: Json) -> Event | None:
    if (branch := payload["ref"].removeprefix("refs/heads/")) == payload["ref"]:
        return None
    return Pushed(_repository(payload), branch, branch == payload["repository"]["default_branch"])


def _rerun(payload: Json, check: Json, external_id: str | None) -> Event:
    sender = _text(payload["sender"]["login"])
    return RerunRequested(_repository(payload), _text(check["head_sha"]), external_id, sender)


def _check_run(payload: Json) -> Event | None:
    button = (payload.get("requested_action") or {}).get("identifier")
    if payload["action"] != "rerequested" and button != RERUN_BUTTON:
        return None
    return _rerun(payload, payload["check_run"], payload["check_run"].get("external_id") or None)


def _check_suite(payload: Json) -> Event | None:
    if payload["action"] != "rerequested":
        return None
    return _rerun(payload, payload["check_suite"], None)


def _merge_group(payload: Json) -> Event:
    group = payload["merge_group"]
    return MergeGroupChanged(
        repository=_repository(payload),
        destroyed=payload["action"] == "destroyed",
        head_sha=_text(group["head_sha"]),
        head_ref=group["head_ref"].removeprefix("refs/heads/"),
        base_sha=_text(group["base_sha"]),
        base_ref=group["base_ref"].removeprefix("refs/heads/"),
    )


def _workflow_run(payload: Json) -> Event:
    return WorkflowRunChanged(_repository(payload), parse.workflow_run(payload["workflow_run"]))


def _workflow_job(payload: Json) -> Event:
    run_id = int(payload["workflow_job"]["run_id"])
    return WorkflowJobChanged(_repository(payload), _text(payload["action"]), run_id)


def _installation(payload: Json) -> Event:
    def names(key: str) -> tuple[str, ...]:
        return tuple(_text(repository["full_name"]) for repository in payload.get(key) or ())

    action = _text(payload["action"])
    added, removed = names("repositories_added"), names("repositories_removed")
    if action in ("deleted", "suspend"):
        removed += names("repositories")
    else:
        added += names("repositories")
    return InstallationChanged(action, int(payload["installation"]["id"]), added, removed)


_READERS: dict[str, Callable[[Json], Event | None]] = {
    "ping": lambda payload: Ping(),
    "pull_request": _pull_request,
    "issue_comment": _issue_comment,
    "push": _push,
    "check_run": _check_run,
    "check_suite": _check_suite,
    "merge_group": _merge_group,
    "workflow_run": _workflow_run,
    "workflow_job": _workflow_job,
    "installation": _installation,
    "installation_repositories": _installation,
}
