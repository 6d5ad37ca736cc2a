"""Which schedules a repository has, and when each is next due."""

import time
from typing import Any

import sqlalchemy as sa

from passblame.config import Config, ConfigError
from passblame.config.cron import next_time
from passblame.service.subject_turn import SubjectTurn
from passblame.store import history, inbox, rows
from passblame.store.model import Subject, SubjectKind


def follow_config(
    db: sa.Connection, repository_id: int, config: Config | ConfigError | None
) -> None:
    """Under a config with mistakes the schedules stay, so that they can say why they do not run."""
    known = {subject.key: subject for subject in history.schedules(db, repository_id)}
    wanted = {each.name: each for each in config.schedules} if isinstance(config, Config) else {}
    for name, schedule in wanted.items():
        subject = known.get(name) or inbox.subject(db, repository_id, SubjectKind.SCHEDULE, name)
        timing = {"cron": schedule.cron, "timezone": schedule.timezone}
        if not subject.open or not timing.items() <= subject.details.items():
            details = subject.details | timing | {"next_at": next_after_now(timing)}
            inbox.wake(db, rows.subjects.change(db, subject, open=True, details=details))
    for subject in (each for each in known.values() if each.open):
        if subject.key not in wanted and not isinstance(config, ConfigError):
            inbox.wake(db, rows.subjects.change(db, subject, open=False, updated_at=time.time()))
        elif is_due(subject):  # its own timer may be backing off
            inbox.wake(db, subject)


def next_after_now(details: dict[str, Any]) -> float:
    """Counted from now, so that all the times that were missed make one run."""
    return next_time(details["cron"], details["timezone"], time.time())


def is_due(subject: Subject) -> bool:
    return bool(subject.details["next_at"] <= time.time())


def note(db: sa.Connection, turn: SubjectTurn, **details: Any) -> None:
    """The resync writes `details` too, so they are read again first."""
    turn.subject = rows.subjects.get(db, id=turn.subject.id)
    turn.update(db, details=turn.subject.details | details)
