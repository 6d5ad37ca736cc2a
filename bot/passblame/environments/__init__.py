"""The places where tested code runs: checkouts, packages, interpreters and the sandbox."""

import os
from pathlib import Path


class SetupError(Exception):
    """A side could not be set up. The message is one line; `log` has the failed tool's output."""

    def __init__(self, message: str, log: str | None = None) -> None:
        super().__init__(message)
        self.log = log


def cache_folder() -> Path:
    if chosen := os.environ.get("PASSBLAME_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "passblame"
