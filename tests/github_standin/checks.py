"""Check runs and commit statuses."""

from dataclasses import dataclass, field

from tests.github_standin import shapes
from tests.github_standin.pulls import act
from tests.github_standin.routing import Failure, need, route

CONCLUSIONS = [
    "action_required",
    "cancelled",
    "failure",
    "neutral",
    "success",
    "skipped",
    "timed_out",
]


@dataclass(eq=False)
class Check:
    repo: object = field(repr=False)
    id: int
    name: str
    head_sha: str
    external_id: str = ""
    status: str = "queued"
    conclusion: str | None = None
    title: str | None = None
    summary: str | None = None
    details_url: str | None = None
    annotations: list = field(default_factory=list)
    actions: list = field(default_factory=list)
    history: list = field(default_factory=list, repr=False)  # (status, title) after each write

    @property
    def hub(self):
        return self.repo.hub

    @act
    def rerun(self, by="maintainer"):
        """Presses GitHub's own link."""
        self.repo.emit("check_run", "rerequested", by, check_run=self.json())

    @act
    def press(self, label, by="maintainer"):
        """Presses one of the buttons that the bot put there."""
        (button,) = [action for action in self.actions if action["label"] == label]
        pressed = {"identifier": button["identifier"]}
        self.repo.emit(
            "check_run", "requested_action", by, check_run=self.json(), requested_action=pressed
        )

    @act
    def rerun_all(self, by="maintainer"):
        self.repo.emit("check_suite", "rerequested", by, check_suite=self._suite())

    def write(self, body):
        output = body.get("output", {})
        annotations, actions = output.get("annotations", []), body.get("actions", self.actions)
        need(not output or {"title", "summary"} <= output.keys(), "title and summary are required")
        need(len(output.get("summary", "").encode()) <= 65_535, "summary is too long")
        need(len(annotations) <= 50, "No more than 50 annotations are allowed")
        need(body.get("conclusion", "success") in CONCLUSIONS, "conclusion is not valid")
        need(body.get("status") != "completed" or "conclusion" in body, "conclusion is missing")
        for item in annotations:
            need(item["start_line"] >= 1 and item["message"], "annotation is not valid")
            need(len(item.get("title", "")) <= 255, "annotation title is too long")
            need(len(item["message"].encode()) <= 65_536, "annotation message is too long")
        for action in actions:
            need(max(len(action["label"]), len(action["identifier"])) <= 20, "label is too long")
            need(len(action["description"]) <= 40, "description is too long")
        for name in ("external_id", "status", "conclusion", "details_url"):
            setattr(self, name, body.get(name, getattr(self, name)))
        if self.conclusion:  # a check run that has concluded does not open again
            self.status = "completed"
        if output:
            self.title, self.summary = output["title"], output["summary"]
        self.annotations += annotations
        self.actions = actions
        self.history.append((self.status, self.title))

    def _suite(self):
        return {
            **shapes.ids(self.repo.id),
            **dict.fromkeys(["after", "before", "head_branch"]),
            **dict.fromkeys(["created_at", "updated_at"], shapes.LONG_AGO),
            "app": shapes.app(self.hub),
            "url": f"{self.repo.api_url}/check-suites/{self.repo.id}",
            "check_runs_url": f"{self.repo.api_url}/check-suites/{self.repo.id}/check-runs",
            "status": self.status,
            "conclusion": self.conclusion,
            "head_sha": self.head_sha,
            "head_commit": shapes.short_commit(self.head_sha),
            "latest_check_runs_count": 1,
            "pull_requests": [],
        }

    def json(self):
        url = f"{self.repo.api_url}/check-runs/{self.id}"
        return {
            **shapes.ids(self.id),
            **{name: getattr(self, name) for name in ("name", "head_sha", "external_id")},
            "status": self.status,
            "conclusion": self.conclusion,
            "url": url,
            "html_url": f"{self.repo.html_url}/runs/{self.id}",
            "details_url": self.details_url or self.repo.html_url,
            "started_at": shapes.LONG_AGO,
            "completed_at": shapes.LONG_AGO if self.conclusion else None,
            "output": {
                "title": self.title,
                "summary": self.summary,
                "text": None,
                "annotations_count": len(self.annotations),
                "annotations_url": f"{url}/annotations",
            },
            "check_suite": self._suite(),
            "app": shapes.app(self.hub),
            "pull_requests": [],  # as it is for forks
        }


@route("POST", "/statuses/{sha}", "statuses", "Status", status=201)
def create_status(call, sha):
    body, description = call.body, call.body.get("description") or ""
    need(call.repo.git.resolve(sha) == sha, f"No commit found for SHA: {sha}")
    need(body["state"] in ("error", "failure", "pending", "success"), "state is not valid")
    need(len(description) <= 140, "description is too long (maximum is 140 characters)")
    need(max(description, default="") <= "\uffff", "description doesn't accept 4-byte Unicode")
    call.repo.statuses.setdefault(sha, []).append(body)
    return {
        **shapes.ids(call.hub.new_id()),
        **dict.fromkeys(["avatar_url", "description", "target_url"]),
        **dict.fromkeys(["created_at", "updated_at"], shapes.LONG_AGO),
        **body,
        "url": f"{call.repo.api_url}/statuses/{sha}",
        "creator": shapes.user(call.hub, call.caller.login),
    }


def _only_apps(call):
    if call.caller.kind != "installation":
        raise Failure(403, "You must authenticate via a GitHub App.")


@route("POST", "/check-runs", "checks", "CheckRun", status=201)
def create_check(call):
    _only_apps(call)
    sha = call.body["head_sha"]
    need(call.repo.git.resolve(sha) == sha, f"No commit found for SHA: {sha}")
    check = Check(call.repo, call.hub.new_id(), call.body["name"], sha)
    check.write(call.body)
    call.repo.checks[check.id] = check
    return check.json()


@route("PATCH", "/check-runs/{id}", "checks", "CheckRun")
def update_check(call, id):
    _only_apps(call)
    check = call.find(call.repo.checks, id)
    check.write(call.body)
    return check.json()


@route("GET", "/check-runs/{id}/annotations", "checks", "CheckAnnotation")
def list_annotations(call, id):
    blank = dict.fromkeys(["start_column", "end_column", "title", "raw_details"])
    annotations = call.page(call.find(call.repo.checks, id).annotations)
    return [{**blank, **item, "blob_href": call.repo.html_url} for item in annotations]


@route("GET", "/commits/{sha}/check-runs", "checks", "CheckRun", key="check_runs")
def list_checks(call, sha):
    checks = [
        check
        for check in call.repo.checks.values()
        if check.head_sha == sha and call.query.get("check_name", check.name) == check.name
    ]
    if call.query.get("filter") != "all":
        checks = list({check.name: check for check in checks}.values())
    return [check.json() for check in call.page(checks[::-1])]
