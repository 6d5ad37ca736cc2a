"""One look at a subject: from what GitHub has now to what it should show."""

from passblame.service import baselines, bisections, commands, publish
from passblame.service.context import Look
from passblame.service.proposal import Gone
from passblame.service.runs import phases, triggers
from passblame.service.schedules import regressions
from passblame.service.schedules.reconcile import reconcile as reconcile_schedule
from passblame.service.subject_turn import Case
from passblame.store import rows
from passblame.store.model import Request, SubjectKind

GONE_AFTER = 4  # failed looks: a new pull request can be missing from the API for a moment


def reconcile(look: Look) -> None:
    # Requests are read before GitHub is, so none can speak of a push that this look has not seen.
    with look.read() as db:
        subject = rows.subjects.find(db, id=int(look.task.key))
        if subject is None:
            return
        requests = rows.requests.all(db, subject_id=subject.id, may_write=None)
    look.labels[subject.kind.value] = subject.key
    case = Case(look, subject)
    heard = commands.acknowledge(case, requests)
    match subject.kind:
        case SubjectKind.PULL | SubjectKind.MERGE_GROUP:
            _follow_change(case, heard)
        case SubjectKind.SCHEDULE:
            reconcile_schedule(case)
        case SubjectKind.REGRESSION:
            for request in heard:
                commands.obey(case, request)
            regressions.show(case)
        case SubjectKind.BISECTION:
            bisections.reconcile(case)
        case SubjectKind.BRANCH:
            baselines.reconcile(case)


def _follow_change(case: Case, heard: list[Request]) -> None:
    try:
        triggers.follow(case)
    except Gone:
        if case.look.task.failures < GONE_AFTER:
            raise
        triggers.forget(case)
        return
    for request in heard:
        commands.obey(case, request)
        triggers.follow(case)
    phases.advance(case)
    publish.publish(case)
