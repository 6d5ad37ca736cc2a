"""Workflow runs and their artifacts."""

import hashlib
import time
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import requests

from passblame.github import parse
from passblame.github.comments import timestamp
from passblame.github.errors import Refused, TooLarge, Transient
from passblame.github.model import Artifact, WorkflowJob, WorkflowRun
from passblame.github.transport import TIMEOUT_SECONDS, Api

DOWNLOAD_SECONDS = 600
CHUNK_BYTES = 1 << 16


class Actions:
    def __init__(self, api: Api) -> None:
        self._api = api

    def workflow_state(self, workflow: str) -> str:
        """`active`, or how it was disabled. `workflow` is a file name."""
        return self._api.get(f"/actions/workflows/{quote(workflow)}").read(
            lambda data: str(data["state"])
        )

    def dispatch(self, workflow: str, ref: str, inputs: dict[str, str]) -> int | None:
        """The new run's id, where GitHub tells it. Repeating this starts a second run."""
        path = f"/actions/workflows/{quote(workflow)}/dispatches"
        body = {"ref": ref, "inputs": inputs}
        try:
            reply = self._api.write("POST", path, body | {"return_run_details": True})
        except Refused as error:
            if "return_run_details" not in str(error):
                raise
            reply = self._api.write("POST", path, body)  # a server from before that option
        return reply.read(lambda data: int(data["workflow_run_id"]) if data else None)

    def dispatched_runs(self, workflow: str, since: datetime) -> list[WorkflowRun]:
        """Newest first, and at most 1,000. A new run can take a while to be listed."""
        runs = self._api.pages(
            f"/actions/workflows/{quote(workflow)}/runs",
            parse.workflow_run,
            "workflow_runs",
            event="workflow_dispatch",
            created=f">={timestamp(since)}",
            exclude_pull_requests="true",
        )
        return list({run.id: run for run in runs}.values())  # a new run shifts the pages

    def run(self, run: int) -> WorkflowRun:
        return self._api.get(f"/actions/runs/{run}").read(parse.workflow_run)

    def jobs(self, run: int) -> list[WorkflowJob]:
        """Those of the newest attempt."""
        return list(self._api.pages(f"/actions/runs/{run}/jobs", parse.workflow_job, "jobs"))

    def cancel(self, run: int) -> bool:
        """False when it cannot be cancelled now: it has ended, or is not queued yet."""
        try:
            self._api.write("POST", f"/actions/runs/{run}/cancel")
        except Refused as error:
            if error.status != 409:
                raise
            return False
        return True

    def artifacts(self, run: int) -> list[Artifact]:
        return list(self._api.pages(f"/actions/runs/{run}/artifacts", parse.artifact, "artifacts"))

    def download(self, artifact: int, into: Path, max_bytes: int) -> str:
        """Streams an artifact to a file and returns its SHA-256."""
        location = self._api.get(f"/actions/artifacts/{artifact}/zip").headers.get("location")
        if not location:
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
