"""One turn of a subject: from what GitHub has now to what it should show."""

from passblame.github.errors import GitHubError
from passblame.service import baselines, bisections, commands, publish, refusals
from passblame.service.context import Turn
from passblame.service.proposal import Gone
from passblame.service.publish import commits
from passblame.service.runs import phases, triggers
from passblame.service.schedules import regressions
from passblame.service.schedules.reconcile import reconcile as reconcile_schedule
from passblame.service.subject_turn import SubjectTurn
from passblame.store import rows
from passblame.store.model import Request, SubjectKind, TaskKind

GONE_AFTER = 4  # failed turns: a new pull request can be missing from the API for a moment


def reconcile(turn: Turn) -> None:
    # Requests are read before GitHub is, so none can speak of a push that this turn has not seen.
    with turn.read() as db:
        subject = rows.subjects.find(db, id=int(turn.task.key))
        if subject is None:
            return
        requests = rows.requests.all(db, subject_id=subject.id, may_write=None)
    turn.labels[subject.kind.value] = subject.key
    own = SubjectTurn.of(turn, subject)
    try:
        _reconcile(own, requests)
    except GitHubError as error:
        proposed = subject.kind in (SubjectKind.PULL, SubjectKind.MERGE_GROUP)
        if proposed and refusals.persists(own, error):
            refusals.go_on_without(own)
        raise


def is_closed(turn: Turn) -> bool:
    """Whether the turn is a subject's, and no check or issue waits for it."""
    if turn.task.kind is not TaskKind.SUBJECT:
        return False
    with turn.read() as db:
        return rows.subjects.find(db, id=int(turn.task.key), open=True) is None


def _reconcile(turn: SubjectTurn, requests: list[Request]) -> None:
    heard = commands.acknowledge(turn, requests)
    match turn.subject.kind:
        case SubjectKind.PULL | SubjectKind.MERGE_GROUP:
            _follow_proposal(turn, heard)
        case SubjectKind.SCHEDULE:
            reconcile_schedule(turn)
        case SubjectKind.REGRESSION:
            for request in heard:
                commands.obey(turn, request)
            regressions.show(turn)
        case SubjectKind.BISECTION:
            bisections.reconcile(turn)
        case SubjectKind.BRANCH:
            baselines.reconcile(turn)
        case SubjectKind.COMMIT:
            commits.reconcile(turn)


def _follow_proposal(turn: SubjectTurn, heard: list[Request]) -> None:
    try:
        triggers.follow(turn)
    except Gone:
        if turn.task.failures < GONE_AFTER:
            raise
        triggers.forget(turn)
        commits.hand_over(turn)
        return
    for request in heard:
        commands.obey(turn, request)
        triggers.follow(turn)
    phases.advance(turn)
    publish.publish(turn)
