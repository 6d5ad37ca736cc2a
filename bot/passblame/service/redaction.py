"""The last guard: takes the bot's own secrets out of what it stores from jobs and what it posts.

It stops a secret that was printed. One that was encoded on purpose is the sandbox's to stop.
"""

import base64
import dataclasses
import functools
import html
import json
import os
import re
from typing import Any, TypeVar
from urllib.parse import quote

import sqlalchemy as sa

from passblame.settings import Settings
from passblame.templating import escape

T = TypeVar("T")

MASK = "[redacted]"
# A shorter one, such as a password `passblame`, is also a word that reports and markers need.
SHORTEST = 12
POSTED = {"posted": True}  # the metadata of a field that is sent though its `repr` is off
# An App's tokens come and go, and other replicas have their own, so these are known by shape.
_TOKEN = re.compile(rb"gh(?:s_[A-Za-z0-9]{36,}|s_[0-9]+_[\w-]+\.[\w-]+\.[\w-]+)")


class Redaction:
    def __init__(self, secrets: set[str]) -> None:
        spellings = {each for secret in secrets for each in _spellings(secret)}
        self._spellings = sorted(map(_encoded, spellings), key=len, reverse=True)

    def data(self, content: bytes) -> bytes:
        for spelling in self._spellings:
            content = content.replace(spelling, MASK.encode())
        return _TOKEN.sub(MASK.encode(), content)

    def text(self, text: str) -> str:
        return self.data(_encoded(text)).decode(errors="surrogatepass")

    def fields(self, value: T) -> T:
        """A copy of a dataclass with every text in it redacted, at any depth."""
        new: Any = value
        if isinstance(value, str):
            new = self.text(value)
        elif isinstance(value, tuple | list):
            new = type(value)(map(self.fields, value))
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = [f.name for f in dataclasses.fields(value) if f.repr or f.metadata == POSTED]
            new = dataclasses.replace(value, **{n: self.fields(getattr(value, n)) for n in names})
        return value if new == value else new  # so an enum stays one


@functools.lru_cache(maxsize=4)
def redaction(settings: Settings) -> Redaction:
    database, token = sa.make_url(settings.database_url or "sqlite://"), settings.github_token
    password = database.password
    secrets = [
        settings.webhook_secret,
        token,
        token and base64.b64encode(f"x-access-token:{token}".encode()).decode(),  # as git sends it
        *(line.strip() for line in (settings.app_key or "").splitlines() if "-----" not in line),
        password and f"{database.username}:{password}@{database.host or ''}",
        password,
        *database.normalized_query.get("password", ()),
        os.environ.get("PGPASSWORD"),
    ]
    return Redaction({secret for secret in secrets if secret and len(secret) >= SHORTEST})


def _spellings(secret: str) -> set[str]:
    quoted = (json.dumps(secret, ensure_ascii=only)[1:-1] for only in (True, False))
    in_url = quote(secret, safe="", errors="replace")
    return {secret, *quoted, in_url, html.escape(secret), escape.text(secret).strip("`")}


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
