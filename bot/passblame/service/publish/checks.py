"""A run as a check run. A token cannot make one, so it sets a commit status instead."""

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
from passblame.store.model import Run, RunState, SubjectKind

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


def show_scheduled(turn: SubjectTurn) -> None:
    """A scheduled run's report, on its commit and under a name that no branch rule requires."""
    with turn.read() as db:
        ended = [run for run in turn.runs(db, published=False) if run.state is not RunState.RUNNING]
    for run in ended:
        name, key = f"{NAME} / {turn.subject.key}", f"check/{run.id}"
        if not run.outcome or posts.show(turn, key, of_run(turn, run, name)):
            with turn.write() as db:
                rows.runs.change(db, run, published=True)
                db.execute(rows.posts.table.delete().filter_by(subject_id=run.subject_id, key=key))


def conclusion_of(run: Run) -> Conclusion | None:
    return _SHOWN_AS[standing_of(run)][0]


def standing_of(run: Run) -> RunState | Verdict:
    return Verdict(run.outcome["verdict"]) if run.outcome else run.state


def of_run(turn: SubjectTurn, run: Run, name: str = NAME, shared: bool = False) -> posts.Content:
    """`turn.subject` is the run's. If others share its commit, the title says whose run it is."""
    outcome = StoredVerdict.load(run.outcome) if run.outcome else None
    url = comments.verdict_url(turn) if outcome else None
    url = url or run_url(turn.settings, turn.repository, run.id)
    if outcome:
        line, title, summary = outcome.status, outcome.check_title, outcome.check_summary
    else:
        with turn.read() as db:
            values = status_of(db, turn, run)
        line = title = turn.say("standing.txt", run.config, **values)
        summary = turn.say("standing.md", run.config, **values)
    if shared:
        whose = {"number": turn.number if turn.subject.kind is SubjectKind.PULL else None}
        line, title = (turn.say("shared.txt", None, **whose, text=text) for text in (line, title))
    conclusion, status = _SHOWN_AS[standing_of(run)]
    if not turn.service.github.is_app:
        return _Status(turn.repo.checks, run.head_commit, name, status, line, url)
    marks = outcome.annotations if outcome else ()
    state = CheckState(
        CheckStatus.COMPLETED if conclusion else CheckStatus.IN_PROGRESS,
        title,
        summary,
        conclusion,
        tuple(Annotation(m.path, m.line, Level(m.level), m.title, m.message) for m in marks),
        details_url=url or turn.subject.details.get("url"),
        rerun_button=run.state in (RunState.DONE, RunState.CANCELLED, RunState.SKIPPED),
    )
    return _Check(turn.repo.checks, run.head_commit, name, state)


def of_no_run(turn: SubjectTurn, commit: str, state: RunState, text: str) -> posts.Content:
    conclusion, status = _SHOWN_AS[state]
    if not turn.service.github.is_app:
        return _Status(turn.repo.checks, commit, NAME, status, text, None)
    progress = CheckStatus.COMPLETED if conclusion else CheckStatus.IN_PROGRESS
    return _Check(turn.repo.checks, commit, NAME, CheckState(progress, text, text, conclusion))
