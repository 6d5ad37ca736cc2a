"""The verdict's comment, the reports of filtered runs, and replies to commands."""

from dataclasses import dataclass, field

from passblame.report import MARKER
from passblame.service.publish import posts
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.service.subject_turn import SubjectTurn
from passblame.store import rows
from passblame.store.model import RunState


@dataclass(frozen=True)
class Comment:
    turn: SubjectTurn = field(repr=False)
    number: int  # of its pull request or issue
    text: str

    def find(self, nonce: str) -> posts.Posted | None:
        comments = self.turn.repo.comments.ours(self.number, _mark(nonce))
        return posts.Posted(comments[0].id, comments[0].html_url) if comments else None

    def create(self, nonce: str) -> posts.Posted:
        made = self.turn.repo.comments.create(self.number, self._body(nonce))
        self.turn.log("comment posted", comment=made.id)
        return posts.Posted(made.id, made.html_url)

    def edit(self, id: int, nonce: str) -> None:
        self.turn.repo.comments.edit(id, self._body(nonce))

    def _body(self, nonce: str) -> str:
        """Only the verdict starts with `MARKER`, for scripts that look for it."""
        if self.text.startswith(MARKER):
            return f"{MARKER}\n{_mark(nonce)}{self.text.removeprefix(MARKER)}"
        return f"{_mark(nonce)}\n{self.text}"


def _mark(nonce: str) -> str:
    return f"{posts.MARKER_START} post {nonce} -->"


def verdict_url(turn: SubjectTurn) -> str | None:
    post = posts.known(turn, f"verdict/{turn.subject.comment_number}")
    return post.url if post else None


def show_verdict(turn: SubjectTurn) -> None:
    number = turn.subject.comment_number
    if not number:
        return
    with turn.read() as db:
        latest, shown = turn.latest(db), turn.latest(db, rows.runs.c.outcome.is_not(None))
        verdicts = rows.posts.c.key.startswith("verdict/")
        earlier = rows.posts.all(db, verdicts, subject_id=turn.subject.id)
    assert latest and shown and shown.outcome
    outcome, head = StoredVerdict.load(shown.outcome), turn.proposal.head
    text = outcome.comment.removeprefix(MARKER).lstrip("\n")
    stale = shown != latest or shown.head_commit != head
    if stale:
        state = latest.state if latest.head_commit == head else RunState.ABANDONED
        values = {"commit": head, "pushed": shown.head_commit != head, "state": state.value}
        text = f"{turn.say('stale.md', latest.config, **values)}\n\n{text}"
    key = f"verdict/{number}"
    # One that someone has deleted comes back only with something new to say.
    worth_posting = outcome.needs_comment and not stale
    posted = any(post.key == key and post.url for post in earlier)
    if posts.show(
        turn, key, Comment(turn, turn.number, f"{MARKER}\n{text}"), worth_posting or not posted
    ):
        for post in earlier:
            if post.key != key:
                note = turn.say("superseded.md", latest.config)
                posts.show(turn, post.key, Comment(turn, turn.number, note), may_create=False)


def show_filtered(turn: SubjectTurn) -> None:
    """A filtered run answers in a comment of its own, and touches neither verdict nor check."""
    with turn.read() as db:
        runs = [run for run in turn.runs(db, published=False) if run.filter]
    for run in runs:
        if run.state is RunState.RUNNING:
            continue
        text = run.outcome and StoredVerdict.load(run.outcome).comment.removeprefix(MARKER).lstrip(
            "\n"
        )
        if not text or posts.show(turn, f"filtered/{run.id}", Comment(turn, turn.number, text)):
            with turn.write() as db:
                rows.runs.change(db, run, published=True)


def show_replies(turn: SubjectTurn) -> None:
    decided = rows.requests.c.may_write.is_not(None)
    with turn.read() as db:
        requests = rows.requests.all(db, decided, subject_id=turn.subject.id, answered=False)
    for request in requests:
        replies = request.replies or ()
        said = (turn.say(r["template"], turn.config_file, **r["values"]) for r in replies)
        if posts.show(
            turn, f"reply/{request.comment_id}", Comment(turn, turn.number, "\n\n".join(said))
        ):
            with turn.write() as db:
                rows.requests.change(db, request, answered=True)
