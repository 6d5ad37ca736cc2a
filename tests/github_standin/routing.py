"""The table of routes, and what a handler is given."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlencode

ROUTES = []


class Failure(Exception):
    """A reply other than the route's usual one."""

    def __init__(self, status, message="", headers=None):
        self.status, self.message, self.headers = status, message, headers or {}


def need(condition, message):
    if not condition:
        raise Failure(422, message)


@dataclass(frozen=True)
class Route:
    verb: str
    pattern: re.Pattern
    permission: str  # an App's permission; `app` takes the App's own token, `any` any other
    schema: str | None
    status: int
    key: str | None  # wraps a list, beside `total_count`
    handler: object


def route(verb, path, permission, schema=None, status=200, key=None, in_repo=True):
    """In `path`, `{name}` is one segment and `{name*}` is any number."""
    pattern = re.sub(r"\{(\w+)\*\}", r"(?P<\1>.*)", path)
    pattern = re.sub(r"\{(id|number)\}", r"(?P<\1>\\d+)", pattern)
    pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", pattern)
    pattern = re.compile(("/repos/(?P<repo>[^/]+/[^/]+)" if in_repo else "") + pattern)

    def add(handler):
        ROUTES.append(Route(verb, pattern, permission, schema, status, key, handler))
        return handler

    return add


@dataclass
class Call:
    hub: object
    caller: object
    path: str
    query: dict
    body: dict
    repo: object = None
    total: int = 0
    headers: dict = field(default_factory=dict)  # of the reply

    def find(self, table, id):
        if int(id) not in table:
            raise Failure(404, "Not Found")
        return table[int(id)]

    def page(self, items):
        size = min(int(self.query.get("per_page", 30)), self.hub.max_page_size)
        page = int(self.query.get("page", 1))
        self.total = len(items)
        if page * size < len(items):
            query = urlencode(self.query | {"page": page + 1})
            self.headers["Link"] = f'<{self.hub.url}{self.path}?{query}>; rel="next"'
        return items[(page - 1) * size : page * size]
