"""GitHub's JSON into the model. Replies and webhook payloads share these shapes."""

from datetime import datetime
from typing import Any

from passblame.github import model

Json = dict[str, Any]
# What JSON of another shape raises on its way through this module.
SHAPE_ERRORS = (AttributeError, KeyError, TypeError, ValueError)


def _login(user: Json | None) -> str:
    return str(user["login"]) if user else "ghost"  # GitHub's name for a deleted account


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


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


def issue(data: Json) -> model.Issue:
    return model.Issue(
        number=int(data["number"]),
        open=data["state"] == "open",
        author=_login(data.get("user")),
        body=data.get("body") or "",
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


def check_run(data: Json) -> model.CheckRun:
    return model.CheckRun(
        id=int(data["id"]),
        name=data["name"],
        head_sha=data["head_sha"],
        external_id=data.get("external_id") or "",
        status=data["status"],
        conclusion=data.get("conclusion"),
        html_url=data.get("html_url"),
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


def workflow_job(data: Json) -> model.WorkflowJob:
    failed = (step["name"] for step in data.get("steps") or () if step["conclusion"] == "failure")
    return model.WorkflowJob(
        id=int(data["id"]),
        status=data["status"],
        conclusion=data["conclusion"],
        runner=data.get("runner_name") or None,
        started_at=_time(data.get("started_at")),
        completed_at=_time(data.get("completed_at")),
        failed_step=next(failed, None),
    )


def artifact(data: Json) -> model.Artifact:
    algorithm, _, digest = (data.get("digest") or "").partition(":")
    return model.Artifact(
        id=int(data["id"]),
        name=data["name"],
        size=int(data["size_in_bytes"]),
        expired=bool(data["expired"]),
        sha256=digest if algorithm == "sha256" else None,
    )


def app(data: Json) -> model.App:
    return model.App(int(data["id"]), data["slug"], tuple(data.get("events", ())))


def installation(data: Json) -> model.Installation:
    account = data.get("account") or {}
    return model.Installation(
        id=int(data["id"]),
        account=account.get("login") or account.get("slug", ""),
        permissions=dict(data.get("permissions", {})),
        suspended=bool(data.get("suspended_at")),
    )
