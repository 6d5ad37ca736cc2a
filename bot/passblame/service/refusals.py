"""A pull request for which GitHub keeps refusing something still gets a check, which says so."""

from passblame.compare import Conclusion
from passblame.github.errors import GitHubError, RateLimited, Transient
from passblame.service import proposal, publish
from passblame.service.publish import commits
from passblame.service.runs import phases, planning, triggers
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.service.subject_turn import SubjectTurn
from passblame.store.model import RunState, SubjectKind

# Failed turns in a row. At the default pace they take about ten seconds and three minutes.
REFUSALS, OUTAGES = 4, 8


def persists(turn: SubjectTurn, error: GitHubError) -> bool:
    enough = OUTAGES if isinstance(error, Transient) else REFUSALS
    return not isinstance(error, RateLimited) and turn.task.failures >= enough


def go_on_without(turn: SubjectTurn) -> None:
    """Does what it can of a turn that has failed. The task is still tried again."""
    _observe(turn)
    try:
        triggers.follow(turn)
        phases.advance(turn)
    except RateLimited:
        raise
    except GitHubError as error:
        if persists(turn, error):
            _hold(turn, error)
    publish.publish(turn)


def _observe(turn: SubjectTurn) -> None:
    """A pull request that cannot be read alone may still be listed."""
    try:
        _ = turn.proposal
    except GitHubError:
        listed = turn.repo.open_pulls() if turn.subject.kind is SubjectKind.PULL else []
        if (pull := next((each for each in listed if each.number == turn.number), None)) is None:
            raise
        turn.proposal = proposal.of_pull(pull)


def _target_moved(turn: SubjectTurn) -> bool:
    try:
        return turn.subject.details.get("tip") != turn.tip
    except GitHubError:
        return False


def _hold(turn: SubjectTurn, error: GitHubError) -> None:
    """It takes the place of any run of another commit, target or tip of it, and of a skip."""
    head, target = turn.proposal.head, turn.proposal.target
    with turn.read() as db:
        latest = turn.latest(db)
    if latest and (latest.head_commit, latest.target) == (head, target):
        lapsed = latest.state.held or latest.state is RunState.ABANDONED
        if latest.state is RunState.REFUSED or not (lapsed or _target_moved(turn)):
            return
    if not turn.proposal.open or (turn.subject.dormant and turn.subject.head_commit == head):
        return
    try:
        if turn.config_file is None:
            return
    except GitHubError:
        turn.config_file = b""
    line, text = (turn.say(f"refused.{form}", None, error=str(error)) for form in ("txt", "md"))
    outcome = StoredVerdict(Conclusion.INCONCLUSIVE, False, text, line, line, text)
    with turn.write() as db:
        for run in turn.runs(db, state=RunState.RUNNING):
            planning.stop(db, turn, run, RunState.ABANDONED)
        facts = {"state": RunState.REFUSED, "untrusted": True, "asked_at": 0.0}
        run = planning.add_run(db, turn, head, target, **facts, outcome=outcome.stored())
        commits.wake(db, turn.repository.id, turn.subject.head_commit)
        seen = {"open": True, "dormant": False, "head_commit": head}
        turn.update(db, **seen, fingerprint=None)  # so each resync tries it again
    turn.log("run refused", run=run.id, head=head, error=error)
