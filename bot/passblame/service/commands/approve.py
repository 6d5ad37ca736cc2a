"""`/passblame approve SHA`"""

import sqlalchemy as sa

from passblame.github.commands import Approve
from passblame.service.commands.reply import Reply
from passblame.service.subject_turn import Case
from passblame.store.model import Request


def obey(db: sa.Connection, case: Case, request: Request, command: Approve) -> Reply | None:
    """Lets that one commit of a fork run, and runs it."""
    change = case.change
    if not change.open:
        return Reply("closed.md")
    if command.sha != change.head:
        return Reply("not-the-head.md", {"typed": command.sha, "head": change.head})
    if not case.needs_approval:
        return Reply("no-approval-needed.md", {"by": case.subject.approved_by})
    case.update(db, approved_commit=change.head, approved_by=request.author, rerun=True)
    return None
