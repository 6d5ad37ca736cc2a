"""What is asked of the judge, and what it says."""

from dataclasses import dataclass, field
from typing import Any

from passblame.environments.sandbox import Sandbox
from passblame_runner.records import Launch, Location, Word


class Ruling(Word):
    VERIFIED = "verified"
    WRONG = "wrong"
    UNSAFE = "unsafe"
    NO_KERNEL = "no-kernel"
    ERROR = "error"
    TOO_SLOW = "too-slow"
    NOT_JUDGED = "not-judged"

    @property
    def exit_code(self) -> int:
        return {"verified": 0, "too-slow": 2, "not-judged": 2}.get(self.value, 1)


@dataclass(frozen=True)
class Rules:
    python: str
    packages: tuple[str, ...]
    device: str  # "cpu" or "cuda"
    arch: str
    precision: str
    seconds: int  # for an answer, and again for its reference
    memory: int
    sandbox: Sandbox | None


@dataclass(frozen=True)
class Judged:
    verdict: Ruling
    reason: str = ""
    benchmark: str | None = None
    values: str | None = None  # "right" or "wrong", whatever else is
    location: Location | None = None  # in the answer
    fault: str | None = None
    culprit: dict[str, Any] | None = None
    sizes: tuple[dict[str, Any], ...] = ()  # those that were shrunk
    speedup: dict[str, float] | None = None
    launches: tuple[Launch, ...] = field(default=(), repr=False)
