"""`/passblame status`"""

import sqlalchemy as sa

from passblame.github.commands import Status
from passblame.service.commands.reply import Reply
from passblame.service.runs.status import status_of
from passblame.service.subject_turn import SubjectTurn
from passblame.service.urls import repository_url
from passblame.store.model import Request, RunState


def obey(db: sa.Connection, turn: SubjectTurn, request: Request, command: Status) -> Reply:
    filtered = [run for run in turn.runs(db, state=RunState.RUNNING) if run.filter]
    runs = [run for run in (turn.latest(db), *filtered) if run]
    url = repository_url(turn.settings, turn.repository)
    return Reply("status.md", {"runs": [status_of(db, turn, run) for run in runs], "url": url})
