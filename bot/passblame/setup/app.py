"""The least that the GitHub App must be granted."""

from urllib.parse import urlencode

from passblame.config import EngineName
from passblame.setup.origin import Home

_PERMISSIONS = {
    "checks": "write",
    "contents": "read",
    "issues": "write",  # for the issues that track a schedule's regressions
    "merge_queues": "read",
    "metadata": "read",
    "pull_requests": "write",  # covers a pull request's comments and their reactions
}
# An App that can write checks gets `check_run` and `check_suite` without asking.
_EVENTS = ("issue_comment", "merge_group", "pull_request", "push")
ONLY_FOR_MERGE_QUEUES = ("merge_queues", "merge_group")


def permissions(engine: EngineName) -> dict[str, str]:
    return ({"actions": "write"} if engine is EngineName.ACTIONS else {}) | _PERMISSIONS


def events(engine: EngineName) -> tuple[str, ...]:
    return (*_EVENTS, "workflow_run") if engine is EngineName.ACTIONS else _EVENTS


def registration_url(home: Home, engine: EngineName, public_url: str | None) -> str:
    """GitHub's form for an organisation's new App, filled in."""
    owner = home.name.partition("/")[0]
    fields = [("name", f"passblame-{owner}"[:34]), ("url", f"{home.site}/{home.name}")]
    fields += [("public", "false"), ("webhook_active", "true")]
    fields += [("webhook_url", f"{public_url.rstrip('/')}/webhook")] if public_url else []
    fields += [*permissions(engine).items(), *(("events[]", event) for event in events(engine))]
    return f"{home.site}/organizations/{owner}/settings/apps/new?{urlencode(fields, safe='[]:/')}"
