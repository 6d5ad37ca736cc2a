"""`/passblame status`"""

import sqlalchemy as sa

from passblame.github.commands import Status
from passblame.service.commands.reply import Reply
from passblame.service.runs.status import standing
from passblame.service.subject_turn import Case
from passblame.service.urls import repository_url
from passblame.store.model import Request, RunState


def obey(db: sa.Connection, case: Case, request: Request, command: Status) -> Reply:
    filtered = [run for run in case.runs(db, state=RunState.RUNNING) if run.filter]
    runs = [run for run in (case.latest(db), *filtered) if run]
    url = repository_url(case.look.settings, case.look.repository)
    return Reply("status.md", {"runs": [standing(db, case.look, run) for run in runs], "url": url})
