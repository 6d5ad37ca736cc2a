"""Where a run stands, as the values of the templates for its check and for `status`."""

from typing import Any

import sqlalchemy as sa

from passblame.service import urls
from passblame.service.context import Turn
from passblame.service.runs.cells import cells_of
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.store.model import JobState, Run


def status_of(db: sa.Connection, turn: Turn, run: Run) -> dict[str, Any]:
    jobs = [
        {
            "cell": cell.name,
            "role": step.role.value,
            "shard": step.shard or None,
            "state": step.job.state.value,
            "over": step.job.state.over,
            "error": step.job.error,
            "url": step.job.url,
        }
        for cell in cells_of(db, turn.service.database, run)
        for step in cell.steps
    ]
    return {
        "state": run.state.value,
        "phase": run.phase.value,
        "head": run.head_commit,
        "base": run.base_commit,
        "reason": run.reason,
        "verdict": StoredVerdict.load(run.outcome).status if run.outcome else None,
        "filtered": run.filter is not None,
        "jobs": jobs,
        "jobs_done": sum(bool(job["over"]) for job in jobs),
        "any_running": any(job["state"] == JobState.RUNNING for job in jobs),
        "url": urls.run_url(turn.settings, turn.repository, run.id),
    }
