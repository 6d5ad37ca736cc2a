"""Each run's check run. A token cannot make one, so it sets a commit status instead."""

import time
from dataclasses import dataclass, field

from passblame.compare import Conclusion as Verdict
from passblame.github.checks import Checks
from passblame.github.model import (
    Annotation,
    CheckState,
    CheckStatus,
    Conclusion,
    Level,
    StatusState,
)
from passblame.service.publish import comments, posts
from passblame.service.runs.status import status_of
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.service.subject_turn import SubjectTurn
from passblame.service.urls import run_url
from passblame.store import rows
from passblame.store.model import Run, RunState

NAME = "passblame"
# GitHub lets a neutral or skipped check pass, so nothing that could not tell may be one.
_SHOWN_AS: dict[RunState | Verdict, tuple[Conclusion | None, StatusState]] = {
    RunState.RUNNING: (None, StatusState.PENDING),
    RunState.SKIPPED: (Conclusion.SKIPPED, StatusState.SUCCESS),
    RunState.AWAITING_APPROVAL: (Conclusion.ACTION_REQUIRED, StatusState.PENDING),
    RunState.CANCELLED: (Conclusion.CANCELLED, StatusState.ERROR),
    RunState.ABANDONED: (Conclusion.CANCELLED, StatusState.ERROR),
    Verdict.CLEAN: (Conclusion.SUCCESS, StatusState.SUCCESS),
    Verdict.REGRESSED: (Conclusion.FAILURE, StatusState.FAILURE),
    Verdict.INCONCLUSIVE: (Conclusion.ACTION_REQUIRED, StatusState.ERROR),
}


@dataclass(frozen=True)
class _Check:
    api: Checks = field(repr=False)
    commit: str
    name: str
    state: CheckState

    def find(self, nonce: str) -> posts.Posted | None:
        check = self.api.find(self.commit, self.name, nonce)
        return posts.Posted(check.id, check.html_url) if check else None

    def create(self, nonce: str) -> posts.Posted:
        check = self.api.create(self.commit, self.name, nonce, self.state)
        return posts.Posted(check.id, check.html_url)

    def edit(self, id: int, nonce: str) -> None:
        self.api.update(id, self.state)


@dataclass(frozen=True)
class _Status:
    """A context shows its latest status, so setting one twice does no harm."""

    api: Checks = field(repr=False)
    commit: str
    name: str
    state: StatusState
    description: str
    url: str | None

    def find(self, nonce: str) -> posts.Posted:
        return posts.Posted(0, None)

    def create(self, nonce: str) -> posts.Posted:
        self.edit(0, nonce)
        return self.find(nonce)

    def edit(self, id: int, nonce: str) -> None:
        self.api.set_status(self.commit, self.name, self.state, self.description, self.url)


def show(turn: SubjectTurn) -> None:
    """Oldest first, since GitHub shows the newest check of a name."""
    with turn.read() as db:
        latest = turn.latest(db)
        runs = [run for run in turn.runs(db, published=False) if not run.filter]
    for run in runs:
        assert latest is not None
        key, newest = f"check/{run.id}", run.id == latest.id
        if run.state is RunState.RUNNING and _too_soon(turn, key):
            continue
        # A commit has one status, which belongs to its newest run.
        own = turn.service.github.is_app or newest or run.head_commit != latest.head_commit
        if own and not posts.show(turn, key, _content(turn, run), may_create=newest):
            return
        if run.state is not RunState.RUNNING:
            with turn.write() as db:
                rows.runs.change(db, run, published=True)


def show_scheduled(turn: SubjectTurn) -> None:
    """A scheduled run's report, on its commit and under a name that no branch rule requires."""
    with turn.read() as db:
        ended = [run for run in turn.runs(db, published=False) if run.state is not RunState.RUNNING]
    for run in ended:
        name, key = f"{NAME} / {turn.subject.key}", f"check/{run.id}"
        if not run.outcome or posts.show(turn, key, _content(turn, run, name)):
            with turn.write() as db:
                rows.runs.change(db, run, published=True)
                db.execute(rows.posts.table.delete().filter_by(subject_id=run.subject_id, key=key))


def _too_soon(turn: SubjectTurn, key: str) -> bool:
    """GitHub allows 500 writes an hour, so changes of progress are sent together."""
    post = posts.known(turn, key)
    gap = turn.settings.poll_seconds / 6
    left = post.written_at + gap - time.time() if post and post.digest else 0
    if left > 0:
        turn.again_in(left)
    return left > 0


def _content(turn: SubjectTurn, run: Run, name: str = NAME) -> _Check | _Status:
    outcome = StoredVerdict.load(run.outcome) if run.outcome else None
    conclusion, status = _SHOWN_AS[outcome.verdict if outcome else run.state]
    url = comments.verdict_url(turn) if outcome else None
    url = url or run_url(turn.settings, turn.repository, run.id)
    if outcome:
        line, title, summary = outcome.status, outcome.check_title, outcome.check_summary
    else:
        with turn.read() as db:
            values = status_of(db, turn, run)
        line = title = turn.say("standing.txt", run.config, **values)
        summary = turn.say("standing.md", run.config, **values)
    api = turn.repo.checks
    if not turn.service.github.is_app:
        return _Status(api, run.head_commit, name, status, line, url)
    marks = outcome.annotations if outcome else ()
    state = CheckState(
        CheckStatus.COMPLETED if conclusion else CheckStatus.IN_PROGRESS,
        title,
        summary,
        conclusion,
        tuple(Annotation(m.path, m.line, Level(m.level), m.title, m.message) for m in marks),
        details_url=url or (turn.proposal.pull.html_url if name == NAME else None),
        rerun_button=run.state in (RunState.DONE, RunState.CANCELLED, RunState.SKIPPED),
    )
    return _Check(api, run.head_commit, name, state)
