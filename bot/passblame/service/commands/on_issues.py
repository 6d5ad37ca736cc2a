"""What the commands mean on a tracking issue."""

import sqlalchemy as sa

from passblame.github import commands as syntax
from passblame.service import bisections
from passblame.service.commands.accept import meant, no_such_finding
from passblame.service.commands.reply import Reply
from passblame.service.schedules import tracking
from passblame.service.subject_turn import SubjectTurn
from passblame.service.urls import repository_url
from passblame.store import inbox, rows
from passblame.store.model import RegressionState, Request


def accept(
    db: sa.Connection, turn: SubjectTurn, request: Request, command: syntax.Accept
) -> Reply | None:
    regression = rows.regressions.get(db, subject_id=turn.subject.id)
    if not meant(command.finding, tracking.ids_of(turn.subject, regression)):
        return no_such_finding(command.finding, (turn.subject.key,))
    if regression.state is not RegressionState.OPEN:
        return Reply("nothing-to-accept.md", {"state": regression.state.value})
    tracking.accept(db, turn.subject, regression, request.author, command.reason)
    return None


def run(
    db: sa.Connection, turn: SubjectTurn, request: Request, command: syntax.Run
) -> Reply | None:
    """Fires the schedules that showed it, whether or not anything has changed."""
    regression = rows.regressions.get(db, subject_id=turn.subject.id)
    ids = {each.schedule for each in tracking.tracked_in(regression).values()}
    schedules = rows.subjects.all(db, rows.subjects.c.id.in_(ids), open=True)
    if command != syntax.Run() or not schedules:
        return explain(db, turn, request, command)
    for schedule in schedules:
        inbox.wake(db, rows.subjects.change(db, schedule, rerun=True))
    return None


def cancel(
    db: sa.Connection, turn: SubjectTurn, request: Request, command: syntax.Cancel
) -> Reply | None:
    stopped = bisections.cancel(db, turn.subject)
    return None if stopped else Reply("nothing-to-cancel.md", {"newer": False})


def explain(db: sa.Connection, turn: SubjectTurn, request: Request, command: object) -> Reply:
    """For `help`, and for whatever means nothing here."""
    url = repository_url(turn.settings, turn.repository)
    return Reply("issue-help.md", {"finding": turn.subject.key, "url": url})
