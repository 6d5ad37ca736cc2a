"""The issues that the bot keeps. Their comments go through `Comments`, as a pull request's do."""

from collections.abc import Callable

from passblame.github import parse
from passblame.github.model import Issue, IssueState
from passblame.github.transport import Api

MAX_TITLE_CHARACTERS = 256


class Issues:
    def __init__(self, api: Api, login: Callable[[], str]) -> None:
        self._api = api
        self._login = login

    def ours(self, marker: str) -> Issue | None:
        """The bot's oldest issue that starts with `marker`. Anyone can paste a marker."""
        login = self._login()
        listed = self._api.pages(
            "/issues", parse.issue, creator=login, state="all", direction="asc"
        )
        own = (issue for issue in listed if issue.author.lower() == login.lower())
        return next((issue for issue in own if issue.body.startswith(marker)), None)

    def create(self, title: str, body: str) -> Issue:
        """After a `Transient` error, look with `ours` before creating it again."""
        return self._api.write("POST", "/issues", _text(title, body)).read(parse.issue)

    def edit(self, number: int, title: str, body: str) -> None:
        """Safe to repeat. Raises `NotFound` when the issue was deleted or moved."""
        self._api.write("PATCH", f"/issues/{number}", _text(title, body))

    def set_state(self, number: int, state: IssueState) -> None:
        """Safe to repeat."""
        word = "open" if state is IssueState.REOPENED else "closed"
        self._api.write("PATCH", f"/issues/{number}", {"state": word, "state_reason": state})


def _text(title: str, body: str) -> parse.Json:
    return {"title": title[:MAX_TITLE_CHARACTERS], "body": body}
