"""The pages' routes. All of their work is done in threads of their own, away from the webhook."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from aiohttp import web

from passblame.report.html.frame import framed
from passblame.report.html.page import Values, policy, render_page
from passblame.service import urls
from passblame.service.context import Service, logger
from passblame.web.pages import matrix, overview, run, series
from passblame.web.pages.visit import Expired, NotShown, Visit

MAX_WAITING = 32  # requests in one lane; more are turned away

Answer = Callable[..., web.Response]

_ID = "{id:[0-9]{1,18}}"
_FILE = "{job:[A-Za-z0-9_-]+}/{name}"
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    # An address may hold a key.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
    "X-Robots-Tag": "noindex, nofollow",
}
# The code under test wrote it: it gets no origin, no script, and nothing from anywhere.
_FRAME_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"


def add_pages(app: web.Application, service: Service) -> None:
    # A large run takes seconds to read, and must not hold up the lists.
    lists, runs = _Lane(service), _Lane(service)
    routes: dict[str, tuple[_Lane, Answer]] = {
        "": (lists, partial(_page, "overview", overview.everything)),
        f"repositories/{_ID}": (lists, partial(_page, "overview", overview.repository)),
        f"schedules/{_ID}": (lists, partial(_page, "schedule", matrix.page)),
        f"schedules/{_ID}/series": (lists, partial(_page, "series-list", series.listing)),
        f"series/{_ID}": (lists, partial(_page, "series", series.page)),
        f"runs/{_ID}": (runs, partial(_page, "run", run.page)),
        f"runs/{_ID}/report.json": (runs, _report_json),
        f"runs/{_ID}/files/{_FILE}": (runs, _file),
        f"runs/{_ID}/frames/{_FILE}": (runs, _frame),
        "{rest:.+}": (lists, _nothing),
    }
    for path, (lane, answer) in routes.items():
        app.router.add_get(urls.ROOT + path, lane.handler(answer))

    async def home(request: web.Request) -> web.Response:
        raise web.HTTPFound(urls.ROOT.lstrip("/"))

    async def threads(app: web.Application) -> AsyncIterator[None]:
        yield
        for lane in (lists, runs):
            lane.thread.shutdown(wait=False, cancel_futures=True)

    app.router.add_get("/", home)
    app.router.add_get(urls.ROOT.rstrip("/"), home)
    app.cleanup_ctx.append(threads)


class _Lane:
    """One thread: more would only fight the listener for the GIL."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting = 0
        self.thread = ThreadPoolExecutor(1, "pages")

    def handler(self, answer: Answer) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            if self._waiting >= MAX_WAITING:
                raise web.HTTPServiceUnavailable(
                    text="too many pages are asked for at once\n", headers={"Retry-After": "5"}
                )
            self._waiting += 1
            try:
                return await asyncio.wrap_future(self.thread.submit(self._work, answer, request))
            finally:
                self._waiting -= 1

        return handle

    def _work(self, answer: Answer, request: web.Request) -> web.Response:
        service, path = self._service, request.rel_url.raw_path.removeprefix(urls.ROOT)
        service.right_of_way.give()
        visit = Visit(service.settings, service.database, path, request.query)
        parts = {k: int(v) if k == "id" else v for k, v in request.match_info.items()}
        # Opened by itself, an artifact could pass for a page of ours.
        if answer is _frame and request.headers.get("Sec-Fetch-Dest", "iframe") != "iframe":
            answer = _file
        try:
            return answer(visit, **parts)
        except NotShown:
            return _refusal(visit, 404)
        except Expired as expired:
            return _refusal(visit, 410, name=expired.repository.name)
        except Exception:
            logger.exception("could not make a page", extra={"fields": {"path": path}})
            return _refusal(visit, 500)


def _page(template: str, values: Callable[..., Values], visit: Visit, **parts: Any) -> web.Response:
    return _html(visit, template, values(visit, **parts))


def _refusal(visit: Visit, status: int, **values: Any) -> web.Response:
    values |= {"status": status, "days": urls.KEY_DAYS, "repository": None}
    return _html(visit, "refusal", values, status)


def _html(visit: Visit, template: str, values: Values, status: int = 200) -> web.Response:
    return _as_html(render_page(template, values | {"visit": visit}), policy(), status)


def _as_html(body: bytes, policy: str, status: int = 200) -> web.Response:
    headers = _HEADERS | {"Content-Security-Policy": policy}
    return web.Response(
        status=status, body=body, headers=headers, content_type="text/html", charset="utf-8"
    )


def attachment(content: bytes, name: str) -> web.Response:
    """No browser may show it as a page of this origin. `name` comes from `report.downloads`."""
    headers = _HEADERS | {
        "Content-Disposition": f'attachment; filename="{name}"',
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return web.Response(body=content, headers=headers, content_type="application/octet-stream")


def _report_json(visit: Visit, id: int) -> web.Response:
    return attachment(run.report_json(visit, id), f"run-{id}-report.json")


def _file(visit: Visit, id: int, job: str, name: str) -> web.Response:
    return attachment(*run.file(visit, id, job, name))


def _frame(visit: Visit, id: int, job: str, name: str) -> web.Response:
    if not name.endswith(".html"):
        raise NotShown
    return _as_html(framed(run.file(visit, id, job, name)[0]), _FRAME_POLICY)


def _nothing(visit: Visit, rest: str) -> web.Response:
    raise NotShown
