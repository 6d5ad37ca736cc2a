"""What the supervisor tells its workers. It travels in one variable, which xdist passes on."""

import dataclasses
import json
import os
from dataclasses import dataclass, field

from passblame_runner.compilers.stepped import PASS_SECONDS
from passblame_runner.records import Location

VARIABLE = "PASSBLAME_WORKER"
RESTART = 75  # a worker's exit status when it has recorded its test and cannot run another
# These may lie inside the checkout, and are still no part of it.
_FOREIGN = (f"{os.path.dirname(os.__file__)}/", "/site-packages/", "/passblame_runner/")


@dataclass(frozen=True)
class Settings:
    root: str  # the tested folder
    top: str  # of the checkout that holds it
    out: str
    journals: str
    cache: str
    device: str  # "cpu" or "cuda"
    arch: str
    selection: str  # a file with the tests to run and those that are done
    reduce: bool = False
    save: str | None = None  # a folder for the launches, when they are to be paired
    drop_absent: bool = False  # an argument may name a test that this side lacks
    configs: list[str] = field(default_factory=list)  # ids of autotune configs to validate whole
    evidence: str | None = None  # a folder with what base has shown
    keep_evidence: bool = False
    trace_uses: bool = False  # note which of the checkout's files each file of tests uses

    def owns(self, path: str) -> bool:
        """Whether the file is the suite's own code, and not a library's."""
        path = os.path.normpath(os.path.join(self.root, path))
        if not path.endswith(".py") or any(part in path for part in _FOREIGN):
            return False
        return os.path.realpath(path).startswith(os.path.join(self.top, "")) and os.path.isfile(
            path
        )

    def relative(self, place: Location) -> Location:
        return Location(place.path.removeprefix(self.root + os.sep), place.line)

    def to_environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(dataclasses.asdict(self))}

    @classmethod
    def from_environment(cls) -> "Settings":
        return cls(**json.loads(os.environ[VARIABLE]))


@dataclass(frozen=True)
class Limits:
    """What a suite can tune through pytest's options."""

    configs: int = 3  # with no GPU, autotune configs compiled each time that a kernel is tuned
    pass_seconds: float = PASS_SECONDS
    explain_seconds: float = 120
    reduce_seconds: float = 30
    launch_seconds: float = 60
