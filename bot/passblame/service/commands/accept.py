"""`/passblame accept FINDING REASON`"""

from collections.abc import Sequence

import sqlalchemy as sa

from passblame.compare.identity import by_name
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
    if (finding := meant(command.finding, findings)) is None:
        return no_such_finding(command.finding, findings)
    which = {"subject_id": turn.subject.id, "finding": finding}
    if earlier := rows.acceptances.find(db, **which):
        rows.acceptances.remove(db, earlier)
    rows.acceptances.add(db, **which, author=request.author, reason=command.reason)
    return None


def meant(typed: str, findings: Sequence[str]) -> str | None:
    """An id's first digest is enough, and an earlier push's second one does no harm."""
    return next((id for id in findings if by_name(id) == by_name(typed)), None)


def no_such_finding(typed: str, findings: tuple[str, ...]) -> Reply:
    values = {"typed": typed, "suggestion": closest(typed, findings)}
    return Reply("no-such-finding.md", values | {"choices": findings[:MAX_CHOICES]})
