"""Stores what an event says: where to look, and the little that GitHub cannot be asked later."""

from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from passblame.engines.actions import job_id_of
from passblame.github import events
from passblame.github.commands import PREFIX
from passblame.github.model import Comment
from passblame.service import targets
from passblame.service.attempts import job_of_attempt
from passblame.service.context import Service
from passblame.service.publish.posts import MARKER_START
from passblame.store import history, inbox, rows, tasks
from passblame.store.model import Subject, SubjectKind, TaskKind

# What asks for a run even on a pull request that is older than the installation.
_ROUSING = ("opened", "reopened", "ready_for_review")
_Wake = tuple[int, TaskKind, str]


def may_hold_commands(comment: Comment) -> bool:
    """Under a token the bot is a user like any other, so its own comments go by their marker."""
    ours = comment.body.startswith(MARKER_START)
    return not comment.by_bot and not ours and PREFIX in comment.body.lower()


def add_request(db: sa.Connection, repository_id: int, comment: Comment) -> Subject | None:
    """The subject to wake, or None if the comment is known already or on another's issue."""
    subject: Subject | None
    if comment.on_pull:
        subject = inbox.subject(db, repository_id, SubjectKind.PULL, comment.number)
    else:
        subject = history.tracked_in(db, repository_id, comment.number)
    if subject is None or rows.requests.find(db, subject_id=subject.id, comment_id=comment.id):
        return None
    rows.requests.add(
        db,
        subject_id=subject.id,
        comment_id=comment.id,
        author=comment.author,
        body=comment.body,
        created_at=comment.created_at.timestamp(),
    )
    return subject


def wanted(service: Service, event: events.Event | None) -> bool:
    match event:
        case events.Commented():
            return may_hold_commands(event.comment) and service.settings.allows(event.repository)
        case events.PullRequestChanged() | events.RerunRequested() | events.MergeGroupChanged():
            return service.settings.allows(event.repository)
        case events.Pushed():
            return service.settings.allows(event.repository)
        case events.WorkflowRunChanged():  # its repository need only hold the workflow
            return job_id_of(event.run) is not None and event.run.status != "queued"
        case events.InstallationChanged():
            return True
    return False


def store(service: Service, deliveries: Mapping[str, events.Event]) -> set[str]:
    """Records deliveries and their effects in one transaction. Returns those that were new."""
    places = _repositories(service, deliveries)
    with service.database.write(*places.values()) as db:
        fresh = inbox.first_seen(db, deliveries)
        wakes: set[_Wake] = set()
        for delivery, event in deliveries.items():
            if delivery not in fresh:
                continue
            if isinstance(event, events.InstallationChanged):
                service.github.forget_installations()
            elif delivery in places:
                wakes.update(_note(db, places[delivery], event))
        tasks.wake_all(db, wakes)
    service.news.set()
    return fresh


def _repositories(service: Service, deliveries: Mapping[str, events.Event]) -> dict[str, int]:
    """The repository that each delivery is about. It is watched from its first event on."""
    places: dict[str, int] = {}
    known: dict[str, int] = {}

    def watched(db: sa.Connection, name: str) -> int:
        if name not in known:
            if (repository := rows.repositories.find(db, name=name.lower())) is None:
                with service.database.write() as writing:
                    repository = inbox.watch(writing, name)
            known[name] = repository.id
        return known[name]

    with service.database.read() as db:
        for delivery, event in deliveries.items():
            if isinstance(event, events.InstallationChanged):
                for name in filter(service.settings.allows, event.added):
                    watched(db, name)
            elif isinstance(event, events.WorkflowRunChanged):
                if job := rows.jobs.find(db, id=_job_id(event)):
                    places[delivery] = job.repository_id
            elif not isinstance(event, events.Ping):
                places[delivery] = watched(db, event.repository)
    return places


def _job_id(event: events.WorkflowRunChanged) -> str:
    return job_of_attempt(job_id_of(event.run) or "")


def _note(db: sa.Connection, repository_id: int, event: events.Event) -> Iterator[_Wake]:
    woken: list[Subject] = []
    match event:
        case events.PullRequestChanged():
            subject = inbox.subject(db, repository_id, SubjectKind.PULL, event.number)
            if subject.dormant and event.action in _ROUSING:
                rows.subjects.change(db, subject, dormant=False)
            woken = [subject]
        case events.Commented():
            woken = [*filter(None, [add_request(db, repository_id, event.comment)])]
        case events.RerunRequested():
            here = {"repository_id": repository_id, "head_commit": event.head_sha, "open": True}
            woken = rows.subjects.all(db, rows.subjects.c.kind != SubjectKind.BRANCH, **here)
            for subject in woken:
                rows.subjects.change(db, subject, rerun=True)
        case events.MergeGroupChanged():
            kind, details = SubjectKind.MERGE_GROUP, {"ref": event.head_ref}
            woken = [inbox.subject(db, repository_id, kind, event.head_sha, details=details)]
        case events.Pushed():  # the resync follows targets and schedules, and makes baselines
            if event.to_default or targets.is_target(db, repository_id, event.branch):
                yield repository_id, TaskKind.REPOSITORY, ""
        case events.WorkflowRunChanged():
            yield repository_id, TaskKind.JOB, _job_id(event)
    for subject in woken:
        yield repository_id, TaskKind.SUBJECT, str(subject.id)
