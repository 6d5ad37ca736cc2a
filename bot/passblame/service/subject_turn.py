"""What one turn of a subject knows. GitHub is asked only for what is needed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from passblame.config import Config, ConfigError
from passblame.github.errors import Transient
from passblame.phases.selection import Changes
from passblame.results import Section
from passblame.service.context import Turn
from passblame.service.lazy import lazy
from passblame.service.proposal import Members, Proposal, members_of, observe
from passblame.service.repo_config import fetch_config, read_config
from passblame.service.runs import sides
from passblame.store import rows
from passblame.store.model import Run, Subject, SubjectKind
from passblame.templating.rendering import render_template


@dataclass(kw_only=True)
class SubjectTurn(Turn):
    """The lazy properties call GitHub: read them before opening a transaction."""

    subject: Subject

    @classmethod
    def of(cls, turn: Turn, subject: Subject) -> "SubjectTurn":
        """It shares the turn's labels and alarms."""
        return cls(**vars(turn), subject=subject)

    @property
    def number(self) -> int:
        """Of the pull request or issue where it is talked about."""
        subject = self.subject
        return int(subject.key if subject.kind is SubjectKind.PULL else subject.details["number"])

    @lazy
    def proposal(self) -> Proposal:
        return observe(self.repo, self.subject)

    @lazy
    def config_file(self) -> bytes | None:
        return fetch_config(self.repo)

    @lazy
    def config(self) -> Config | ConfigError | None:
        return None if self.config_file is None else read_config(self.config_file)

    @lazy
    def tip(self) -> str | None:
        return self.repo.tip(self.proposal.target)

    @lazy
    def base(self) -> str:
        """Never the entry ahead of a merge group: GitHub may merge both on this one's check."""
        return self.repo.merge_base(self.tip or self.proposal.target, self.proposal.head)

    @lazy
    def members(self) -> Members:
        if not self.proposal.queued:
            return Members((self.proposal.pull,))
        members = members_of(self.repo, self.proposal, self.base)
        if not members.whole and self.repo.tip(self.proposal.target) != self.tip:
            raise Transient("the merge queue moved on while it was being read")
        return members

    @lazy
    def baselines(self) -> dict[str, Section]:
        """By cell: those that are stored, if head's jobs are planned by them."""
        assert isinstance(self.config, Config)
        return sides.stored_baselines(
            self.service.database, self.repository, self.config, self.base
        )

    @lazy
    def changes(self) -> Changes | None:
        """For a run that may select its tests. A merge group's never does."""
        assert isinstance(self.config, Config)
        if not (self.config.select and self.baselines) or self.proposal.queued:
            return None
        return sides.changes_between(self.repo, self.config, self.base, self.proposal.head)

    @property
    def needs_approval(self) -> bool:
        """Only someone who can write can queue a merge, so that is an approval too."""
        proposal = self.proposal
        unapproved = self.subject.approved_commit != proposal.head
        return proposal.pull.from_fork and not proposal.queued and unapproved

    def update(self, db: sa.Connection, **values: Any) -> None:
        self.subject = rows.subjects.change(db, self.subject, **values)

    def runs(self, db: sa.Connection, **equal: Any) -> list[Run]:
        """Oldest first."""
        return rows.runs.all(db, subject_id=self.subject.id, **equal)

    def latest(self, db: sa.Connection, *where: sa.ColumnElement[bool]) -> Run | None:
        """The newest whole run. With no condition, the one that the check shows."""
        c = rows.runs.c
        query = rows.runs.table.select().where(c.subject_id == self.subject.id, c.filter.is_(None))
        row = db.execute(query.where(*where).order_by(c.id.desc()).limit(1)).first()
        return None if row is None else rows.runs.load(row)

    def overrides(self, config_file: bytes | None) -> Mapping[str, str]:
        return self.service.wording.overrides(self.repo, config_file)

    def say(self, template: str, config_file: bytes | None, /, **values: Any) -> str:
        overrides = self.overrides(config_file)
        return render_template(f"replies/{template}.j2", values, overrides).strip()
