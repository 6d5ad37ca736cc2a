"""What can go wrong with a request, sorted by what the caller should do next."""


class GitHubError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RateLimited(GitHubError):
    """Nothing was written. Go on at `retry_at`, in seconds since the epoch."""

    def __init__(self, message: str, retry_at: float) -> None:
        super().__init__(message)
        self.retry_at = retry_at


class Transient(GitHubError):
    """A 5xx, a timeout or a lost reply. A write may have happened: look before repeating it."""


class Refused(GitHubError):
    """GitHub said no, and will again: bad credentials, a missing permission or a bad request."""


class NotFound(GitHubError):
    """It does not exist, is gone, or is hidden from these credentials."""


class TooLarge(GitHubError):
    """A file is over the limit that the caller set."""
