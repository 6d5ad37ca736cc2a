"""What a section's last record says of an error that cut it short."""

import traceback

from passblame.environments import SetupError
from passblame.environments.process import Stopped


def error_and_log(failure: BaseException) -> tuple[str, str | None]:
    if isinstance(failure, SetupError):
        return str(failure), failure.log
    if isinstance(failure, Stopped):
        return f"the job was stopped by {failure}", None
    return f"the job broke: {failure!r:.300}", "".join(traceback.format_exception(failure))
