"""Workflow runs and their artifacts."""

import hashlib
import time
from datetime import UTC, datetime
from pathlib import Path

import requests
from github.Artifact import Artifact
from github.Repository import Repository
from github.WorkflowJob import WorkflowJob
from github.WorkflowRun import WorkflowRun as RemoteRun

from passblame.github import parse
from passblame.github.errors import Refused, TooLarge, Transient
from passblame.github.model import WorkflowRun
from passblame.github.transport import TIMEOUT_SECONDS

DOWNLOAD_SECONDS = 600
CHUNK_BYTES = 1 << 16


class Actions:
    def __init__(self, remote: Repository) -> None:
        self._remote, self._send = remote, remote.requester.requestJsonAndCheck

    def workflow_state(self, workflow: str) -> str:
        """`active`, or how it was disabled. `workflow` is a file name."""
        return self._remote.get_workflow(workflow).state

    def dispatch(self, workflow: str, ref: str, inputs: dict[str, str]) -> int | None:
        """The new run's id, where GitHub tells it. Repeating this starts a second run."""
        remote = self._remote.get_workflow(workflow)
        try:
            run = remote.create_dispatch(ref, inputs, throw=True, return_run_details=True)
        except Refused as error:
            if "return_run_details" not in str(error):
                raise
            remote.create_dispatch(ref, inputs, throw=True)  # a server from before that option
            return None
        return getattr(run, "id", None)  # a 204 gives `True`

    def dispatched_runs(self, workflow: str, since: datetime) -> list[WorkflowRun]:
        """Newest first, and at most 1,000. A new run can take a while to be listed."""
        created = f">={since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        listed = self._remote.get_workflow(workflow).get_runs(
            event="workflow_dispatch", created=created, exclude_pull_requests=True
        )
        runs = parse.each(parse.workflow_run, listed)
        return list({run.id: run for run in runs}.values())  # a new run shifts the pages

    def running(self) -> list[WorkflowRun]:
        """The newest hundred, of any workflow."""
        listed = self._remote.get_workflow_runs(status="in_progress").get_page(0)
        return parse.each(parse.workflow_run, listed)

    def run(self, run: int) -> WorkflowRun:
        return parse.one(parse.workflow_run, self._remote.get_workflow_run(run).complete())

    def jobs(self, run: int) -> list[WorkflowJob]:
        """Those of the newest attempt."""
        return list(self._linked(run).jobs())

    def cancel(self, run: int) -> bool:
        """False when it cannot be cancelled now: it has ended, or is not queued yet."""
        try:  # PyGithub's method gives False for an outage too
            self._send("POST", f"{self._remote.url}/actions/runs/{run}/cancel")
        except Refused as error:
            if error.status != 409:
                raise
            return False
        return True

    def artifacts(self, run: int) -> list[Artifact]:
        return list(self._linked(run).get_artifacts())

    def _linked(self, run: int) -> RemoteRun:
        """PyGithub would spend a request to learn these addresses."""
        url = f"{self._remote.url}/actions/runs/{run}"
        links = {"jobs_url": f"{url}/jobs", "artifacts_url": f"{url}/artifacts"}
        return RemoteRun(self._remote.requester, attributes=links)

    def download(self, artifact: int, into: Path, max_bytes: int) -> str:
        """Streams an artifact to a file and returns its SHA-256."""
        headers, _ = self._send("GET", f"{self._remote.url}/actions/artifacts/{artifact}/zip")
        if not (location := headers.get("location")):
            raise Transient(f"GitHub gave no address for artifact {artifact}")
        digest, deadline = hashlib.sha256(), time.monotonic() + DOWNLOAD_SECONDS
        try:
            # The address is signed, and the store rejects credentials: ours, or those of .netrc.
            reply = requests.get(location, auth=lambda r: r, stream=True, timeout=TIMEOUT_SECONDS)
            with reply, into.open("wb") as file:
                if reply.status_code != 200:
                    raise Transient(f"the artifact store answered {reply.status_code}")
                for chunk in reply.iter_content(CHUNK_BYTES):
                    if file.tell() + len(chunk) > max_bytes:
                        raise TooLarge(f"artifact {artifact} is over {max_bytes:,} bytes")
                    if time.monotonic() > deadline:
                        raise Transient(f"artifact {artifact} took over {DOWNLOAD_SECONDS} s")
                    digest.update(chunk)
                    file.write(chunk)
        except requests.RequestException as error:
            # Its text would put the signed address in a log.
            raise Transient(f"downloading artifact {artifact}: {type(error).__name__}") from None
        return digest.hexdigest()
