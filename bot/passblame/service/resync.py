"""Finds, on a timer, what no webhook told of: pushes, closings, commands and merge groups."""

import time
from datetime import UTC, datetime

import sqlalchemy as sa

from passblame.config import Config
from passblame.github.model import PullRequest, Repository
from passblame.service import baselines, intake, proposal, targets
from passblame.service.context import Service, Turn
from passblame.service.publish import commits
from passblame.service.repo_config import fetch_config, read_config
from passblame.service.schedules import calendar
from passblame.store import inbox, retention, rows, tables
from passblame.store.model import RunState, Subject, SubjectKind

SKEW_SECONDS = 60  # between GitHub's clock and ours, and before a write shows in its lists
# Over all repositories. Past it, rounds come less often: at the default pace, resyncs use under a
# fifth of the smallest hourly rate limit.
REQUESTS_PER_ROUND = 80
PAGE = 100


def reconcile(turn: Turn) -> None:
    began, requests = time.time(), 2
    about = turn.repo.info()
    if not _follow_rename(turn, about):
        return
    if (config_file := fetch_config(turn.repo)) is None:
        # Left alone. When a config comes, what is open by then counts as old.
        with turn.write() as db:
            rows.repositories.change(db, turn.repository, watched_since=began, synced_until=None)
    else:
        requests += _catch_up(turn, config_file, began) + targets.follow(turn)
    config = None if config_file is None else read_config(config_file)
    if config_file is not None and isinstance(config, Config) and config.baselines_on_push:
        baselines.follow_branch(turn, about.default_branch, config_file, config)
        requests += 1
    with turn.write() as db:
        calendar.follow_config(db, turn.repository.id, config)
        retention.prune(db, turn.repository.id, turn.settings.retention_days)
        repositories = db.scalar(sa.select(sa.func.count()).select_from(tables.repositories)) or 1
    stretch = max(1, requests * repositories / REQUESTS_PER_ROUND)
    turn.again_in(turn.settings.resync_seconds * stretch)


def keep_house(service: Service) -> None:
    """What concerns no one repository."""
    with service.database.write() as db:
        retention.prune_shared(db)
    for installation in service.github.installations():
        if not installation.suspended:
            watch(service, service.github.repositories(installation.id))


def watch(service: Service, names: list[str]) -> None:
    for name in filter(service.settings.allows, names):
        with service.database.write() as db:
            inbox.watch(db, name)
    service.news.set()


def _follow_rename(turn: Turn, about: Repository) -> bool:
    """Whether the repository still has the name that this turn knows."""
    name, public_at = about.name.lower(), None if about.private else time.time()
    with turn.write() as db:
        rows.repositories.change(db, turn.repository, public_at=public_at, url=about.html_url)
    if name == turn.repository.name:
        return True
    turn.log("renamed", to=name)
    with turn.write() as db:
        # An event under the new name came first. The history is here, and the rest is found again.
        if double := rows.repositories.find(db, name=name):
            commits.supersede(db, double.id, turn.repository.id)
            rows.repositories.remove(db, double)
        rows.repositories.change(db, turn.repository, name=name)
    turn.again_in(0)
    return False


def _catch_up(turn: Turn, config_file: bytes, began: float) -> int:
    """Returns about how many requests it took."""
    repository, repo = turn.repository, turn.repo
    since = (repository.synced_until or repository.watched_since) - SKEW_SECONDS
    pulls = repo.open_pulls()
    groups = repo.branches(proposal.QUEUE_PREFIX)
    # From the full hour, since only the same request again can be answered with a 304.
    comments = repo.comments.recent(datetime.fromtimestamp(since - since % 3600, UTC))
    with turn.write() as db:
        listed = rows.subjects.c.kind.in_([SubjectKind.PULL, SubjectKind.MERGE_GROUP])
        known = rows.subjects.all(db, listed, repository_id=repository.id, open=True)
        unseen = {(subject.kind, subject.key): subject for subject in known}
        changed: list[Subject] = []
        for pull in pulls:
            subject = unseen.pop((SubjectKind.PULL, str(pull.number)), None)
            subject = subject or _adopt(turn, db, pull)
            if subject.fingerprint != proposal.of_pull(pull).fingerprint:
                changed.append(subject)
        for branch, commit in groups.items():
            group = unseen.pop((SubjectKind.MERGE_GROUP, commit), None)
            if not (group and group.fingerprint):
                kind, details = SubjectKind.MERGE_GROUP, {"ref": branch}
                changed.append(inbox.subject(db, repository.id, kind, commit, details=details))
        for comment in comments:
            # What an edited comment said at first cannot be known.
            fresh = comment.created_at.timestamp() >= since and not comment.edited
            if fresh and intake.may_hold_commands(comment):
                changed += filter(None, [intake.add_request(db, repository.id, comment)])
        changed += _misconfigured(db, repository.id, config_file)
        for subject in (*changed, *unseen.values()):
            inbox.wake(db, subject)
        rows.repositories.change(db, repository, synced_until=began)
    return 3 + len(pulls) // PAGE + len(comments) // PAGE


def _adopt(turn: Turn, db: sa.Connection, pull: PullRequest) -> Subject:
    """One that nobody has touched since the installation is left to lie."""
    repository, values = turn.repository, {}
    untouched = pull.updated_at.timestamp() < repository.watched_since - SKEW_SECONDS
    if untouched:
        fingerprint = proposal.of_pull(pull).fingerprint
        values = {"dormant": True, "head_commit": pull.head_sha, "fingerprint": fingerprint}
    return inbox.subject(db, repository.id, SubjectKind.PULL, pull.number, **values)


def _misconfigured(db: sa.Connection, repository_id: int, config_file: bytes) -> list[Subject]:
    """Those held up by a config that has since been changed."""
    run, later = tables.runs, tables.runs.alias()
    newer = sa.exists().where(later.c.subject_id == run.c.subject_id, later.c.id > run.c.id)
    held = sa.select(run.c.subject_id).where(
        run.c.state == RunState.MISCONFIGURED, run.c.config != config_file, ~newer
    )
    here = {"repository_id": repository_id, "open": True, "dormant": False}
    return rows.subjects.all(db, rows.subjects.c.id.in_(held), **here)
