"""What the commands mean on a tracking issue."""

import sqlalchemy as sa

from passblame.github import commands as syntax
from passblame.service import bisections
from passblame.service.commands.accept import no_such_finding
from passblame.service.commands.reply import Reply
from passblame.service.schedules import tracking
from passblame.service.subject_turn import Case
from passblame.service.urls import repository_url
from passblame.store import inbox, rows
from passblame.store.model import RegressionState, Request


def accept(db: sa.Connection, case: Case, request: Request, command: syntax.Accept) -> Reply | None:
    if command.finding != case.subject.key:
        return no_such_finding(command.finding, (case.subject.key,))
    regression = rows.regressions.get(db, subject_id=case.subject.id)
    if regression.state is not RegressionState.OPEN:
        return Reply("nothing-to-accept.md", {"state": regression.state.value})
    tracking.accept(db, case.subject, regression, request.author, command.reason)
    return None


def run(db: sa.Connection, case: Case, request: Request, command: syntax.Run) -> Reply | None:
    """Fires the schedules that showed it, whether or not anything has changed."""
    regression = rows.regressions.get(db, subject_id=case.subject.id)
    ids = {each.schedule for each in tracking.sightings_of(regression).values()}
    schedules = rows.subjects.all(db, rows.subjects.c.id.in_(ids), open=True)
    if command != syntax.Run() or not schedules:
        return explain(db, case, request, command)
    for schedule in schedules:
        inbox.wake(db, rows.subjects.change(db, schedule, rerun=True))
    return None


def cancel(db: sa.Connection, case: Case, request: Request, command: syntax.Cancel) -> Reply | None:
    stopped = bisections.cancel(db, case.subject)
    return None if stopped else Reply("nothing-to-cancel.md", {"newer": False})


def explain(db: sa.Connection, case: Case, request: Request, command: object) -> Reply:
    """For `help`, and for whatever means nothing here."""
    url = repository_url(case.look.settings, case.look.repository)
    return Reply("issue-help.md", {"finding": case.subject.key, "url": url})
