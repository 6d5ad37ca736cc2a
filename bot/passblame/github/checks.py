"""Commit statuses, which any credentials can set, and check runs, which need an App."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from github.CheckRun import CheckRun
from github.Commit import Commit
from github.GithubObject import NotSet
from github.PaginatedList import PaginatedList
from github.Repository import Repository

from passblame.github.errors import Refused
from passblame.github.events import RERUN_BUTTON
from passblame.github.model import Annotation, CheckState, StatusState
from passblame.github.parse import Json

T = TypeVar("T")

MAX_DESCRIPTION = 140
MAX_TITLE = 255
MAX_TEXT_BYTES = 65_535
MAX_MESSAGE_BYTES = 64_000
ANNOTATIONS_PER_REQUEST = 50


class Checks:
    def __init__(self, remote: Repository, app_id: Callable[[], int]) -> None:
        self._remote = remote
        self._app_id = app_id

    def set_status(
        self, sha: str, context: str, state: StatusState, description: str, url: str | None = None
    ) -> None:
        """Safe to repeat: a context shows its latest status."""
        # GitHub rejects a description that holds a character of four bytes, as most emoji are.
        plain = "".join(character for character in description if ord(character) <= 0xFFFF)
        named = {"sha": sha, "url": f"{self._remote.url}/commits/{sha}"}
        commit = Commit(self._remote.requester, attributes=named)
        commit.create_status(state, url or NotSet, _cut(plain, MAX_DESCRIPTION), context)

    def find(self, sha: str, name: str, external_id: str) -> CheckRun | None:
        """This App's check run, for when `create` may or may not have happened."""
        url = f"{self._remote.url}/commits/{sha}/check-runs"  # PyGithub's method has no `app_id`
        query = {"check_name": name, "app_id": self._app_id(), "filter": "all"}
        runs = PaginatedList(CheckRun, self._remote.requester, url, query, list_item="check_runs")
        ours = [run for run in runs if run.external_id == external_id]
        return max(ours, key=lambda run: run.id, default=None)

    def create(self, sha: str, name: str, external_id: str, state: CheckState) -> CheckRun:
        """GitHub shows the newest check run of a name, so a re-run is a new one."""
        annotations = _fitted(state.annotations)
        first, rest = annotations[:ANNOTATIONS_PER_REQUEST], annotations[ANNOTATIONS_PER_REQUEST:]
        create = partial(self._remote.create_check_run, name, sha, external_id=external_id)
        check = _write(create, state, first)
        if rest:
            self._patch(check.id, state, rest)
        return check

    def update(self, check: int, state: CheckState) -> None:
        """Safe to repeat: GitHub appends annotations, so those that it has are left out."""
        if annotations := _fitted(state.annotations):
            listed = self._remote.get_check_run(check).get_annotations()
            posted = {(a.path, a.start_line, a.title or "", a.message or "") for a in listed}
            annotations = [item for item in annotations if _key(item) not in posted]
        self._patch(check, state, annotations)

    def _patch(self, check: int, state: CheckState, annotations: list[Annotation]) -> None:
        for start in range(0, max(len(annotations), 1), ANNOTATIONS_PER_REQUEST):
            batch = annotations[start : start + ANNOTATIONS_PER_REQUEST]
            _write(self._remote.get_check_run(check).edit, state, batch)


def _write(send: Callable[..., T], state: CheckState, annotations: list[Annotation]) -> T:
    try:
        return send(**_body(state, annotations))
    except Refused as error:
        if error.status != 422:
            raise
    # Nothing was written, and the verdict matters more than the detail that GitHub rejects.
    return send(**_body(replace(state, summary=state.title, details_url=None), []))


def _cut(text: str, limit: int) -> str:
    """At most `limit` bytes, with an ellipsis where it was cut."""
    data = text.strip().encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    return data[: limit - len("…".encode())].decode(errors="ignore") + "…"


def _fitted(annotations: tuple[Annotation, ...]) -> list[Annotation]:
    fitted = (
        replace(
            item,
            line=max(item.line, 1),
            title=_cut(item.title, MAX_TITLE),
            message=_cut(item.message or item.title, MAX_MESSAGE_BYTES),
        )
        for item in annotations
    )
    return list({_key(item): item for item in fitted}.values())


def _key(item: Annotation) -> tuple[str, int, str, str]:
    return item.path, item.line, item.title, item.message


def _body(state: CheckState, annotations: list[Annotation]) -> Json:
    output: Json = {
        "title": _cut(state.title, MAX_TITLE),
        "summary": _cut(state.summary, MAX_TEXT_BYTES),
    }
    if annotations:
        output["annotations"] = [
            {
                "path": item.path,
                "start_line": item.line,
                "end_line": item.line,
                "annotation_level": item.level,
                "title": item.title,
                "message": item.message,
            }
            for item in annotations
        ]
    button = {"label": "Re-run", "description": "Run the tests again", "identifier": RERUN_BUTTON}
    body = {
        "status": state.status,
        "conclusion": state.conclusion,
        "details_url": state.details_url,
        "output": output,
        "actions": [button] if state.rerun_button else [],
    }
    return {name: value for name, value in body.items() if value is not None}
