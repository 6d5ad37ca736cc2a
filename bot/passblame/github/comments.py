"""Comments on pull requests and issues, and reactions to them."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from passblame.github import parse
from passblame.github.model import Comment, Reaction
from passblame.github.transport import Api


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Comments:
    def __init__(self, api: Api, login: Callable[[], str]) -> None:
        self._api = api
        self._login = login

    def of_pull(self, number: int, since: datetime | None = None) -> list[Comment]:
        """Oldest first. `since` counts edits too."""
        read = partial(parse.comment, number=number, on_pull=True)
        after = timestamp(since) if since else None
        return list(self._api.pages(f"/issues/{number}/comments", read, since=after))

    def recent(self, since: datetime) -> list[Comment]:
        """Those made or edited on any pull request or issue since then, oldest first."""
        comments = self._api.pages(
            "/issues/comments",
            parse.comment,
            since=timestamp(since),
            sort="created",
            direction="asc",
        )
        return list(comments)

    def ours(self, number: int, marker: str) -> list[Comment]:
        """The bot's comments that hold `marker`, oldest first. Anyone can paste a marker."""
        login = self._login().lower()
        return [c for c in self.of_pull(number) if c.author.lower() == login and marker in c.body]

    def create(self, number: int, body: str) -> Comment:
        """After a `Transient` error, look with `ours` before creating it again."""
        reply = self._api.write("POST", f"/issues/{number}/comments", {"body": body})
        return reply.read(partial(parse.comment, number=number, on_pull=True))

    def edit(self, comment: int, body: str) -> None:
        """Safe to repeat. Raises `NotFound` when someone has deleted the comment."""
        self._api.write("PATCH", f"/issues/comments/{comment}", {"body": body})

    def delete(self, comment: int) -> None:
        self._api.write("DELETE", f"/issues/comments/{comment}")

    def react(self, comment: int, reaction: Reaction) -> None:
        """Safe to repeat."""
        self._api.write("POST", f"/issues/comments/{comment}/reactions", {"content": reaction})
