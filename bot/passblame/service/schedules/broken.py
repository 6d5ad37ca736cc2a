"""A schedule that keeps breaking finds nothing, and so it gets an issue of its own."""

from typing import Any

from passblame.config import CONFIG_PATH
from passblame.github.model import IssueState
from passblame.service import urls
from passblame.service.publish import issues
from passblame.service.schedules import calendar
from passblame.service.subject_turn import SubjectTurn
from passblame.store import history, rows

BROKEN_RUNS = 3  # of one cell, in a row


def show(turn: SubjectTurn) -> None:
    subject = turn.subject
    cells = _broken_cells(turn) if subject.open else []
    stalled = subject.details.get("stalled") if subject.open else None
    troubled = bool(cells or stalled)
    # Odd while there is trouble: the first change opens the issue, the second closes it, and so on.
    changes = subject.details.get("trouble", 0)
    if troubled != bool(changes % 2):
        changes += 1
        with turn.write() as db:
            calendar.note(db, turn, trouble=changes)
    if not changes:
        return
    values = {
        "schedule": subject.key,
        "cells": cells,
        "runs": BROKEN_RUNS,
        "path": CONFIG_PATH,
        "mistakes": (stalled or {}).get("mistakes", []),
        "branch": (stalled or {}).get("branch"),
        "troubled": troubled,
        "removed": not subject.open,
        # A signed link changes daily, and a closed issue is to be left alone.
        "url": troubled and urls.schedule_url(turn.settings, turn.repository, subject.id),
    }
    title, body, comment = (
        issues.say(turn, f"trouble{part}", **values) for part in ("-title.txt", ".md", "-turn.md")
    )
    post = issues.show(turn, f"schedule {subject.key}", title, body, may_create=troubled)
    if post and changes > 1:
        state = IssueState.REOPENED if troubled else IssueState.COMPLETED
        issues.show_change(turn, post.id, changes, state, comment)


def _broken_cells(turn: SubjectTurn) -> list[dict[str, Any]]:
    found = []
    with turn.read() as db:
        for name in turn.subject.details.get("cells", ()):
            last = history.last_runs(db, turn.subject.id, name, BROKEN_RUNS)
            if len(last) == BROKEN_RUNS and all(each.broken is not None for each in last):
                job = rows.jobs.find(db, id=last[0].job_id)
                found.append({"name": name, "why": last[0].broken, "url": job and job.url})
    return found
