"""`/passblame cancel`"""

import sqlalchemy as sa

from passblame.github.commands import Cancel
from passblame.jobs import bisections
from passblame.jobs.case import Case
from passblame.jobs.commands.reply import Reply
from passblame.jobs.runs import planning
from passblame.store.model import Request, RunState


def obey(db: sa.Connection, case: Case, request: Request, command: Cancel) -> Reply | None:
    """One that arrives late leaves alone the runs that were asked for after it was written."""
    running = case.runs(db, state=RunState.RUNNING)
    meant = [run for run in running if run.asked_at <= request.created_at]
    for run in meant:
        planning.stop(db, case, run, RunState.CANCELLED, request.author)
    bisecting = bisections.cancel(db, case.subject)
    return None if meant or bisecting else Reply("nothing-to-cancel.md", {"newer": bool(running)})
