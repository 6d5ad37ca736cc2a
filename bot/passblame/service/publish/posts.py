"""Writes to GitHub exactly once, though a reply can be lost and the bot can die at any line."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from typing import Protocol

from passblame.github.errors import NotFound, RateLimited, Refused
from passblame.service.subject_turn import Case
from passblame.store import rows
from passblame.store.model import Post

MARKER_START = "<!-- passblame"


@dataclass(frozen=True)
class Posted:
    id: int
    url: str | None


class Content(Protocol):
    """Something to show. Its `repr` tells whether it has changed."""

    def find(self, nonce: str) -> Posted | None: ...

    def create(self, nonce: str) -> Posted: ...

    def edit(self, id: int, nonce: str) -> None: ...


def known(case: Case, key: str) -> Post | None:
    with case.look.read() as db:
        return rows.posts.find(db, subject_id=case.subject.id, key=key)


def show(case: Case, key: str, content: Content, may_create: bool = True) -> bool:
    """Returns False when an earlier write is still in doubt; another look is then due."""
    digest = hashlib.sha256(repr(content).encode(errors="replace")).hexdigest()
    post = known(case, key)
    if post and post.digest == digest:
        return True
    if post and post.github_id is None:
        if found := content.find(post.nonce):
            post = _change(case, post, github_id=found.id, url=found.url)
        elif (left := post.written_at + _patience(case) - time.time()) > 0:
            case.look.again_in(left)
            return False
    if post and post.github_id is not None:
        try:
            content.edit(post.github_id, _change(case, post, digest=None).nonce)
        except NotFound:  # someone deleted it
            pass
        else:
            _change(case, post, digest=digest, written_at=time.time())
            return True
    if may_create:
        _create(case, key, post, content, digest)
    elif post:
        _change(case, post, digest=digest)
    return True


def _patience(case: Case) -> float:
    """How long a write whose reply never came may yet take effect."""
    return case.look.settings.poll_seconds / 2


def _create(case: Case, key: str, post: Post | None, content: Content, digest: str) -> None:
    now = time.time()
    with case.look.write() as db:
        if post:
            post = rows.posts.change(db, post, github_id=None, digest=None, written_at=now)
        else:
            identity = {"subject_id": case.subject.id, "key": key, "nonce": secrets.token_hex(12)}
            post = rows.posts.add(db, **identity, written_at=now)
    try:
        made = content.create(post.nonce)
    except (RateLimited, Refused):  # nothing was written, so there is nothing to wait for
        _change(case, post, written_at=0.0)
        raise
    _change(case, post, github_id=made.id, url=made.url, digest=digest)


def _change(case: Case, post: Post, **values: object) -> Post:
    with case.look.write() as db:
        return rows.posts.change(db, post, **values)
