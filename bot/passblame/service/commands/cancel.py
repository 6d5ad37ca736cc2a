"""`/passblame cancel`"""

import sqlalchemy as sa

from passblame.github.commands import Cancel
from passblame.service import bisections
from passblame.service.commands.reply import Reply
from passblame.service.runs import planning
from passblame.service.subject_turn import SubjectTurn
from passblame.store.model import Request, RunState


def obey(db: sa.Connection, turn: SubjectTurn, request: Request, command: Cancel) -> Reply | None:
    """One that arrives late leaves alone the runs that were asked for after it was written."""
    running = turn.runs(db, state=RunState.RUNNING)
    meant = [run for run in running if run.asked_at <= request.created_at]
    for run in meant:
        planning.stop(db, turn, run, RunState.CANCELLED, request.author)
    bisecting = bisections.cancel(db, turn.subject)
    return None if meant or bisecting else Reply("nothing-to-cancel.md", {"newer": bool(running)})
