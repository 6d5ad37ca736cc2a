"""`/passblame approve SHA`"""

import sqlalchemy as sa

from passblame.github.commands import Approve
from passblame.service.commands.reply import Reply
from passblame.service.subject_turn import SubjectTurn
from passblame.store.model import Request


def obey(db: sa.Connection, turn: SubjectTurn, request: Request, command: Approve) -> Reply | None:
    """Lets that one commit of a fork run, and runs it."""
    proposal = turn.proposal
    if not proposal.open:
        return Reply("closed.md")
    if command.sha != proposal.head:
        return Reply("not-the-head.md", {"typed": command.sha, "head": proposal.head})
    if not turn.needs_approval:
        return Reply("no-approval-needed.md", {"by": turn.subject.approved_by})
    turn.update(db, approved_commit=proposal.head, approved_by=request.author, rerun=True)
    return None
