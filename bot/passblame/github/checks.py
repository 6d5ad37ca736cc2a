"""Commit statuses, which any credentials can set, and check runs, which need an App."""

from collections.abc import Callable
from dataclasses import replace

from passblame.github import parse
from passblame.github.events import RERUN_BUTTON
from passblame.github.model import Annotation, CheckRun, CheckState, StatusState
from passblame.github.parse import Json
from passblame.github.transport import Api

MAX_DESCRIPTION = 140
MAX_TITLE = 255
MAX_TEXT_BYTES = 65_535
MAX_MESSAGE_BYTES = 64_000
ANNOTATIONS_PER_REQUEST = 50


class Checks:
    def __init__(self, api: Api, app_id: Callable[[], int]) -> None:
        self._api = api
        self._app_id = app_id

    def set_status(
        self, sha: str, context: str, state: StatusState, description: str, url: str | None = None
    ) -> None:
        """Safe to repeat: a context shows its latest status."""
        # GitHub rejects a description that holds a character of four bytes, as most emoji are.
        plain = "".join(character for character in description if ord(character) <= 0xFFFF)
        body = {"context": context, "state": state, "description": _cut(plain, MAX_DESCRIPTION)}
        self._api.write("POST", f"/statuses/{sha}", body | ({"target_url": url} if url else {}))

    def find(self, sha: str, name: str, external_id: str) -> CheckRun | None:
        """This App's check run, for when `create` may or may not have happened."""
        runs = self._api.pages(
            f"/commits/{sha}/check-runs",
            parse.check_run,
            "check_runs",
            check_name=name,
            app_id=self._app_id(),
            filter="all",
        )
        ours = [run for run in runs if run.external_id == external_id]
        return max(ours, key=lambda run: run.id, default=None)

    def create(self, sha: str, name: str, external_id: str, state: CheckState) -> CheckRun:
        """GitHub shows the newest check run of a name, so a re-run is a new one."""
        annotations = _fitted(state.annotations)
        first, rest = annotations[:ANNOTATIONS_PER_REQUEST], annotations[ANNOTATIONS_PER_REQUEST:]
        body = {"name": name, "head_sha": sha, "external_id": external_id} | _body(state, first)
        check = self._api.write("POST", "/check-runs", body).read(parse.check_run)
        if rest:
            self._patch(check.id, state, rest)
        return check

    def update(self, check: int, state: CheckState) -> None:
        """Safe to repeat: GitHub appends annotations, so those that it has are left out."""
        annotations = _fitted(state.annotations)
        if annotations:
            posted = set(self._api.pages(f"/check-runs/{check}/annotations", _posted_key))
            annotations = [item for item in annotations if _key(item) not in posted]
        self._patch(check, state, annotations)

    def _patch(self, check: int, state: CheckState, annotations: list[Annotation]) -> None:
        for start in range(0, max(len(annotations), 1), ANNOTATIONS_PER_REQUEST):
            batch = annotations[start : start + ANNOTATIONS_PER_REQUEST]
            self._api.write("PATCH", f"/check-runs/{check}", _body(state, batch))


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


def _posted_key(data: Json) -> tuple[str, int, str, str]:
    return data["path"], data["start_line"], data["title"] or "", data["message"] or ""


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
