"""A subject's issue: made once, edited in place, and opened or closed only when its state turns."""

import logging
from dataclasses import dataclass, field
from typing import Any

from passblame.github.errors import NotFound, Refused
from passblame.github.model import IssueState
from passblame.service.publish import posts
from passblame.service.publish.comments import Comment
from passblame.service.redaction import POSTED
from passblame.service.subject_turn import SubjectTurn
from passblame.templating.rendering import render_template

KEY = "issue"


@dataclass(frozen=True)
class _Issue:
    """Its marker names what it is about, so it is found again even by a new database."""

    turn: SubjectTurn = field(repr=False)
    marker: str
    title: str
    text: str

    def find(self, nonce: str) -> posts.Posted | None:
        issue = self.turn.repo.issues.ours(self.marker)
        return posts.Posted(issue.number, issue.html_url) if issue else None

    def create(self, nonce: str) -> posts.Posted:
        api = self.turn.repo.issues
        if found := self.find(nonce):
            self.edit(found.id, nonce)
            api.set_state(found.id, IssueState.REOPENED)
            return found
        made = api.create(self.title, f"{self.marker}\n{self.text}")
        self.turn.log("issue opened", issue=made.number)
        return posts.Posted(made.number, made.html_url)

    def edit(self, id: int, nonce: str) -> None:
        self.turn.repo.issues.edit(id, self.title, f"{self.marker}\n{self.text}")


@dataclass(frozen=True)
class _StateChange:
    """The comment comes last, so that finding it shows that both were done."""

    comment: Comment = field(repr=False, metadata=POSTED)  # once told, it is never edited
    state: IssueState
    told: bool = field(repr=False)

    def find(self, nonce: str) -> posts.Posted | None:
        return self.comment.find(nonce)

    def create(self, nonce: str) -> posts.Posted:
        if self.told:
            return posts.Posted(0, None)
        try:
            self.comment.turn.repo.issues.set_state(self.comment.number, self.state)
            return self.comment.create(nonce)
        except NotFound:  # someone deleted the issue
            return posts.Posted(0, None)

    def edit(self, id: int, nonce: str) -> None:
        pass


def say(turn: SubjectTurn, template: str, /, **values: Any) -> str:
    overrides = turn.overrides(turn.config_file)
    return render_template(f"issues/{template}.j2", values, overrides).strip()


def show(
    turn: SubjectTurn, about: str, title: str, text: str, may_create: bool
) -> posts.Posted | None:
    """None while there is no issue, it is in doubt, or the bot can have none here."""
    marker = f"{posts.MARKER_START} {about} -->"
    try:
        if not posts.show(turn, KEY, _Issue(turn, marker, title, text), may_create):
            return None
    except (NotFound, Refused) as error:
        if error.status not in (403, 410):  # no permission, or Issues are switched off
            raise
        turn.log("no issue", logging.WARNING, error=error)  # the subject's next news tries again
        return None
    post = posts.known(turn, KEY)
    return posts.Posted(post.github_id, post.url) if post and post.github_id else None


def show_change(
    turn: SubjectTurn, issue: int, number: int, state: IssueState, text: str, told: bool = False
) -> None:
    """So an issue that a person has closed stays closed, until its state next changes."""
    posts.show(turn, f"turn/{number}", _StateChange(Comment(turn, issue, text), state, told))
