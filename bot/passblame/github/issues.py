"""The issues that the bot keeps. Their comments go through `Comments`, as a pull request's do."""

from collections.abc import Callable

from github.Issue import Issue
from github.Repository import Repository

from passblame.github.model import IssueState

MAX_TITLE_CHARACTERS = 256


class Issues:
    def __init__(self, remote: Repository, login: Callable[[], str]) -> None:
        self._remote, self._login = remote, login

    def ours(self, marker: str) -> Issue | None:
        """The bot's oldest issue that starts with `marker`. Anyone can paste a marker."""
        login = self._login()
        listed = self._remote.get_issues(creator=login, state="all", direction="asc")
        own = (each for each in listed if each.user and each.user.login.lower() == login.lower())
        return next((issue for issue in own if (issue.body or "").startswith(marker)), None)

    def create(self, title: str, body: str) -> Issue:
        """After a `Transient` error, look with `ours` before creating it again."""
        return self._remote.create_issue(title[:MAX_TITLE_CHARACTERS], body)

    def edit(self, number: int, title: str, body: str) -> None:
        """Safe to repeat. Raises `NotFound` when the issue was deleted or moved."""
        self._remote.get_issue(number).edit(title[:MAX_TITLE_CHARACTERS], body)

    def set_state(self, number: int, state: IssueState) -> None:
        """Safe to repeat."""
        word = "open" if state is IssueState.REOPENED else "closed"
        self._remote.get_issue(number).edit(state=word, state_reason=state)
