"""The routes of Actions."""

import json
import time
from datetime import datetime

from tests.github_standin import shapes
from tests.github_standin import workflow as language
from tests.github_standin.routing import Failure, need, route
from tests.github_standin.runs import Run, workflow_json

MAX_INPUTS = 10  # Enterprise Server's limit


def _workflow(call, name):
    path = f".github/workflows/{name}"
    if (text := call.repo.git.read(call.repo.head(), path)) is None:
        raise Failure(404, "Not Found")
    return path, language.load(text)


@route("GET", "/actions/workflows/{name}", "actions", "Workflow")
def get_workflow(call, name):
    return workflow_json(call.repo, _workflow(call, name)[0])


@route("POST", "/actions/workflows/{name}/dispatches", "actions", "WorkflowDispatchResponse")
def dispatch(call, name):
    hub, (path, workflow) = call.hub, _workflow(call, name)
    inputs, ref = call.body.get("inputs", {}), call.body["ref"].removeprefix("refs/heads/")
    if hub.dispatch_answer == 422:
        need("return_run_details" not in call.body, '"return_run_details" is not a permitted key.')
    need(
        "workflow_dispatch" in workflow["on"], "Workflow does not have 'workflow_dispatch' trigger"
    )
    need(f"refs/heads/{ref}" in call.repo.git.refs, f"No ref found for: {ref}")
    declared = (workflow["on"]["workflow_dispatch"] or {}).get("inputs", {})
    unknown = sorted(inputs.keys() - declared.keys())
    need(not unknown, f"Unexpected inputs provided: {json.dumps(unknown)}")
    for key, input in declared.items():
        need(inputs.get(key) or not input.get("required"), f"Required input '{key}' not provided")
    need(all(isinstance(value, str) for value in inputs.values()), "Invalid value for input")
    need(len(inputs) <= MAX_INPUTS and len(json.dumps(inputs)) <= 65_535, "inputs are too large.")
    run = Run(call.repo, path, ref, call.caller.login, inputs)
    if hub.on_dispatch:
        hub.in_background(hub.on_dispatch, run)
    if hub.dispatch_answer != 200 or not call.body.get("return_run_details"):
        raise Failure(204)
    return {"workflow_run_id": run.id, "run_url": run.json()["url"], "html_url": run.html_url}


@route("GET", "/actions/workflows/{name}/runs", "actions", "WorkflowRun", key="workflow_runs")
def list_runs(call, name):
    path, query = _workflow(call, name)[0], call.query
    since = datetime.fromisoformat(query.get("created", shapes.LONG_AGO).removeprefix(">="))
    runs = [
        run
        for run in reversed(call.repo.runs.values())
        if run.path == path
        and since.timestamp() <= run.created_at
        and run.listed_at <= time.time()
        and query.get("event", run.event) == run.event
    ]
    return [run.json() for run in call.page(runs[:1000])]


@route("GET", "/actions/runs", "actions", "WorkflowRun", key="workflow_runs")
def list_all_runs(call):
    runs = [run for run in call.repo.runs.values() if run.status == call.query["status"]]
    return [run.json() for run in call.page(runs[::-1])]


@route("GET", "/actions/runs/{id}", "actions", "WorkflowRun")
def get_run(call, id):
    return call.find(call.repo.runs, id).json()


@route("GET", "/actions/runs/{id}/jobs", "actions", "Job", key="jobs")
def list_jobs(call, id):
    run = call.find(call.repo.runs, id)
    return call.page([] if run.conclusion == "startup_failure" else [run.job_json()])


@route("POST", "/actions/runs/{id}/cancel", "actions", status=202)
def cancel_run(call, id):
    run = call.find(call.repo.runs, id)
    if run.status == "completed":
        raise Failure(409, "Cannot cancel a workflow run that is completed.")
    run.cancel()
    return {}


@route("GET", "/actions/runs/{id}/artifacts", "actions", "Artifact", key="artifacts")
def list_artifacts(call, id):
    return [item.json() for item in call.page(call.find(call.repo.runs, id).artifacts)]


@route("GET", "/actions/artifacts/{id}/zip", "actions")
def download_artifact(call, id):
    if call.find(call.repo.artifacts, id).expired:
        raise Failure(410, "Artifact has expired")
    raise Failure(302, headers={"Location": f"{call.hub.blob_url}/{call.repo.name}/{id}?sig=1"})
