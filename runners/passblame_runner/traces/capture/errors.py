"""Why a capture gave no trace."""

from passblame_runner.traces.model import TraceError


class CaptureError(TraceError):
    """The message is one line. `log` holds the last lines of the tool or the tests, if any ran."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log
