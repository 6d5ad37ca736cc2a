"""Decides whether a subject's present state calls for a new run, and stops those it outdates."""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from passblame.config import Config, ConfigError, why_skipped
from passblame.service.publish import commits
from passblame.service.runs import planning, verdicts
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.service.subject_turn import SubjectTurn
from passblame.store import rows
from passblame.store.model import Run, RunState, SubjectKind, TaskKind


@dataclass(frozen=True)
class _Due:
    state: RunState
    reason: str | None = None
    outcome: StoredVerdict | None = None
    base: str | None = None  # if the changed paths were looked at


def follow(turn: SubjectTurn) -> None:
    proposal = turn.proposal
    with turn.read() as db:
        latest = turn.latest(db)
    stands = proposal.open and latest is not None and _stands(turn, latest)
    rerun = turn.subject.rerun and not (stands and latest and latest.state is RunState.RUNNING)
    needed = proposal.open and (rerun or not stands)
    asleep = needed and not rerun and _dormant(turn)
    due = _due(turn, latest, rerun) if needed and not asleep else None
    no_config = needed and not asleep and turn.config is None
    # A config that was there may be back at once, and no old check may stand for lack of it.
    was_there = turn.repository.synced_until is not None
    undecided = no_config and (was_there or latest is not None or proposal.queued)
    dormant = asleep or (no_config and not undecided)
    tip = turn.tip if proposal.open and not dormant else None
    with turn.write() as db:
        _note(db, turn, dormant, tip)
        if undecided:
            turn.update(db, fingerprint=None)  # so the next resync that finds a config wakes it
            if was_there:
                turn.wake(db, TaskKind.REPOSITORY, "")
        for run in turn.runs(db, state=RunState.RUNNING):
            moved = run.head_commit != proposal.head or (run == latest and not stands)
            if moved or not proposal.open:
                planning.stop(db, turn, run, RunState.ABANDONED)
        if stands and latest and latest.target != proposal.target:
            rows.runs.change(db, latest, target=proposal.target)
        if due and due.state is RunState.RUNNING:
            planning.begin(db, turn, proposal.pull.updated_at.timestamp())
        elif due:
            run = planning.hold(db, turn, due.state, due.reason, due.base)
            if due.outcome:
                verdicts.record(db, turn, run, due.outcome)


def forget(turn: SubjectTurn) -> None:
    """Closes a subject that GitHub does not know. The resync wakes it if it is listed again."""
    with turn.write() as db:
        commits.wake(db, turn.repository.id, turn.subject.head_commit)
        turn.update(db, open=False, fingerprint=None, updated_at=time.time())
        for run in turn.runs(db, state=RunState.RUNNING):
            planning.stop(db, turn, run, RunState.ABANDONED)


def _stands(turn: SubjectTurn, run: Run) -> bool:
    """Whether a run that was started is still about the right two commits."""
    proposal, lapsed = turn.proposal, run.state.held or run.state is RunState.ABANDONED
    if lapsed or run.head_commit != proposal.head or run.base_commit is None:
        return False
    if run.target != proposal.target:
        return run.base_commit == turn.base
    if turn.subject.details.get("tip") == turn.tip:
        return True
    if turn.base in (run.base_commit, proposal.head):  # the latter when it has just been merged
        return True
    # Starting anew each time that an entry ahead is merged would test the queue one by one.
    return proposal.queued and turn.repo.merge_base(run.base_commit, turn.base) == run.base_commit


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
    elif not asked and (skip := _skip(turn, config)):
        due = skip
    elif turn.needs_approval:
        due = _Due(RunState.AWAITING_APPROVAL)
    else:
        planning.prepare(turn)
        return _Due(RunState.RUNNING)
    held = (due.state, due.reason, turn.proposal.head)
    if latest and (latest.state, latest.reason, latest.head_commit) == held:
        now = {"config": turn.config_file, "base_commit": due.base, "target": turn.proposal.target}
        if now != {name: getattr(latest, name) for name in now}:  # the resync goes by these
            with turn.write() as db:
                rows.runs.change(db, latest, **now)
        return None
    return due


def _skip(turn: SubjectTurn, config: Config) -> _Due | None:
    """A merge group runs if any of its pull requests would, with the changes of them all."""
    if not turn.members.whole or _were_run(turn):
        return None
    by_path = config.triggers.paths or config.triggers.ignore_paths
    paths = _changed_paths(turn) if by_path else None
    reasons = [
        why_skipped(config, draft=pull.draft, labels=pull.labels, paths=paths)
        for pull in turn.members.pulls
    ]
    if not all(reasons):
        return None
    return _Due(RunState.SKIPPED, reasons[-1], base=turn.base if by_path else None)


def _were_run(turn: SubjectTurn) -> bool:
    """Whether any of its heads ever was. The triggers must not turn a bad verdict into a skip."""
    heads = {(turn.subject.kind, turn.subject.key): turn.proposal.head}
    heads |= {(SubjectKind.PULL, str(pull.number)): pull.head_sha for pull in turn.members.pulls}
    with turn.read() as db:
        return any(
            not run.state.held
            for (kind, key), head in heads.items()
            for each in rows.subjects.all(db, repository_id=turn.repository.id, kind=kind, key=key)
            for run in rows.runs.all(db, subject_id=each.id, head_commit=head, filter=None)
        )


def _changed_paths(turn: SubjectTurn) -> list[str] | None:
    """A pull request's own list can be ten times as long, but is against a base that can lag."""
    proposal = turn.proposal
    if not proposal.queued and proposal.pull.base_sha == turn.base:
        return turn.repo.changed_files(proposal.pull.number)
    return turn.repo.changed_between(turn.base, proposal.head)


def _note(db: sa.Connection, turn: SubjectTurn, dormant: bool, tip: str | None) -> None:
    subject, proposal = turn.subject, turn.proposal
    seen: dict[str, object] = {"open": proposal.open, "head_commit": proposal.head}
    seen |= {"fingerprint": proposal.fingerprint, "updated_at": time.time()}
    # The newest run's base is right for as long as the target is at this tip.
    seen["details"] = subject.details | {"tip": tip, "url": proposal.pull.html_url}
    if subject.fingerprint != proposal.fingerprint:
        commits.wake(db, turn.repository.id, subject.head_commit, proposal.head)
        planning.wake_merge_groups(db, turn)
    # The listener writes these two as well, so they are written only when this turn changes them.
    if subject.dormant != dormant:
        seen["dormant"] = dormant
    if subject.rerun:
        seen["rerun"] = False
    if subject.approved_commit != proposal.head:
        seen |= {"approved_commit": None, "approved_by": None}
    turn.update(db, **seen)
