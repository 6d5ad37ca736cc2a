"""Writes to GitHub exactly once, though a reply can be lost and the bot can die at any line."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from typing import Protocol

from passblame.github.errors import NotFound, RateLimited, Refused
from passblame.service.redaction import redaction
from passblame.service.subject_turn import SubjectTurn
from passblame.store import rows
from passblame.store.model import Post

MARKER_START = "<!-- passblame"


@dataclass(frozen=True)
class Posted:
    id: int
    url: str | None


class Content(Protocol):
    """A dataclass of something to show. Its `repr` tells whether it has changed."""

    def find(self, nonce: str) -> Posted | None: ...

    def create(self, nonce: str) -> Posted: ...

    def edit(self, id: int, nonce: str) -> None: ...


def known(turn: SubjectTurn, key: str) -> Post | None:
    with turn.read() as db:
        return rows.posts.find(db, subject_id=turn.subject.id, key=key)


def is_shown(turn: SubjectTurn, key: str, content: Content) -> bool:
    post = known(turn, key)
    return post is not None and post.digest == _digest(redaction(turn.settings).fields(content))


def _digest(content: Content) -> str:
    return hashlib.sha256(repr(content).encode(errors="replace")).hexdigest()


def show(turn: SubjectTurn, key: str, content: Content, may_create: bool = True) -> bool:
    """Returns False when an earlier write is still in doubt; another turn is then due."""
    content = redaction(turn.settings).fields(content)
    digest = _digest(content)
    post = known(turn, key)
    if post and post.digest == digest:
        return True
    if post and post.github_id is None:
        if found := content.find(post.nonce):
            post = _change(turn, post, github_id=found.id, url=found.url)
        elif (left := post.written_at + _patience(turn) - time.time()) > 0:
            turn.again_in(left)
            return False
    if post and post.github_id is not None:
        try:
            content.edit(post.github_id, _change(turn, post, digest=None).nonce)
        except NotFound:  # someone deleted it
            pass
        else:
            _change(turn, post, digest=digest, written_at=time.time())
            return True
    if may_create:
        _create(turn, key, post, content, digest)
    elif post:
        _change(turn, post, digest=digest)
    return True


def _patience(turn: SubjectTurn) -> float:
    """How long a write whose reply never came may yet take effect."""
    return turn.settings.poll_seconds / 2


def _create(turn: SubjectTurn, key: str, post: Post | None, content: Content, digest: str) -> None:
    now = time.time()
    with turn.write() as db:
        if post:
            post = rows.posts.change(db, post, github_id=None, digest=None, written_at=now)
        else:
            identity = {"subject_id": turn.subject.id, "key": key, "nonce": secrets.token_hex(12)}
            post = rows.posts.add(db, **identity, written_at=now)
    try:
        made = content.create(post.nonce)
    except (RateLimited, Refused, NotFound):  # nothing was written, so nothing is in doubt
        _change(turn, post, written_at=0.0)
        raise
    _change(turn, post, github_id=made.id, url=made.url, digest=digest)


def _change(turn: SubjectTurn, post: Post, **values: object) -> Post:
    with turn.write() as db:
        return rows.posts.change(db, post, **values)
