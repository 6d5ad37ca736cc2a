"""`/passblame cancel`"""

import sqlalchemy as sa

from passblame.github.commands import Cancel
from passblame.service import bisections
from passblame.service.commands.reply import Reply
from passblame.service.runs import planning
from passblame.service.subject_turn import Case
from passblame.store.model import Request, RunState


def obey(db: sa.Connection, case: Case, request: Request, command: Cancel) -> Reply | None:
    """One that arrives late leaves alone the runs that were asked for after it was written."""
    running = case.runs(db, state=RunState.RUNNING)
    meant = [run for run in running if run.asked_at <= request.created_at]
    for run in meant:
        planning.stop(db, case, run, RunState.CANCELLED, request.author)
    bisecting = bisections.cancel(db, case.subject)
    return None if meant or bisecting else Reply("nothing-to-cancel.md", {"newer": bool(running)})
