"""Decides whether a subject's present state calls for a new run, and stops those it outdates."""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from passblame.config import Config, ConfigError, why_skipped
from passblame.service.runs import planning, verdicts
from passblame.service.runs.stored_verdict import Outcome
from passblame.service.subject_turn import Case
from passblame.store import rows
from passblame.store.model import Run, RunState


@dataclass(frozen=True)
class _Due:
    state: RunState
    reason: str | None = None
    outcome: Outcome | None = None


def follow(case: Case) -> None:
    change = case.change
    with case.look.read() as db:
        latest = case.latest(db)
    stands = latest is not None and _stands(case, latest)
    rerun = case.subject.rerun and not (stands and latest and latest.state is RunState.RUNNING)
    needed = change.open and (rerun or not stands)
    asleep = needed and not rerun and _dormant(case)
    due = _due(case, latest, rerun) if needed and not asleep else None
    with case.look.write() as db:
        _note(db, case, dormant=asleep or (needed and case.config is None))
        for run in case.runs(db, state=RunState.RUNNING):
            moved = run.head_commit != change.head or (run == latest and not stands)
            if moved or not change.open:
                planning.stop(db, case, run, RunState.ABANDONED)
        if stands and latest and latest.target != change.target:
            rows.runs.change(db, latest, target=change.target)
        if due and due.state is RunState.RUNNING:
            planning.begin(db, case, change.pull.updated_at.timestamp())
        elif due:
            run = planning.hold(db, case, due.state, due.reason)
            if due.outcome:
                verdicts.record(db, case, run, due.outcome)


def forget(case: Case) -> None:
    """Closes a subject that GitHub does not know. The resync wakes it if it is listed again."""
    with case.look.write() as db:
        case.update(db, open=False, fingerprint=None, updated_at=time.time())
        for run in case.runs(db, state=RunState.RUNNING):
            planning.stop(db, case, run, RunState.ABANDONED)


def _stands(case: Case, run: Run) -> bool:
    """Whether a run that was started is still about the right two commits."""
    if run.state.held or run.state is RunState.ABANDONED or run.head_commit != case.change.head:
        return False
    return run.target == case.change.target or run.base_commit == case.base


def _dormant(case: Case) -> bool:
    """An old pull request wakes for a push, or for a label where labels ask for runs."""
    subject, change = case.subject, case.change
    if not subject.dormant or subject.head_commit != change.head:
        return False
    by_label = isinstance(case.config, Config) and case.config.triggers.labels
    return not by_label or subject.fingerprint == change.fingerprint


def _due(case: Case, latest: Run | None, asked: bool) -> _Due | None:
    config = case.config
    if config is None:
        return None
    if isinstance(config, ConfigError):
        due = _Due(RunState.MISCONFIGURED, str(config), verdicts.of_mistakes(case, config))
    elif not asked and (reason := _why_skipped(case, config)):
        due = _Due(RunState.SKIPPED, reason)
    elif case.needs_approval:
        due = _Due(RunState.AWAITING_APPROVAL)
    else:
        planning.prepare(case)
        return _Due(RunState.RUNNING)
    held = (due.state, due.reason, case.change.head)
    if latest and (latest.state, latest.reason, latest.head_commit) == held:
        if latest.config != case.config_file:  # or each resync would come back to it
            with case.look.write() as db:
                rows.runs.change(db, latest, config=case.config_file)
        return None
    return due


def _why_skipped(case: Case, config: Config) -> str | None:
    pull, triggers = case.change.pull, config.triggers
    by_path = triggers.paths or triggers.ignore_paths
    paths = case.look.repo.changed_files(pull.number) if by_path else None
    return why_skipped(config, draft=pull.draft, labels=pull.labels, paths=paths)


def _note(db: sa.Connection, case: Case, dormant: bool) -> None:
    subject, change = case.subject, case.change
    seen: dict[str, object] = {"open": change.open, "head_commit": change.head}
    seen |= {"fingerprint": change.fingerprint, "updated_at": time.time()}
    # The listener writes these two as well, so they are written only when this look changes them.
    if subject.dormant != dormant:
        seen["dormant"] = dormant
    if subject.rerun:
        seen["rerun"] = False
    if subject.approved_commit != change.head:
        seen |= {"approved_commit": None, "approved_by": None}
    case.update(db, **seen)
