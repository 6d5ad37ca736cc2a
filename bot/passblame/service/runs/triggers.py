"""Decides whether a subject's present state calls for a new run, and stops those it outdates."""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from passblame.config import Config, ConfigError, why_skipped
from passblame.service.runs import planning, verdicts
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.service.subject_turn import SubjectTurn
from passblame.store import rows
from passblame.store.model import Run, RunState


@dataclass(frozen=True)
class _Due:
    state: RunState
    reason: str | None = None
    outcome: StoredVerdict | None = None


def follow(turn: SubjectTurn) -> None:
    proposal = turn.proposal
    with turn.read() as db:
        latest = turn.latest(db)
    stands = latest is not None and _stands(turn, latest)
    rerun = turn.subject.rerun and not (stands and latest and latest.state is RunState.RUNNING)
    needed = proposal.open and (rerun or not stands)
    asleep = needed and not rerun and _dormant(turn)
    due = _due(turn, latest, rerun) if needed and not asleep else None
    with turn.write() as db:
        _note(db, turn, dormant=asleep or (needed and turn.config is None))
        for run in turn.runs(db, state=RunState.RUNNING):
            moved = run.head_commit != proposal.head or (run == latest and not stands)
            if moved or not proposal.open:
                planning.stop(db, turn, run, RunState.ABANDONED)
        if stands and latest and latest.target != proposal.target:
            rows.runs.change(db, latest, target=proposal.target)
        if due and due.state is RunState.RUNNING:
            planning.begin(db, turn, proposal.pull.updated_at.timestamp())
        elif due:
            run = planning.hold(db, turn, due.state, due.reason)
            if due.outcome:
                verdicts.record(db, turn, run, due.outcome)


def forget(turn: SubjectTurn) -> None:
    """Closes a subject that GitHub does not know. The resync wakes it if it is listed again."""
    with turn.write() as db:
        turn.update(db, open=False, fingerprint=None, updated_at=time.time())
        for run in turn.runs(db, state=RunState.RUNNING):
            planning.stop(db, turn, run, RunState.ABANDONED)


def _stands(turn: SubjectTurn, run: Run) -> bool:
    """Whether a run that was started is still about the right two commits."""
    if run.state.held or run.state is RunState.ABANDONED or run.head_commit != turn.proposal.head:
        return False
    return run.target == turn.proposal.target or run.base_commit == turn.base


def _dormant(turn: SubjectTurn) -> bool:
    """An old pull request wakes for a push, or for a label where labels ask for runs."""
    subject, proposal = turn.subject, turn.proposal
    if not subject.dormant or subject.head_commit != proposal.head:
        return False
    by_label = isinstance(turn.config, Config) and turn.config.triggers.labels
    return not by_label or subject.fingerprint == proposal.fingerprint


def _due(turn: SubjectTurn, latest: Run | None, asked: bool) -> _Due | None:
    config = turn.config
    if config is None:
        return None
    if isinstance(config, ConfigError):
        due = _Due(RunState.MISCONFIGURED, str(config), verdicts.of_mistakes(turn, config))
    elif not asked and (reason := _why_skipped(turn, config)):
        due = _Due(RunState.SKIPPED, reason)
    elif turn.needs_approval:
        due = _Due(RunState.AWAITING_APPROVAL)
    else:
        planning.prepare(turn)
        return _Due(RunState.RUNNING)
    held = (due.state, due.reason, turn.proposal.head)
    if latest and (latest.state, latest.reason, latest.head_commit) == held:
        if latest.config != turn.config_file:  # or each resync would come back to it
            with turn.write() as db:
                rows.runs.change(db, latest, config=turn.config_file)
        return None
    return due


def _why_skipped(turn: SubjectTurn, config: Config) -> str | None:
    pull, triggers = turn.proposal.pull, config.triggers
    by_path = triggers.paths or triggers.ignore_paths
    paths = turn.repo.changed_files(pull.number) if by_path else None
    return why_skipped(config, draft=pull.draft, labels=pull.labels, paths=paths)


def _note(db: sa.Connection, turn: SubjectTurn, dormant: bool) -> None:
    subject, proposal = turn.subject, turn.proposal
    seen: dict[str, object] = {"open": proposal.open, "head_commit": proposal.head}
    seen |= {"fingerprint": proposal.fingerprint, "updated_at": time.time()}
    # The listener writes these two as well, so they are written only when this turn changes them.
    if subject.dormant != dormant:
        seen["dormant"] = dormant
    if subject.rerun:
        seen["rerun"] = False
    if subject.approved_commit != proposal.head:
        seen |= {"approved_commit": None, "approved_by": None}
    turn.update(db, **seen)
