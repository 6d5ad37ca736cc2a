"""One request through PyGithub, with its outcome typed. Nothing here retries or sleeps.

PyGithub's own retries repeat POSTs, which doubles comments and dispatches. Its objects fetch on
attribute access, so we use its requester and know that one call is one request.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import github
import requests
from github.Requester import Requester

from passblame.github.errors import NotFound, RateLimited, Refused, Transient
from passblame.github.parse import SHAPE_ERRORS, Json

T = TypeVar("T")

API_VERSION = "2022-11-28"  # the one that Enterprise Server knows too
TIMEOUT_SECONDS = 15
PAGE_SIZE = 100
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 60, 900  # for a rate limit that names no time


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # names in lower case
    data: Any

    def read(self, reader: Callable[[Any], T]) -> T:
        try:
            return reader(self.data)
        except SHAPE_ERRORS as error:
            raise Transient(f"GitHub's reply has an unknown shape: {error!r}") from error


class Identity(Protocol):
    """Whom requests are made as. Each has a rate limit of its own."""

    @property
    def name(self) -> str: ...

    def authorization(self) -> str: ...

    def renew(self) -> bool:
        """Drops credentials that were rejected, and says whether new ones can be had."""


class Transport:
    def __init__(self, url: str) -> None:
        self.url = url
        self._threads = threading.local()
        self._pauses: dict[str, tuple[float, int]] = {}  # by identity: until when, and how often

    def send(
        self, who: Identity, verb: str, path: str, query: Json | None, body: Json | None
    ) -> Reply:
        until, strikes = self._pauses.get(who.name, (0.0, 0))
        if time.time() < until:  # GitHub bans clients that keep asking
            raise RateLimited(f"{verb} {path}: waiting for GitHub's rate limit", until)
        reply = self._request(who, verb, path, query, body)
        if reply.status == 401 and who.renew():
            reply = self._request(who, verb, path, query, body)
        if reply.status < 400:
            self._end_pause(who)
            return reply
        message = f"{verb} {path}: {reply.status} {_explanation(reply.data)}".rstrip()
        if retry_at := _retry_at(reply, strikes):
            self._pauses[who.name] = (retry_at, strikes + 1)
            raise RateLimited(message, retry_at)
        if reply.status in (404, 410):
            raise NotFound(message, reply.status)
        if reply.status >= 500 or reply.status == 408:
            raise Transient(message, reply.status)
        raise Refused(message, reply.status)

    def _end_pause(self, who: Identity) -> None:
        # Another thread may have met the limit while this request was on its way.
        if self._pauses.get(who.name, (0.0, 0))[0] <= time.time():
            self._pauses.pop(who.name, None)

    def _request(
        self, who: Identity, verb: str, path: str, query: Json | None, body: Json | None
    ) -> Reply:
        headers = {"Authorization": who.authorization(), "Accept": "application/vnd.github+json"}
        try:
            status, replied, text = self._requester().requestJson(verb, path, query, headers, body)
        except requests.RequestException as error:
            cause = _first_cause(error)
            raise Transient(f"{verb} {path}: no reply from {self.url}: {cause}") from error
        except RuntimeError as error:  # a redirect that PyGithub will not follow
            raise Refused(f"{verb} {path}: {error}") from error
        try:
            data = json.loads(text) if text else None
        except ValueError as error:
            if status < 300:
                raise Transient(f"{verb} {path}: the reply from {self.url} is not JSON") from error
            data = None
        return Reply(status, replied, data)

    def _requester(self) -> Requester:
        """PyGithub keeps the pending request on its connection, so threads cannot share one."""
        if not hasattr(self._threads, "client"):
            self._threads.client = github.Github(
                base_url=self.url,
                user_agent="passblame",
                api_version=API_VERSION,
                timeout=TIMEOUT_SECONDS,
                retry=None,
                seconds_between_requests=None,
                seconds_between_writes=None,
            )
        requester: Requester = self._threads.client.requester
        return requester


@dataclass(frozen=True)
class Api:
    """The routes under one prefix, called as one identity."""

    transport: Transport
    who: Callable[[], Identity]
    prefix: str = ""

    def get(self, path: str, **query: str | int | None) -> Reply:
        given = {name: value for name, value in query.items() if value is not None}
        return self.transport.send(self.who(), "GET", self.prefix + path, given, None)

    def write(self, verb: str, path: str, body: Json | None = None) -> Reply:
        reply = self.transport.send(self.who(), verb, self.prefix + path, None, body)
        if reply.status >= 300:
            moved = f"{verb} {self.prefix}{path}: {reply.status}, the repository has moved"
            raise NotFound(moved, reply.status)
        return reply

    def pages(
        self, path: str, reader: Callable[[Json], T], key: str = "", **query: str | int | None
    ) -> Iterator[T]:
        """Every item of a list, a page at a time. `key` names the list when it is wrapped."""
        page = 1
        while True:
            reply = self.get(path, per_page=PAGE_SIZE, page=page, **query)
            yield from reply.read(lambda data: [*map(reader, data[key] if key else data)])
            if 'rel="next"' not in reply.headers.get("link", ""):
                return
            page += 1


def sign_app_token(app_id: str, private_key: str) -> str:
    """The JSON web token that the App's own routes take."""
    return github.Auth.AppAuth(app_id, private_key).token


def _first_cause(error: BaseException) -> BaseException:
    """`Connection refused`, rather than the three layers that `requests` wraps it in."""
    while not isinstance(error, OSError) or isinstance(error, requests.RequestException):
        if (earlier := error.__cause__ or error.__context__) is None:
            break
        error = earlier
    return error


def _explanation(data: Any) -> str:
    if not isinstance(data, dict):
        return ""
    errors = data.get("errors") or ()
    details = [item.get("message") if isinstance(item, dict) else item for item in errors]
    return "; ".join(str(part) for part in [data.get("message"), *details] if part)


def _retry_at(reply: Reply, strikes: int) -> float | None:
    """When to go on, if this reply is a rate limit."""
    if reply.status not in (403, 429):
        return None
    now = time.time()
    try:
        if "retry-after" in reply.headers:
            return now + float(reply.headers["retry-after"])
        if reply.headers.get("x-ratelimit-remaining") == "0":
            return max(now + 1, float(reply.headers["x-ratelimit-reset"]))
    except (KeyError, ValueError):
        pass
    if reply.status == 429 or "rate limit" in _explanation(reply.data).lower():
        return now + min(FIRST_PAUSE_SECONDS << strikes, LONGEST_PAUSE_SECONDS)
    return None
