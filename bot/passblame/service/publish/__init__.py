"""Makes GitHub show what the store holds. Every step is safe to repeat."""

from passblame.github.errors import GitHubError, RateLimited
from passblame.service.publish import checks, comments
from passblame.service.subject_turn import SubjectTurn


def publish(turn: SubjectTurn) -> None:
    """A comment that cannot be posted, as on a locked pull request, must not hang the check."""
    failure: GitHubError | None = None
    steps = (comments.show_verdict, checks.show, comments.show_filtered, comments.show_replies)
    for step in steps:
        try:
            step(turn)
        except RateLimited:
            raise
        except GitHubError as error:
            failure = failure or error
    if failure:
        raise failure
