"""The routes. `docs/guides/deployment.md` says which of them the internet must reach."""

import asyncio
import hmac
from collections.abc import Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from passblame.report.downloads import artifact_name
from passblame.results.archive import ARTIFACT_NAME
from passblame.service import urls
from passblame.service.context import Service
from passblame.store import jobs
from passblame.web.pages.routes import add_pages, attachment
from passblame.web.webhook import Listener
from passblame_runner.records import ARTIFACTS_FOLDER


def make_app(service: Service, healthy: Callable[[], bool]) -> web.Application:
    async def health(request: web.Request) -> web.Response:
        if not healthy():
            raise web.HTTPServiceUnavailable(text="the loop cannot reach the database\n")
        return web.Response(text="ok\n")

    async def metrics(request: web.Request) -> web.Response:
        body = await asyncio.to_thread(generate_latest, service.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    def read_artifact(job: str, name: str) -> bytes | None:
        with service.database.read() as db:
            return jobs.read_file(db, job, f"{ARTIFACTS_FOLDER}/{name}")

    async def artifact(request: web.Request) -> web.Response:
        job, given, name = (request.match_info[part] for part in ("job", "signature", "name"))
        expected = urls.signature(service.settings, job, name)
        signed = hmac.compare_digest(expected.encode(), given.encode(errors="replace"))
        if not signed or not ARTIFACT_NAME.fullmatch(name):
            raise web.HTTPNotFound(text="no such link\n")
        if (content := await asyncio.to_thread(read_artifact, job, name)) is None:
            raise web.HTTPGone(text="the file has passed its retention\n")
        return attachment(content, artifact_name(name))

    listener = Listener(service)
    app = web.Application()
    app.router.add_post("/webhook", listener.handle)
    app.router.add_get("/healthz", health)
    app.router.add_get("/metrics", metrics)
    app.router.add_get(urls.ARTIFACT_ROUTE, artifact)
    add_pages(app, service)
    return app
