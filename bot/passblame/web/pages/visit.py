"""One request for a page: what it may see, and how its links are written."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

import sqlalchemy as sa

from passblame.service import urls
from passblame.service.urls import Access
from passblame.settings import Settings
from passblame.store import rows
from passblame.store.database import Database
from passblame.store.model import Repository, Subject


class NotShown(Exception):
    """There is no such thing, or the visitor may not know that there is."""


class Expired(Exception):
    def __init__(self, repository: Repository) -> None:
        self.repository = repository


@dataclass(frozen=True)
class Visit:
    settings: Settings
    database: Database
    path: str  # below `urls.ROOT`
    query: Mapping[str, str]

    def access(self, repository: Repository) -> Access:
        return urls.access(self.settings, repository, self.query.get("key", ""))

    def enter(self, db: sa.Connection, repository_id: int) -> Repository:
        """Every page of a repository passes through here."""
        repository = rows.repositories.find(db, id=repository_id)
        if repository is None or (access := self.access(repository)) is Access.NONE:
            raise NotShown
        if access is Access.EXPIRED:
            raise Expired(repository)
        return repository

    def subject(self, db: sa.Connection, subject_id: int) -> tuple[Repository, Subject]:
        if (subject := rows.subjects.find(db, id=subject_id)) is None:
            raise NotShown
        return self.enter(db, subject.repository_id), subject

    def key(self, repository: Repository | None) -> str | None:
        """The visitor's own, so that browsing never lengthens it, and only where it is needed."""
        return self.query["key"] if repository and self.access(repository) is Access.KEYED else None

    @property
    def expiry(self) -> int:
        """Of a key that `key` has returned."""
        return int(self.query["key"].partition(".")[0])

    def link(self, repository: Repository | None, path: str, **query: object) -> str:
        """Relative, so that it holds behind any proxy and under any prefix."""
        given = {name: v for name, v in (query | {"key": self.key(repository)}).items() if v}
        root = "../" * self.path.count("/") or "./"
        return f"{root}{path}?{urlencode(given, errors='replace')}" if given else root + path

    def number(self, name: str, default: int) -> int:
        text = self.query.get(name, "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 16 else default
