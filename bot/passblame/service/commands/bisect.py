"""`/passblame bisect [FINDING]`"""

import sqlalchemy as sa

from passblame.github.commands import Bisect
from passblame.service import bisections
from passblame.service.commands.accept import meant, no_such_finding
from passblame.service.commands.reply import Reply
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.service.schedules.tracking import ids_of
from passblame.service.subject_turn import SubjectTurn
from passblame.store import rows
from passblame.store.model import Request, RunState, SubjectKind


def obey(db: sa.Connection, turn: SubjectTurn, request: Request, command: Bisect) -> Reply | None:
    """A tracking issue's own finding, or one of a pull request's: by default its weightiest."""
    findings: tuple[str, ...] = ()
    if turn.subject.kind is SubjectKind.REGRESSION:
        regression = rows.regressions.get(db, subject_id=turn.subject.id)
        run_id, findings = regression.run_id, tuple(ids_of(turn.subject, regression))
    elif (run := turn.latest(db, rows.runs.c.state == RunState.DONE)) and run.outcome:
        run_id, findings = run.id, StoredVerdict.load(run.outcome).findings
        if run.untrusted and (turn.needs_approval or run.head_commit != turn.proposal.head):
            return Reply("needs-approval.md", {"head": turn.proposal.head})
    if not findings:
        return Reply("nothing-to-bisect.md")
    typed = command.finding or findings[0]
    if (finding := meant(typed, findings)) is None:
        return no_such_finding(typed, findings)
    if turn.subject.kind is SubjectKind.REGRESSION:
        finding = findings[-1]  # the latest of its ids
    if any(each.details["finding"] == finding for each in bisections.under_way(db, turn.subject)):
        return Reply("already-bisecting.md", {"finding": finding})
    bisections.ask(db, turn, run_id, finding, f"comment-{request.comment_id}")
    return None
