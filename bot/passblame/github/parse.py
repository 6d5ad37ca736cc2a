"""GitHub's JSON into the model. Replies and webhook payloads share these shapes."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, TypeVar

from github.GithubObject import GithubObject

from passblame.github import model
from passblame.github.errors import Transient

T = TypeVar("T")
Json = dict[str, Any]
# What JSON of another shape raises on its way through this module.
SHAPE_ERRORS = (AttributeError, KeyError, TypeError, ValueError)


def one(reader: Callable[[Json], T], remote: GithubObject) -> T:
    try:
        return reader(remote._rawData)  # `raw_data` would fetch each item of a list again
    except SHAPE_ERRORS as error:
        raise Transient(f"GitHub's reply has an unknown shape: {error!r}") from error


def each(reader: Callable[[Json], T], listed: Iterable[GithubObject]) -> list[T]:
    return [one(reader, remote) for remote in listed]


def _login(user: Json | None) -> str:
    return str(user["login"]) if user else "ghost"  # GitHub's name for a deleted account


def repository(data: Json) -> model.Repository:
    return model.Repository(
        id=int(data["id"]),
        name=data["full_name"],
        default_branch=data["default_branch"],
        private=bool(data.get("private")),
        clone_url=data["clone_url"],
        html_url=data.get("html_url", ""),
    )


def pull_request(data: Json) -> model.PullRequest:
    head, base = data["head"], data["base"]
    return model.PullRequest(
        number=int(data["number"]),
        open=data["state"] == "open",
        draft=bool(data.get("draft")),
        author=_login(data.get("user")),
        head_sha=head["sha"],
        base_ref=base["ref"],
        base_sha=base["sha"],
        from_fork=not head.get("repo") or head["repo"]["full_name"] != base["repo"]["full_name"],
        labels=tuple(label["name"] for label in data.get("labels", ())),
        updated_at=datetime.fromisoformat(data["updated_at"]),
        html_url=data.get("html_url", ""),
    )


def commit(data: Json) -> model.Commit:
    parents = tuple(str(parent["sha"]) for parent in data["parents"])
    return model.Commit(str(data["sha"]), parents, data["commit"]["message"].partition("\n")[0])


def comment(data: Json, number: int | None = None, on_pull: bool | None = None) -> model.Comment:
    """A repository's list of comments tells their place only through their URLs."""
    html_url = data.get("html_url", "")
    return model.Comment(
        id=int(data["id"]),
        number=int(data["issue_url"].rpartition("/")[2]) if number is None else number,
        on_pull=html_url.split("/")[-2] == "pull" if on_pull is None else on_pull,
        author=_login(data["user"]),
        by_bot=(data["user"] or {}).get("type") == "Bot",
        body=data.get("body") or "",
        created_at=datetime.fromisoformat(data["created_at"]),
        updated_at=datetime.fromisoformat(data["updated_at"]),
        html_url=html_url,
    )


def workflow_run(data: Json) -> model.WorkflowRun:
    return model.WorkflowRun(
        id=int(data["id"]),
        attempt=int(data.get("run_attempt", 1)),
        title=data.get("display_title") or "",
        path=data["path"].partition("@")[0],
        event=data["event"],
        branch=data["head_branch"],
        actor=_login(data.get("actor")),
        status=data["status"],
        conclusion=data["conclusion"],
        started_at=datetime.fromisoformat(data.get("run_started_at") or data["created_at"]),
        html_url=data["html_url"],
    )


def installation(data: Json) -> model.Installation:
    account = data.get("account") or {}
    return model.Installation(
        id=int(data["id"]),
        account=account.get("login") or account.get("slug", ""),
        permissions=dict(data.get("permissions", {})),
        suspended=bool(data.get("suspended_at")),
    )
