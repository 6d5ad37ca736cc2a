"""How PyGithub's objects reach GitHub. Nothing here sleeps, or repeats what may have happened.

PyGithub's own retries repeat POSTs, which doubles comments and dispatches, so they are off.
"""

import json
import re
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol
from urllib.parse import urlsplit

import github
import requests
from github.Requester import Requester

from passblame.github.errors import NotFound, RateLimited, Refused, Transient
from passblame.github.kept_replies import KeptReplies
from passblame.github.parse import Json

API_VERSION = "2022-11-28"  # the one that Enterprise Server knows too
TIMEOUT_SECONDS = 15
PAGE_SIZE = 100
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 60, 900  # for a rate limit that names no time

Headers = dict[str, str]  # names in lower case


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
        self._kept = KeptReplies()

    def send(self, who: Identity, verb: str, url: str, body: Json | None) -> tuple[Headers, Any]:
        path = url.removeprefix(self.url).partition("?")[0]
        until, strikes = self._pauses.get(who.name, (0.0, 0))
        if time.time() < until:  # GitHub bans clients that keep asking
            raise RateLimited(f"{verb} {path}: waiting for GitHub's rate limit", until)
        status, headers, data = self._request(who, verb, url, body)
        # Neither of these two answers comes after a write.
        if status == 401 and who.renew():
            status, headers, data = self._request(who, verb, url, body)
        if status == 307 and self._renamed(path, headers.get("location", "")):
            status, headers, data = self._request(who, verb, headers["location"], body)
        if status < 300 or (verb, status) == ("GET", 302):  # a download's address
            # Another thread may have met the limit while this request was on its way.
            if self._pauses.get(who.name, (0.0, 0))[0] <= time.time():
                self._pauses.pop(who.name, None)
            return headers, data
        message = f"{verb} {path}: {status} {_explanation(data)}".rstrip()
        if status in (403, 429) and (retry_at := _retry_at(status, headers, data, strikes)):
            self._pauses[who.name] = (retry_at, strikes + 1)
            raise RateLimited(message, retry_at)
        if status in (404, 410):
            raise NotFound(message, status)
        raise (Transient if status >= 500 or status == 408 else Refused)(message, status)

    def _renamed(self, path: str, location: str) -> bool:
        """Whether it is the same route on the same server, under a repository's id."""
        route = re.sub(r"^/repos/[^/]+/[^/]+", "", path)
        form = rf"{re.escape(self.url)}/repositories/\d+{re.escape(route)}"
        return bool(re.fullmatch(form, location.partition("?")[0]))

    def _request(
        self, who: Identity, verb: str, url: str, body: Json | None
    ) -> tuple[int, Headers, Any]:
        sent = {"Authorization": who.authorization(), "Accept": "application/vnd.github+json"}
        key, what = f"{who.name} {verb} {url}", f"{verb} {urlsplit(url).path}"
        if kept := self._kept.get(key):
            sent["If-None-Match"] = kept[0]["etag"]
        try:
            status, headers, text = self._requester().requestJson(verb, url, None, sent, body)
        except requests.RequestException as error:
            raise Transient(f"{what}: no reply from {self.url}: {_first_cause(error)}") from error
        except RuntimeError as error:  # PyGithub follows a 301, but not to another host
            raise Refused(f"{what}: {error}") from error
        if kept and status == 304:
            return 200, kept[0], json.loads(kept[1])
        try:
            data = json.loads(text) if text else None
        except ValueError as error:
            if status < 300:
                raise Transient(f"{what}: the reply from {self.url} is not JSON") from error
            data = None
        # A full last page keeps its ETag when another page comes after it.
        full = isinstance(data, list) and len(data) >= PAGE_SIZE
        hides = full and 'rel="next"' not in headers.get("link", "")
        if (verb, status) == ("GET", 200) and text and "etag" in headers and not hides:
            self._kept.put(key, headers, text)
        return status, headers, data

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


class Api(Requester):
    """The requester of lazy PyGithub objects that act as one identity. Threads may share them."""

    def __init__(self, transport: Transport, who: Callable[[], Identity]) -> None:
        unused: Json = dict.fromkeys(["auth", "timeout", "verify", "retry", "pool_size"])
        super().__init__(
            base_url=transport.url, user_agent="passblame", per_page=PAGE_SIZE, lazy=True, **unused
        )
        self._transport, self._who = transport, who

    def requestJsonAndCheck(
        self,
        verb: str,
        url: str,
        parameters: Json | None = None,
        headers: Headers | None = None,  # only the media types of previews that have ended
        input: Any = None,
        follow_302_redirect: bool = False,
    ) -> tuple[Headers, Any]:
        url = self.add_parameters_to_url(url, parameters or {})
        return self._transport.send(self._who(), verb, url, input)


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


def _retry_at(status: int, headers: Headers, data: Any, strikes: int) -> float | None:
    """When to go on, if this refusal is a rate limit."""
    now = time.time()
    try:
        if "retry-after" in headers:
            return now + float(headers["retry-after"])
        if headers.get("x-ratelimit-remaining") == "0":
            return max(now + 1, float(headers["x-ratelimit-reset"]))
    except (KeyError, ValueError):
        pass
    if status == 429 or "rate limit" in _explanation(data).lower():
        return now + min(FIRST_PAUSE_SECONDS << strikes, LONGEST_PAUSE_SECONDS)
    return None
