"""The service's life: start-up, the listener beside the loop, and a clean end."""

import asyncio
import gc
import json
import logging
import re
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from passblame.config import parse_config
from passblame.github.auth import AppAuth, TokenAuth
from passblame.github.client import GitHub
from passblame.service import resync
from passblame.service.context import Service, logger
from passblame.service.loop import Loop
from passblame.service.metrics import Metrics
from passblame.service.overrides import Wording
from passblame.service.replica import take_replica
from passblame.settings import Settings
from passblame.store.database import Database
from passblame.templating import engine
from passblame.web.app import make_app

# The listener gives up the GIL at each system call, and waits this long for a busy worker to hand
# it back. Python's default is 5 ms.
SWITCH_SECONDS = 0.0005
DRAIN_SECONDS = 5  # for deliveries on their way
STOP_SECONDS = 20  # for turns under way: a request to GitHub may take 15


def open_service(settings: Settings) -> Service:
    """Raises `DatabaseError`, `Refused` or `OSError` for settings that cannot work."""
    auth: AppAuth | TokenAuth = TokenAuth(settings.github_token or "")
    if settings.app_id and settings.app_key:
        auth = AppAuth(settings.app_id, settings.app_key)
    github = GitHub(settings.github_url, auth)
    replica = take_replica(settings.data_dir)
    database = Database(settings.database_url, connections=settings.workers + 4)
    wording = Wording(settings.poll_seconds)
    service = Service(settings, database, github, replica, Metrics(database), wording)
    resync.watch(service, [name for name in settings.repositories if "*" not in name])
    return service


@asynccontextmanager
async def serving(service: Service, host: str, port: int) -> AsyncIterator[str]:
    """Gives the address that it listens on."""
    loop = Loop(service)
    app = make_app(service, lambda: loop.healthy)
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=DRAIN_SECONDS, auto_decompress=False
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
        loop.start()
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
        loop.stop(STOP_SECONDS)
        service.database.close()
        service.replica.lock.close()


async def serve_until_signalled(service: Service, host: str, port: int) -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    # Left to the first pull requests, every worker would do these at once and starve the listener.
    engine.load_ours("report", "replies")
    parse_config(b"tests: tests")
    gc.freeze()  # a full collection would walk all that was imported, and stall the listener
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(service, host, port) as url:
        logger.info("listening", extra={"fields": {"url": url, "replica": service.replica.id}})
        await stop.wait()
        logger.info("stopping")


class _Logfmt(logging.Formatter):
    """One line an event, whatever text a test or a comment held."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created)),
            "level": record.levelname.lower(),
            "msg": record.getMessage(),
            **getattr(record, "fields", {}),
            "trace": self.formatException(record.exc_info) if record.exc_info else None,
        }
        texts = {name: str(value) for name, value in fields.items() if value not in (None, "")}
        plain = re.compile(r"[\w.,:/-]+", re.ASCII).fullmatch
        return " ".join(f"{k}={v if plain(v) else json.dumps(v)}" for k, v in texts.items())


def log_to_stderr() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Logfmt())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logger.setLevel(logging.INFO)
