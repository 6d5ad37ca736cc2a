"""The bot under test: in a thread of this process, which is quick, or as `passblame serve`."""

import asyncio
import os
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

from passblame.settings import load_settings
from passblame.store import rows
from passblame.web import server


def variables(hub, folder, app=True, **settings):
    """Keyword `poll_seconds=1` is `PASSBLAME_POLL_SECONDS=1`."""
    settings = {"data_dir": folder, "poll_seconds": 1, "resync_seconds": 3600, **settings}
    own = {f"PASSBLAME_{name.upper()}": str(value) for name, value in settings.items()}
    return hub.bot_environment(app) | own


def get(url):
    """The status, the body and the headers."""
    assert url.startswith("http://127.0.0.1:")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=10) as reply:
            return reply.status, reply.read(), reply.headers
    except urllib.error.HTTPError as error:
        return error.code, error.read(), error.headers


class Bot:
    def __init__(self, hub, environment):
        self.hub, self.environment = hub, environment
        self._thread = None
        self.start()

    def start(self):
        self.service = server.open_service(load_settings(self.environment))
        self._stop, ready = threading.Event(), threading.Event()

        async def serve():
            async with server.serving(self.service, "127.0.0.1", 0) as self.url:
                ready.set()
                await asyncio.to_thread(self._stop.wait)

        self._thread = self.hub.in_background(asyncio.run, serve())
        self.hub.wait_for(ready.is_set)
        self.hub.hooks.url = f"{self.url}/webhook"

    def stop(self):
        self.hub.hooks.url = None
        self.hub.hooks.flush()
        self._stop.set()
        self._thread.join()

    def settle(self):
        """Waits until it has nothing to do but wait, to show that something did not happen."""

        def idle():
            self.hub.hooks.flush()
            with self.service.database.read() as db:
                tasks = rows.tasks.all(db)
            now = time.time()
            # A subject's short waits are for a write to show. A schedule's timer is a long one.
            soon = {"subject": now + 20}
            return not any(t.fence or t.due_at <= soon.get(t.kind, now) for t in tasks)

        self.hub.wait_for(lambda: idle() and idle())

    def rows(self, table, **equal):
        with self.service.database.read() as db:
            return getattr(rows, table).all(db, **equal)


class BotProcess:
    """It keeps its port over restarts, as a real one does."""

    def __init__(self, environment, log):
        self.environment, self.log = environment, log
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        command = [sys.executable, "-m", "passblame", "serve", "--port", str(self.port)]
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(command, env=os.environ | self.environment, stderr=log)

    @property
    def listening(self):
        alive = self.process.poll() is None
        said = self.log.read_bytes()[self._log_start :].decode()
        assert alive, said
        return "msg=listening" in said

    @property
    def errors(self):
        return re.findall(r".*level=error.*", self.log.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()
