"""Comments on pull requests and issues, and reactions to them."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from github.GithubObject import NotSet
from github.IssueComment import IssueComment
from github.Repository import Repository

from passblame.github import parse
from passblame.github.model import Comment, Reaction


class Comments:
    def __init__(self, remote: Repository, login: Callable[[], str]) -> None:
        self._remote, self._login = remote, login

    def of_pull(self, number: int, since: datetime | None = None) -> list[Comment]:
        """Oldest first. `since` counts edits too."""
        after = since.astimezone(UTC) if since else NotSet
        listed = self._remote.get_issue(number).get_comments(after)
        return parse.each(partial(parse.comment, number=number, on_pull=True), listed)

    def recent(self, since: datetime) -> list[Comment]:
        """Those made or edited on any pull request or issue since then, oldest first."""
        listed = self._remote.get_issues_comments("created", "asc", since.astimezone(UTC))
        return parse.each(parse.comment, listed)

    def ours(self, number: int, marker: str) -> list[Comment]:
        """The bot's comments that hold `marker`, oldest first. Anyone can paste a marker."""
        login = self._login().lower()
        return [c for c in self.of_pull(number) if c.author.lower() == login and marker in c.body]

    def create(self, number: int, body: str) -> Comment:
        """After a `Transient` error, look with `ours` before creating it again."""
        made = self._remote.get_issue(number).create_comment(body)
        return parse.one(partial(parse.comment, number=number, on_pull=True), made)

    def edit(self, comment: int, body: str) -> None:
        """Safe to repeat. Raises `NotFound` when someone has deleted the comment."""
        self._comment(comment).edit(body)

    def delete(self, comment: int) -> None:
        self._comment(comment).delete()

    def react(self, comment: int, reaction: Reaction) -> None:
        """Safe to repeat."""
        self._comment(comment).create_reaction(reaction)

    def _comment(self, id: int) -> IssueComment:
        return IssueComment(self._remote.requester, url=f"{self._remote.url}/issues/comments/{id}")
