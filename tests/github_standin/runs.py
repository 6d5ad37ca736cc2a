"""Actions runs, which a `Runner` executes or a test finishes by hand."""

import base64
import gzip
import hashlib
import io
import time
import zipfile
from dataclasses import dataclass, field

from tests.github_standin import shapes
from tests.github_standin import workflow as language
from tests.github_standin.git import files_of
from tests.github_standin.pulls import act


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@dataclass(eq=False)
class Artifact:
    """Change `data` or `size` afterwards for a download that is not what was announced."""

    run: "Run" = field(repr=False)
    id: int
    name: str
    data: bytes = field(repr=False)
    expired: bool = False

    def __post_init__(self):
        self.size = len(self.data)
        self.digest = f"sha256:{hashlib.sha256(self.data).hexdigest()}"

    def json(self):
        url = f"{self.run.repo.api_url}/actions/artifacts/{self.id}"
        return {
            **shapes.ids(self.id),
            **dict.fromkeys(["created_at", "updated_at", "expires_at"], shapes.LONG_AGO),
            "name": self.name,
            "size_in_bytes": self.size,
            "url": url,
            "archive_download_url": f"{url}/zip",
            "expired": self.expired,
            "digest": self.digest,
        }


class Run:
    def __init__(self, repo, path, branch, actor, inputs=None, event="workflow_dispatch", **github):
        self.repo, self.hub, self.id = repo, repo.hub, repo.hub.new_id()
        self.path, self.branch, self.actor, self.event = path, branch, actor, event
        self.inputs = inputs or {}
        self.head_sha = repo.head(branch)
        self.workflow = language.load(repo.git.read(self.head_sha, path))
        self.job = language.only_job(self.workflow)
        self.html_url = f"{repo.html_url}/actions/runs/{self.id}"
        self.created_at = time.time()
        self.listed_at = self.created_at + self.hub.listing_delay
        self.artifacts, self.attempt = [], 0
        self.log, self.step_summary = "", ""
        self.github = github
        self._queue()
        self.title = self.expand(self.workflow.get("run-name", self.workflow["name"]))
        labels = self.expand(self.job["runs-on"])
        self.labels = [labels] if isinstance(labels, str) else labels
        repo.runs[self.id] = self
        self._emit("requested", "queued")

    def __repr__(self):
        return f"<Run {self.id} {self.title!r} {self.conclusion or self.status}>"

    def _queue(self):
        self.attempt += 1
        self.job_id = self.hub.new_id()
        self.status, self.conclusion, self.runner, self.steps = "queued", None, None, []
        self.queued_at, self.picked_up_at, self.ended_at = time.time(), None, None
        self.cancel_requested = self.executing = False

    @property
    def spec(self):
        """The `JobSpec` that the bot sent."""
        from passblame.spec import from_json

        return from_json(gzip.decompress(base64.b64decode(self.inputs["spec"])).decode())

    def expand(self, value, **more):
        github = {"repository": self.repo.name, "run_attempt": self.attempt, **self.github}
        github |= {"run_id": self.id, "server_url": self.hub.url, **more.pop("github", {})}
        return language.expand(value, {"inputs": self.inputs, "github": github, **more})

    @act
    def pick_up(self, runner="runner-1"):
        if self.status == "queued":
            self.status, self.runner, self.picked_up_at = "in_progress", runner, time.time()
            self._emit("in_progress", "in_progress")

    @act
    def upload(self, results, name=None):
        """`results` is an archive's bytes, a folder, or a dict of files."""
        if not isinstance(results, bytes):
            results = zipped(results if isinstance(results, dict) else files_of(results))
        if name is None:
            (step,) = [s for s in self.job["steps"] if "upload-artifact" in s.get("uses", "")]
            name = self.expand(step["with"]["name"])
        artifact = Artifact(self, self.hub.new_id(), name, results)
        self.artifacts.append(artifact)
        self.repo.artifacts[artifact.id] = artifact
        return artifact

    @act
    def finish(self, results=None, conclusion="success"):
        """Returns the artifact. A run that has already ended, as by a cancel, stays as it is."""
        if self.status == "completed":
            return None
        self.pick_up()
        artifact = None if results is None else self.upload(results)
        self.end(conclusion)
        return artifact

    @act
    def fail(self, step):
        self.steps.append((step, "failure"))
        self.finish(conclusion="failure")

    @act
    def lose(self):
        """The runner stops answering in the middle of a step."""
        self.steps.append(("Run the job", None))
        self.finish(conclusion="failure")

    @act
    def time_out(self):
        """GitHub calls this `cancelled` too: only the job's length tells."""
        self.pick_up()
        self.picked_up_at -= 60 * self.expand(self.job["timeout-minutes"])
        self.end("cancelled")

    @act
    def cancel(self):
        self.cancel_requested = True
        if not self.executing:
            self.end("cancelled")

    @act
    def rerun(self):
        self._queue()

    @act
    def end(self, conclusion):
        if self.status != "completed":
            self.status, self.conclusion, self.ended_at = "completed", conclusion, time.time()
            self._emit("completed", "completed")

    def _emit(self, run_action, job_action):
        if self.conclusion != "startup_failure":
            self.repo.emit("workflow_job", job_action, self.actor, workflow_job=self.job_json())
        fields = {"workflow_run": self.json(), "workflow": workflow_json(self.repo, self.path)}
        self.repo.emit("workflow_run", run_action, self.actor, **fields)

    def json(self):
        url, repository = self._url(), shapes.repository(self.repo)
        return {
            **shapes.ids(self.id),
            **shapes.links(url, "jobs logs check_suite artifacts cancel rerun workflow"),
            **dict.fromkeys(["actor", "triggering_actor"], shapes.user(self.hub, self.actor)),
            **dict.fromkeys(["repository", "head_repository"], repository),
            **dict.fromkeys(["run_number", "check_suite_id", "workflow_id"], self.id),
            **{name: getattr(self, name) for name in ("path", "event", "status", "conclusion")},
            "name": self.title,
            "display_title": self.title,
            "head_branch": self.branch,
            "head_sha": self.head_sha,
            "head_commit": shapes.short_commit(self.head_sha),
            "check_suite_node_id": f"S_{self.id}",
            "run_attempt": self.attempt,
            "previous_attempt_url": None,
            "url": url,
            "html_url": self.html_url,
            "pull_requests": [],
            "created_at": shapes.stamp(self.created_at),
            "run_started_at": shapes.stamp(self.queued_at),
            "updated_at": shapes.stamp(self.ended_at or self.queued_at),
        }

    def job_json(self):
        return {
            **shapes.ids(self.job_id),
            **shapes.links(self._url(), "check_run html"),
            **dict.fromkeys(["runner_group_id", "runner_group_name"]),
            **{name: getattr(self, name) for name in ("status", "conclusion", "labels")},
            "name": next(iter(self.workflow["jobs"])),
            "workflow_name": self.workflow["name"],
            "url": f"{self.repo.api_url}/actions/jobs/{self.job_id}",
            "run_id": self.id,
            "run_url": self._url(),
            "run_attempt": self.attempt,
            "head_sha": self.head_sha,
            "head_branch": self.branch,
            "runner_id": 1 if self.runner else None,
            "runner_name": self.runner,
            "created_at": shapes.stamp(self.queued_at),
            "started_at": shapes.stamp(self.picked_up_at or self.queued_at),
            "completed_at": shapes.stamp(self.ended_at),
            "steps": [
                {
                    **dict.fromkeys(["started_at", "completed_at"]),
                    "name": name,
                    "number": number,
                    "status": "completed" if conclusion else "in_progress",
                    "conclusion": conclusion,
                }
                for number, (name, conclusion) in enumerate(self.steps, 1)
            ],
        }

    def _url(self):
        return f"{self.repo.api_url}/actions/runs/{self.id}"


def workflow_json(repo, path):
    return {
        **shapes.ids(repo.id),
        **shapes.links(repo.html_url, "html badge"),
        **dict.fromkeys(["created_at", "updated_at"], shapes.LONG_AGO),
        "name": path,
        "path": path,
        "state": "active",
        "url": f"{repo.api_url}/actions/workflows/{repo.id}",
    }
