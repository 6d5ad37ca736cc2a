"""The stand-in as a whole."""

import itertools
import secrets
import threading
import time
import traceback
from contextlib import contextmanager
from pathlib import Path

from tests.github_standin import access, schemas, shapes
from tests.github_standin.faults import Faults
from tests.github_standin.hooks import Hooks
from tests.github_standin.repos import Repo
from tests.github_standin.runner import Runner
from tests.github_standin.server import ApiHandler, BlobHandler, Server

JOB_WORKFLOW = "passblame-job.yml"
SHIPPED_WORKFLOWS = Path(__file__).resolve().parents[2] / "workflows"


class StandIn:
    """Serves from threads of this process. Leaving the `with` block raises its own errors.

    `validate` checks every reply and payload against GitHub's schemas, which takes seconds to load.
    """

    def __init__(self, folder, validate=False):
        self.folder, self.validate = Path(folder), validate
        self.lock = threading.RLock()
        self.hooks, self.faults = Hooks(), Faults()
        self.repos, self.installations, self.tokens = {}, {}, {}
        self.requests, self.errors = [], []  # requests are (verb, path)
        self.counted = []  # the requests that count against a rate limit: all but a 304
        self.moved = {}  # the address that a repository's old name redirects to

        self.app_id, self.app_slug, self.token_login = 7, "passblame", "passblame-bot"
        self.app_permissions = dict.fromkeys(["actions", "checks", "pull_requests"], "write")
        self.app_permissions |= {"issues": "write"}
        self.app_permissions |= dict.fromkeys(["contents", "merge_queues", "metadata"], "read")
        self.app_events = ["issue_comment", "merge_group", "pull_request", "push", "workflow_run"]
        self.token = self.issue_token(access.Caller("token", self.token_login))
        self.token_seconds = 3600  # the life of an installation's token

        self.max_page_size = 100
        self.listing_delay = 0.0  # seconds until a new run shows in lists
        self.dispatch_answer = 200  # or 204, or 422 to a request for the run's id and else 204
        self.on_dispatch = None  # called with each new run, in a thread of its own
        self.before_reply = None  # called with (verb, path) after the write: a place to kill

        self._ids = itertools.count(1000)
        self._runners = []
        self._api, self._blobs = Server(self, ApiHandler), Server(self, BlobHandler)
        self.url, self.blob_url = self._api.url, self._blobs.url

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for part in (*self._runners, self._api, self._blobs, self.hooks):
            part.close()
        assert not self.errors, "\n".join(self.errors)

    @property
    def app_key(self):
        return access.app_key_pem()

    @property
    def bot_logins(self):
        return self.token_login, f"{self.app_slug}[bot]"

    @property
    def runs(self):
        """Of all repositories, oldest first."""
        with self.lock:
            runs = [run for repo in self.repos.values() for run in repo.runs.values()]
        return sorted(runs, key=lambda run: run.id)

    def bot_environment(self, app=False):
        """What `passblame serve` needs. An App is allowed the repositories that exist by now."""
        common = {"GITHUB_URL": self.url, "WEBHOOK_SECRET": self.hooks.secret}
        if app:
            common |= {"GITHUB_APP_ID": str(self.app_id), "GITHUB_APP_KEY": self.app_key}
            common |= {"REPOSITORIES": ",".join(self.repos)}
        else:
            common |= {"GITHUB_TOKEN": self.token}
        return {f"PASSBLAME_{name}": value for name, value in common.items()}

    def client(self, app=False):
        from passblame.github.auth import AppAuth, TokenAuth
        from passblame.github.client import GitHub

        auth = AppAuth(str(self.app_id), self.app_key) if app else TokenAuth(self.token)
        return GitHub(self.url, auth)

    def create_repo(self, name, files=None, private=False, installed=True, workflow=False):
        """`workflow` adds the shipped job workflow."""
        files = dict(files or {"README.md": name})
        if workflow:
            text = (SHIPPED_WORKFLOWS / JOB_WORKFLOW).read_text()
            files[f".github/workflows/{JOB_WORKFLOW}"] = text
        with self.acting():
            repo = self.repos[name] = Repo(self, name, private)
            repo.commit(files)
            if installed:
                repo.set_installed(True)
        return repo

    def add_runner(self, labels=("self-hosted",), preinstalled=True, env=None):
        """A self-hosted runner that executes the `run:` steps of runs that ask for its labels.

        With `preinstalled`, this environment's passblame stands in for the step that installs it.
        """
        self._runners.append(Runner(self, labels, preinstalled, env or {}))
        return self._runners[-1]

    def ping(self):
        with self.acting():
            return self.emit("ping", {"zen": "Hello.", "sender": shapes.user(self, "maintainer")})

    def wait_for(self, condition, seconds=30):
        """Returns the condition's first true value."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert not self.errors, "\n".join(self.errors)
            assert time.monotonic() < deadline, f"waited {seconds} s; last: {self.requests[-8:]}"
            time.sleep(0.02)
        return value

    def new_id(self):
        return next(self._ids)

    def issue_token(self, caller):
        token = f"stand-in-{secrets.token_hex(16)}"
        self.tokens[token] = caller
        return token

    def emit(self, event, payload):
        if self.validate:
            schemas.check_payload(event, payload)
        return self.hooks.emit(event, payload)

    @contextmanager
    def acting(self):
        # Inside a request or another act the lock is held, and the bot may need it to answer.
        outermost = not self.lock._is_owned()
        with self.lock:
            yield
        if outermost:
            self.hooks.flush()

    def in_background(self, function, *arguments):
        def guarded():
            try:
                function(*arguments)
            except Exception:
                self.errors.append(traceback.format_exc())

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread
