"""A commit's one check, which shows the worst of all the open pull requests that have that commit.

Only the commit's own turns write it, so no two writes can pass each other on the way to GitHub.
"""

import time
from dataclasses import asdict, dataclass, replace

import sqlalchemy as sa

from passblame.compare import Conclusion as Verdict
from passblame.service import proposal
from passblame.service.publish import checks, posts
from passblame.service.subject_turn import SubjectTurn
from passblame.store import inbox, rows
from passblame.store.model import Run, RunState, Subject, SubjectKind

_PASSING = (Verdict.CLEAN, RunState.SKIPPED)
_WORST_FIRST = (
    Verdict.REGRESSED,
    Verdict.INCONCLUSIVE,
    RunState.CANCELLED,
    RunState.ABANDONED,
    RunState.AWAITING_APPROVAL,
    RunState.RUNNING,
    *_PASSING,
)
_PROPOSED = rows.subjects.c.kind.in_([SubjectKind.PULL, SubjectKind.MERGE_GROUP])


@dataclass(frozen=True)
class _Shown:
    """What was last sent, or was about to be. It is the commit's `details`."""

    run: int | None = None
    concluded: bool = False
    number: int = 0  # counts the commit's check runs

    @property
    def key(self) -> str:
        return f"check/{self.number}"


def wake(db: sa.Connection, repository_id: int, *commits: str | None) -> None:
    for commit in sorted(set(filter(None, commits))):
        inbox.wake(db, inbox.subject(db, repository_id, SubjectKind.COMMIT, commit))


def supersede(db: sa.Connection, double_id: int, repository_id: int) -> None:
    """GitHub shows the newest check, so each that a repository's double wrote needs a successor."""
    for theirs in rows.subjects.all(db, repository_id=double_id, kind=SubjectKind.COMMIT):
        ours = inbox.subject(db, repository_id, SubjectKind.COMMIT, theirs.key)
        fresh = _Shown(number=_Shown(**ours.details).number + 1)
        inbox.wake(db, rows.subjects.change(db, ours, details=asdict(fresh)))


def hand_over(turn: SubjectTurn) -> None:
    """Tells their commits of the runs of a pull request or merge group that have news."""
    with turn.read() as db:
        runs = [run for run in turn.runs(db, published=False) if not run.filter]
    if runs:
        with turn.write() as db:
            wake(db, turn.repository.id, *(run.head_commit for run in runs))
            for run in runs:
                if run.state is not RunState.RUNNING:
                    rows.runs.change(db, run, published=True)


def reconcile(turn: SubjectTurn) -> None:
    with turn.write() as db:
        if not turn.subject.details:
            _take_over(db, turn)
        shown, runs = _Shown(**turn.subject.details), _runs(db, turn)
        turn.update(db, open=bool(runs), updated_at=time.time())
        # With nothing open, the check only follows its last run to its end.
        last = None if runs or not shown.run else rows.runs.find(db, id=shown.run)
        if (run := min(runs, key=_badness, default=last)) is None:
            return
        owner = replace(turn, subject=rows.subjects.get(db, id=run.subject_id))
    if run.outcome and not run.published:  # the check is to link to its comment
        return
    wanted = replace(shown, run=run.id, concluded=checks.conclusion_of(run) is not None)
    if wanted == shown and not shown.concluded and _too_soon(turn, shown.key):
        return
    content = checks.of_run(owner, run, shared=len(runs) > 1)
    if checks.standing_of(run) in _PASSING and not posts.is_shown(turn, shown.key, content):
        awaited = _awaited(turn)
        if others := [subject for subject in awaited if subject.id != run.subject_id]:
            content, wanted = _waiting_for(turn, others[0]), replace(wanted, concluded=False)
        elif awaited:
            return
    _show(turn, shown, wanted, content, may_create=bool(runs))


def _too_soon(turn: SubjectTurn, key: str) -> bool:
    """GitHub allows 500 writes an hour, so changes of progress are sent together."""
    post = posts.known(turn, key)
    gap = turn.settings.poll_seconds / 6
    left = post.written_at + gap - time.time() if post and post.digest else 0
    if left > 0:
        turn.again_in(left)
    return left > 0


def _badness(run: Run) -> tuple[int, int]:
    return _WORST_FIRST.index(checks.standing_of(run)), -run.id


def _runs(db: sa.Connection, turn: SubjectTurn) -> list[Run]:
    """The newest whole run of each that is open at this commit."""
    here = {"repository_id": turn.repository.id, "head_commit": turn.subject.key, "open": True}
    runs = (_run_of(db, turn, each) for each in rows.subjects.all(db, _PROPOSED, **here))
    return [run for run in runs if run]


def _run_of(db: sa.Connection, turn: SubjectTurn, subject: Subject) -> Run | None:
    run = replace(turn, subject=subject).latest(db)
    return run if run and run.head_commit == turn.subject.key and not subject.dormant else None


def _awaited(turn: SubjectTurn) -> list[Subject]:
    """Wakes and returns those that GitHub has at this commit, and the store does not show to pass.

    Their webhook may be lost or late, or they may be older than the bot.
    """
    commit, repository_id = turn.subject.key, turn.repository.id
    pulls = [pull for pull in turn.repo.open_pulls() if pull.head_sha == commit]
    queue = [ref for ref, at in turn.repo.branches(proposal.QUEUE_PREFIX).items() if at == commit]

    def passes(db: sa.Connection, subject: Subject) -> bool:
        run = _run_of(db, turn, subject)
        return subject.open and run is not None and checks.standing_of(run) in _PASSING

    awaited = []
    with turn.write() as db:
        for pull in pulls:
            subject = inbox.subject(db, repository_id, SubjectKind.PULL, pull.number)
            if subject.fingerprint != proposal.of_pull(pull).fingerprint or not passes(db, subject):
                awaited.append(subject)
        for ref in queue:
            kind = SubjectKind.MERGE_GROUP
            subject = inbox.subject(db, repository_id, kind, commit, details={"ref": ref})
            if not passes(db, subject):
                awaited.append(subject)
    if not awaited or turn.config is None:  # with no config, they would never get a run
        return []
    with turn.write() as db:
        for subject in awaited:
            inbox.wake(db, rows.subjects.change(db, subject, dormant=False))
    turn.again_in(turn.settings.poll_seconds)  # one that moves on unseen wakes nobody
    return awaited


def _waiting_for(turn: SubjectTurn, other: Subject) -> posts.Content:
    number = other.key if other.kind is SubjectKind.PULL else None
    text = turn.say("awaited.txt", None, number=number)
    return checks.of_no_run(turn, turn.subject.key, RunState.RUNNING, text)


def _show(
    turn: SubjectTurn, shown: _Shown, wanted: _Shown, content: posts.Content, may_create: bool
) -> None:
    post = posts.known(turn, shown.key)
    # A check run that has concluded cannot open again, nor drop its annotations.
    if turn.service.github.is_app and shown.concluded and wanted != shown:
        if post and post.digest is None:  # it must neither hang, nor turn up after its successor
            text = turn.say("replaced.txt", None)
            closing = checks.of_no_run(turn, turn.subject.key, RunState.ABANDONED, text)
            if not posts.show(turn, shown.key, closing, may_create=False):
                return
        wanted, post = replace(wanted, number=shown.number + 1), None
    if wanted != shown:
        with turn.write() as db:
            turn.update(db, details=asdict(wanted))
            if post:
                rows.posts.change(db, post, digest=None)
    posts.show(turn, wanted.key, content, may_create)


def _take_over(db: sa.Connection, turn: SubjectTurn) -> None:
    """Release 0.1.0 kept each check with its run. The newest of them goes on as the commit's."""
    here = sa.select(rows.subjects.c.id).where(
        _PROPOSED, rows.subjects.c.repository_id == turn.repository.id
    )
    runs = rows.runs.all(db, rows.runs.c.subject_id.in_(here), head_commit=turn.subject.key)
    shown = _Shown()
    for run in reversed(runs):
        if post := rows.posts.find(db, subject_id=run.subject_id, key=f"check/{run.id}"):
            shown = _Shown(run.id, checks.conclusion_of(run) is not None)
            rows.posts.change(db, post, subject_id=turn.subject.id, key=shown.key, digest=None)
            break
    turn.update(db, details=asdict(shown))
