"""Makes GitHub show what the store holds. Every step is safe to repeat."""

from passblame.github.errors import GitHubError, RateLimited
from passblame.service.publish import comments, commits
from passblame.service.subject_turn import SubjectTurn


def publish(turn: SubjectTurn) -> None:
    """A comment that cannot be posted, as on a locked pull request, must not hang the check."""
    failure: GitHubError | None = None
    rest = (comments.show_filtered, comments.show_replies)
    for step in (comments.show_verdict, commits.hand_over, *rest):
        try:
            step(turn)
        except RateLimited:
            raise
        except GitHubError as error:
            failure = failure or error
    if failure:
        raise failure
