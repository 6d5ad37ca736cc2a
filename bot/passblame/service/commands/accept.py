"""`/passblame accept FINDING REASON`"""

import sqlalchemy as sa

from passblame.github.commands import Accept, closest
from passblame.service.commands.reply import Reply
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.service.subject_turn import SubjectTurn
from passblame.store import rows
from passblame.store.model import Request, RunState

MAX_CHOICES = 20


def obey(db: sa.Connection, turn: SubjectTurn, request: Request, command: Accept) -> Reply | None:
    """The finding stops blocking this pull request, on later pushes too."""
    run = turn.latest(db, rows.runs.c.state == RunState.DONE)
    findings = StoredVerdict.load(run.outcome).findings if run and run.outcome else ()
    if command.finding not in findings:
        return no_such_finding(command.finding, findings)
    which = {"subject_id": turn.subject.id, "finding": command.finding}
    if earlier := rows.acceptances.find(db, **which):
        rows.acceptances.remove(db, earlier)
    rows.acceptances.add(db, **which, author=request.author, reason=command.reason)
    return None


def no_such_finding(typed: str, findings: tuple[str, ...]) -> Reply:
    values = {"typed": typed, "suggestion": closest(typed, findings)}
    return Reply("no-such-finding.md", values | {"choices": findings[:MAX_CHOICES]})
