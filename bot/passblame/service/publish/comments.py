"""The verdict's comment, the reports of filtered runs, and replies to commands."""

from dataclasses import dataclass, field

from passblame.report import MARKER
from passblame.service.publish import posts
from passblame.service.runs.stored_verdict import Outcome
from passblame.service.subject_turn import Case
from passblame.store import rows
from passblame.store.model import RunState


@dataclass(frozen=True)
class Comment:
    case: Case = field(repr=False)
    number: int  # of its pull request or issue
    text: str

    def find(self, nonce: str) -> posts.Posted | None:
        comments = self.case.look.repo.comments.ours(self.number, _mark(nonce))
        return posts.Posted(comments[0].id, comments[0].html_url) if comments else None

    def create(self, nonce: str) -> posts.Posted:
        made = self.case.look.repo.comments.create(self.number, self._body(nonce))
        self.case.look.log("comment posted", comment=made.id)
        return posts.Posted(made.id, made.html_url)

    def edit(self, id: int, nonce: str) -> None:
        self.case.look.repo.comments.edit(id, self._body(nonce))

    def _body(self, nonce: str) -> str:
        """Only the verdict starts with `MARKER`, for scripts that look for it."""
        if self.text.startswith(MARKER):
            return f"{MARKER}\n{_mark(nonce)}{self.text.removeprefix(MARKER)}"
        return f"{_mark(nonce)}\n{self.text}"


def _mark(nonce: str) -> str:
    return f"{posts.MARKER_START} post {nonce} -->"


def verdict_url(case: Case) -> str | None:
    post = posts.known(case, f"verdict/{case.subject.comment_number}")
    return post.url if post else None


def show_verdict(case: Case) -> None:
    number = case.subject.comment_number
    if not number:
        return
    with case.look.read() as db:
        latest, shown = case.latest(db), case.latest(db, rows.runs.c.outcome.is_not(None))
        verdicts = rows.posts.c.key.startswith("verdict/")
        earlier = rows.posts.all(db, verdicts, subject_id=case.subject.id)
    assert latest and shown and shown.outcome
    outcome, head = Outcome.load(shown.outcome), case.change.head
    text = outcome.comment.removeprefix(MARKER).lstrip("\n")
    stale = shown != latest or shown.head_commit != head
    if stale:
        state = latest.state if latest.head_commit == head else RunState.ABANDONED
        values = {"commit": head, "pushed": shown.head_commit != head, "state": state.value}
        text = f"{case.say('stale.md', latest.config, **values)}\n\n{text}"
    key = f"verdict/{number}"
    # One that someone has deleted comes back only with something new to say.
    worth_posting = outcome.needs_comment and not stale
    posted = any(post.key == key and post.url for post in earlier)
    if posts.show(
        case, key, Comment(case, case.number, f"{MARKER}\n{text}"), worth_posting or not posted
    ):
        for post in earlier:
            if post.key != key:
                note = case.say("superseded.md", latest.config)
                posts.show(case, post.key, Comment(case, case.number, note), may_create=False)


def show_filtered(case: Case) -> None:
    """A filtered run answers in a comment of its own, and touches neither verdict nor check."""
    with case.look.read() as db:
        runs = [run for run in case.runs(db, published=False) if run.filter]
    for run in runs:
        if run.state is RunState.RUNNING:
            continue
        text = run.outcome and Outcome.load(run.outcome).comment.removeprefix(MARKER).lstrip("\n")
        if not text or posts.show(case, f"filtered/{run.id}", Comment(case, case.number, text)):
            with case.look.write() as db:
                rows.runs.change(db, run, published=True)


def show_replies(case: Case) -> None:
    decided = rows.requests.c.may_write.is_not(None)
    with case.look.read() as db:
        requests = rows.requests.all(db, decided, subject_id=case.subject.id, answered=False)
    for request in requests:
        replies = request.replies or ()
        said = (case.say(r["template"], case.config_file, **r["values"]) for r in replies)
        if posts.show(
            case, f"reply/{request.comment_id}", Comment(case, case.number, "\n\n".join(said))
        ):
            with case.look.write() as db:
                rows.requests.change(db, request, answered=True)
