"""One turn of a regression: obeys the commands on its issue, and makes the issue say what is so."""

import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from passblame.bisection.target import Sight
from passblame.compare.identity import by_name
from passblame.github.model import IssueState
from passblame.service import bisections, urls
from passblame.service.publish import comments, issues, posts
from passblame.service.repo_config import run_config
from passblame.service.schedules import state
from passblame.service.schedules.tracked import TrackedFinding
from passblame.service.schedules.tracking import ids_of, tracked_in
from passblame.service.subject_turn import SubjectTurn
from passblame.store import history, rows
from passblame.store.model import CellRun, Regression, RegressionState, Subject
from passblame.store.retention import DAY

NEW_ISSUES_A_DAY = 10  # in one repository; the others wait, and get none if they are fixed by then
_ISSUE_STATES = {
    RegressionState.OPEN: IssueState.REOPENED,
    RegressionState.FIXED: IssueState.COMPLETED,
    RegressionState.GONE: IssueState.NOT_PLANNED,
    RegressionState.ACCEPTED: IssueState.NOT_PLANNED,
}
# What a place in the grid shows when its shards differ, the weightiest first.
_MARKS = ("wrong", "older", "broken", "fixed", "gone", "right")
_MARK_OF = {Sight.RIGHT: "fixed", Sight.ABSENT: "gone"}


def show(turn: SubjectTurn) -> None:
    with turn.read() as db:
        it = rows.regressions.get(db, subject_id=turn.subject.id)
        values = _values(db, turn, it)
    is_open = it.state is RegressionState.OPEN
    if is_open and it.posted_at is None and not _may_post(turn):
        return
    head, foot = (issues.say(turn, f"regression-{part}.md", **values) for part in ("head", "foot"))
    body = "\n\n".join(filter(None, [head, it.culprit, it.evidence.strip(), foot]))
    earlier = posts.known(turn, issues.KEY)
    post = issues.show(turn, f"finding {turn.subject.key}", it.title, body, is_open)
    with turn.write() as db:
        if post:
            rows.regressions.change(db, it, number=post.id, url=post.url)
            turn.subject = rows.subjects.change(db, turn.subject, details={"number": post.id})
        if is_open and _bisects_by_itself(db, it):  # with or without an issue
            bisections.ask(db, turn, it.run_id, ids_of(turn.subject, it)[-1], f"run-{it.run_id}")
    if post is None:
        return
    if number := it.turn.get("number"):
        text = issues.say(turn, "regression-turn.md", **values)
        # An issue that is only now made has nothing to come back from.
        issues.show_change(turn, post.id, number, _ISSUE_STATES[it.state], text, told=not earlier)
    comments.show_replies(turn)


def _may_post(turn: SubjectTurn) -> bool:
    now = time.time()
    with turn.write() as db:
        known = [each for _, each in history.regressions(db, turn.repository.id)]
        today = sorted(
            each.posted_at for each in known if each.posted_at and each.posted_at > now - DAY
        )
        if len(today) >= NEW_ISSUES_A_DAY:
            turn.again_in(today[0] + DAY - now)
            return False
        own = next(each for each in known if each.subject_id == turn.subject.id)
        rows.regressions.change(db, own, posted_at=now)
    return True


def _bisects_by_itself(db: sa.Connection, it: Regression) -> bool:
    if it.culprit is not None or (run := rows.runs.find(db, id=it.run_id)) is None:
        return False
    schedule = run_config(run.config).schedule(rows.subjects.get(db, id=run.subject_id).key)
    return schedule is not None and schedule.bisect


def _values(db: sa.Connection, turn: SubjectTurn, it: Regression) -> dict[str, Any]:
    tracked, run = tracked_in(it), rows.runs.find(db, id=it.run_id)
    ids = sorted({each.schedule for each in tracked.values()})
    schedules = filter(None, (rows.subjects.find(db, id=id) for id in ids))
    return {
        "id": turn.subject.key,
        "state": it.state.value,
        "turn": {"commit": None, "by": None, "reason": None} | it.turn,
        "first_bad": run and run.head_commit,
        "last_good": run and run.base_commit,
        "since": time.strftime("%Y-%m-%d", time.gmtime(it.opened_at)),
        "cell_count": sum(each.sight is Sight.WRONG for each in tracked.values()),
        "grids": [_grid(db, turn, each, tracked) for each in schedules if each.open],
        "url": urls.run_url(turn.settings, turn.repository, it.run_id) if run else None,
    }


def _grid(
    db: sa.Connection, turn: SubjectTurn, schedule: Subject, tracked: Mapping[str, TrackedFinding]
) -> dict[str, Any]:
    """Machines down, compilers across."""
    places: dict[tuple[str, str], list[tuple[str, str | None]]] = {}
    for last in history.latest_runs(db, schedule):
        mark = _mark(db, turn, last, tracked.get(f"{schedule.id}/{last.cell}"))
        version = last.compiler_version if last.column.endswith(" latest") else None
        places.setdefault((last.row, last.column), []).append((mark, version))

    def place(row: str, column: str) -> dict[str, str | None]:
        shards = places.get((row, column))
        mark, version = min(shards, key=lambda e: _MARKS.index(e[0])) if shards else (None, None)
        return {"mark": mark, "version": version}

    columns = list(dict.fromkeys(column for _, column in places))
    return {
        "schedule": schedule.key,
        "url": urls.schedule_url(turn.settings, turn.repository, schedule.id),
        "stopped": state.is_stopped(schedule),
        "columns": columns,
        "rows": [
            {"name": row, "places": [place(row, column) for column in columns]}
            for row in dict.fromkeys(row for row, _ in places)
        ],
    }


def _mark(db: sa.Connection, turn: SubjectTurn, last: CellRun, found: TrackedFinding | None) -> str:
    """A broken run hides no fault, and shows nothing to be right."""
    if found and found.sight is Sight.WRONG:
        return "wrong"
    if not found and by_name(turn.subject.key) in map(by_name, state.last_findings(db, last)):
        return "older"
    if last.broken is not None:
        return "broken"
    return _MARK_OF[found.sight] if found else "right"
