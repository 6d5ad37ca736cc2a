"""Wakes the pull requests whose merge base a push to their target branch may have changed.

It takes a request for each target and one for each move of it, however many pull requests wait.
"""

from dataclasses import dataclass

import sqlalchemy as sa

from passblame.github.errors import GitHubError, RateLimited
from passblame.github.repo import Repo
from passblame.service.context import Turn
from passblame.store import inbox, rows
from passblame.store.model import Subject, SubjectKind
from passblame.store.tables import runs, subjects


@dataclass(frozen=True)
class _Based:
    subject: Subject
    target: str
    base: str

    @property
    def tip(self) -> str | None:
        """Where the target was when the base was last known to be right."""
        return self.subject.details.get("tip")


def is_target(db: sa.Connection, repository_id: int, branch: str) -> bool:
    return db.execute(_newest(repository_id).where(runs.c.target == branch)).first() is not None


def follow(turn: Turn) -> int:
    """Returns about how many requests it took."""
    with turn.read() as db:
        seen = {(each.target, each.tip) for each in _based(db, turn.repository.id)}
    tips = {target: turn.repo.tip(target) for target in sorted({target for target, _ in seen})}
    moves = {
        (target, old): _built_on(turn.repo, old, tips[target])
        for target, old in seen
        if old != tips[target]
    }
    if not moves:
        return len(tips)
    with turn.write() as db:
        for each in _based(db, turn.repository.id):  # a turn may have changed them meanwhile
            if (each.target, each.tip) not in moves:
                continue
            parents = moves[each.target, each.tip]
            if parents is None or each.base in parents:
                inbox.wake(db, each.subject)
            else:
                details = each.subject.details | {"tip": tips[each.target]}
                rows.subjects.change(db, each.subject, details=details)
    return len(tips) + len(moves)


def _built_on(repo: Repo, old: str | None, new: str | None) -> set[str] | None:
    """The parents of the commits that a branch gained. None if it may also have lost some.

    A later merge base descends from the present one through new commits alone, so a base that is
    not among these still holds.
    """
    try:
        gained = repo.commits_between(old, new) if old and new else []
    except RateLimited:
        raise
    except GitHubError:  # each pull request must then ask for itself
        return None
    parents = {parent for commit in gained for parent in commit.parents}
    return parents if old in parents else None


def _based(db: sa.Connection, repository_id: int) -> list[_Based]:
    newest = {row.subject_id: row for row in db.execute(_newest(repository_id))}
    return [
        _Based(subject, run.target, run.base_commit)
        for subject in rows.subjects.all(db, repository_id=repository_id, open=True, dormant=False)
        if (run := newest.get(subject.id))
    ]


def _newest(repository_id: int) -> sa.Select[int, str, str]:
    """Each open pull request's and merge group's newest whole run, if it has a base."""
    proposed = subjects.c.kind.in_([SubjectKind.PULL, SubjectKind.MERGE_GROUP]) & subjects.c.open
    ids = (
        sa.select(sa.func.max(runs.c.id))
        .join_from(runs, subjects)
        .where(subjects.c.repository_id == repository_id, proposed, runs.c.filter.is_(None))
        .group_by(runs.c.subject_id)
    )
    about = sa.select(runs.c.subject_id, runs.c.target, runs.c.base_commit)
    return about.where(runs.c.id.in_(ids.correlate(None)), runs.c.base_commit.is_not(None))
