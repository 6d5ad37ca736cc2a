"""The shipped workflows: filling them in, and checking a repository's copy."""

import json
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import yaml

from passblame.setup.diagnosis import Note, fail, ok, warn
from passblame.setup.origin import Pin

FOLDER = ".github/workflows"
JOB_WORKFLOW, TRIAGE_WORKFLOW = "passblame-job.yml", "passblame-triage.yml"
_SECRET = re.compile(r"\$\{\{[^}]*\bsecrets\b")


def shipped(name: str) -> str:
    return (files("passblame") / "workflows" / name).read_text(encoding="utf-8")


def pinned(name: str, pin: Pin) -> str:
    text = shipped(name)
    for variable, value in (("PASSBLAME_GIT_URL", pin.url), ("PASSBLAME_COMMIT", pin.commit)):
        text = text.replace(f'{variable}: ""', f"{variable}: {json.dumps(value)}")
    return text


def check_workflow(where: str, data: bytes, own: Pin, is_job: bool = True) -> Iterator[Note]:
    """People edit their copy, so this looks for what must hold rather than for the same text."""
    try:
        workflow = yaml.safe_load(data)
        problems = [*_pin_problems(where, workflow, own), *_safety_problems(where, workflow)]
        if is_job and _contract(workflow) != _contract(yaml.safe_load(shipped(JOB_WORKFLOW))):
            problems.append(fail("workflow_differs", where))
        if not is_job and "merge_group" not in _triggers(workflow):
            problems.append(warn("workflow_no_merge_group", where))
    except yaml.YAMLError as error:
        problems = [fail("workflow_unreadable", where, " ".join(str(error).split()))]
    except (AttributeError, KeyError, TypeError, RecursionError):
        problems = [fail("workflow_differs", where)]
    yield from problems or [ok("workflow", where)]


def starts_bare(data: bytes) -> bool:
    """Whether its jobs have only what the config installs, on one of GitHub's own machines."""
    try:
        workflow = yaml.safe_load(data)
        own_steps = len(_steps(workflow)) > len(_steps(yaml.safe_load(shipped(TRIAGE_WORKFLOW))))
        return _hosted(workflow) and not own_steps
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, RecursionError):
        return False  # `check_workflow` says why


def _hosted(workflow: Any) -> bool:
    jobs = workflow["jobs"].values()
    return all(str(j.get("runs-on")).startswith("ubuntu-") and "container" not in j for j in jobs)


def _triggers(workflow: Any) -> Any:
    return workflow.get("on") or workflow[True]  # YAML 1.1 reads `on` as true


def _steps(workflow: Any) -> list[Any]:
    return [step for job in workflow["jobs"].values() for step in job.get("steps", ())]


def _contract(workflow: Any) -> object:
    """What the `actions` engine relies on."""
    uploads = [step for step in _steps(workflow) if "upload-artifact" in step.get("uses", "")]
    names = [step.get("with", {}).get("name", "") for step in uploads]
    ours = [name for name in names if name.startswith("passblame-")]
    return workflow["run-name"], set(_triggers(workflow)["workflow_dispatch"]["inputs"]), ours


def _pin_problems(where: str, workflow: Any, own: Pin) -> Iterator[Note]:
    variables = workflow.get("env", {})
    commit = str(variables.get("PASSBLAME_COMMIT"))
    if not variables.get("PASSBLAME_GIT_URL") or not re.fullmatch("[0-9a-f]{40}", commit):
        yield fail("workflow_unpinned", where)
    elif own.commit and commit != own.commit:
        yield warn("workflow_other_commit", where, commit, own.commit)
    if Pin(str(variables.get("PASSBLAME_GIT_URL"))).needs_key:
        yield (fail if _hosted(workflow) else warn)("workflow_needs_key", where)


def _safety_problems(where: str, workflow: Any) -> Iterator[Note]:
    jobs = workflow["jobs"].values()
    granted = [job.get("permissions", workflow.get("permissions")) for job in jobs]
    # With no `permissions`, the repository's default applies, and that may be to write.
    if any(grant is None or "write" in str(grant) for grant in granted):
        yield fail("workflow_can_write", where)
    if _SECRET.search(yaml.safe_dump(workflow, width=10**6)):
        yield fail("workflow_has_secrets", where)
    if any(step.get("uses", "").startswith("actions/cache") for step in _steps(workflow)):
        yield fail("workflow_has_cache", where)
