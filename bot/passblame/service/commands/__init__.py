"""Slash commands. A new one is an entry in `HANDLERS` and a file beside this."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from passblame.config import Config
from passblame.github import commands as syntax
from passblame.github.errors import NotFound, Refused
from passblame.github.model import Reaction
from passblame.service.commands import accept, approve, bisect, cancel, help, on_issues, run, status
from passblame.service.commands.reply import Reply
from passblame.service.runs import planning
from passblame.service.subject_turn import SubjectTurn
from passblame.store import rows
from passblame.store.model import Request, SubjectKind

# For everyone without write permission together, so that they cannot use up the rate limit.
OUTSIDERS_REPLIES_PER_HOUR = 20


@dataclass(frozen=True)
class Handler:
    """`obey` runs inside the transaction that marks its request, so it takes effect once."""

    obey: Callable[[sa.Connection, SubjectTurn, Request, Any], Reply | None]
    needs_write: bool = True


HANDLERS: dict[type, Handler] = {
    syntax.Run: Handler(run.obey),
    syntax.Cancel: Handler(cancel.obey),
    syntax.Approve: Handler(approve.obey),
    syntax.Accept: Handler(accept.obey),
    syntax.Bisect: Handler(bisect.obey),
    syntax.Status: Handler(status.obey, needs_write=False),
    syntax.Help: Handler(help.obey, needs_write=False),
    syntax.Mistake: Handler(help.correct, needs_write=False),
}
ON_ISSUES = dict.fromkeys(HANDLERS, Handler(on_issues.explain, needs_write=False)) | {
    syntax.Run: Handler(on_issues.run),
    syntax.Cancel: Handler(on_issues.cancel),
    syntax.Accept: Handler(on_issues.accept),
    syntax.Bisect: HANDLERS[syntax.Bisect],
}


def acknowledge(turn: SubjectTurn, requests: list[Request]) -> list[Request]:
    """Reacts before anything slow is done. Returns the requests that are to be obeyed."""
    heard = []
    for request in requests:
        if (
            syntax.parse_commands(request.body)
            and turn.config is not None
            and _react(turn, request)
        ):
            heard.append(request)
        else:
            with turn.write() as db:
                _mark(db, request, False, [])
    return heard


def obey(turn: SubjectTurn, request: Request) -> None:
    commands = syntax.parse_commands(request.body)
    may_write = turn.repo.permission(request.author).can_write
    on_pull = turn.subject.kind is SubjectKind.PULL
    wants_run = on_pull and any(isinstance(command, syntax.Run) for command in commands)
    if wants_run and may_write and turn.proposal.open and isinstance(turn.config, Config):
        planning.prepare(turn)
    replies: list[Reply] = []
    with turn.write() as db:
        for command in commands:
            handler = (HANDLERS if on_pull else ON_ISSUES)[type(command)]
            reply: Reply | None = Reply("not-allowed.md", {"author": request.author})
            if may_write or not handler.needs_write:
                reply = handler.obey(db, turn, request, command)
            if reply and reply not in replies:
                replies.append(reply)
        if not may_write and _outsiders_replies(db, turn) >= OUTSIDERS_REPLIES_PER_HOUR:
            replies = []
        _mark(db, request, may_write, replies)
    names = ",".join(type(command).__name__.lower() for command in commands)
    turn.log("command", commands=names, by=request.author, may_write=may_write)


def _react(turn: SubjectTurn, request: Request) -> bool:
    """False when the comment has been deleted."""
    try:
        turn.repo.comments.react(request.comment_id, Reaction.EYES)
    except NotFound:
        return False
    except Refused as error:  # as on a locked pull request, where maintainers can still ask
        turn.log("could not react", error=error)
    return True


def _mark(db: sa.Connection, request: Request, may_write: bool, replies: list[Reply]) -> None:
    stored = [vars(reply) for reply in replies] or None
    rows.requests.change(db, request, may_write=may_write, replies=stored, answered=not replies)


def _outsiders_replies(db: sa.Connection, turn: SubjectTurn) -> int:
    c, subjects = rows.requests.c, rows.subjects.c
    here = sa.select(subjects.id).where(subjects.repository_id == turn.repository.id)
    recent = (c.created_at > time.time() - 3600, c.subject_id.in_(here))
    count = sa.select(sa.func.count()).where(*recent, ~c.may_write, c.replies.is_not(None))
    return db.scalar(count) or 0
