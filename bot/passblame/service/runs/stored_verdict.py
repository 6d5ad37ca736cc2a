"""What is kept of a verdict, so that showing it again needs neither results nor a comparison."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from passblame.compare import Conclusion
from passblame.report import Annotation


@dataclass(frozen=True)
class StoredVerdict:
    verdict: Conclusion
    needs_comment: bool
    comment: str
    status: str
    check_title: str
    check_summary: str
    annotations: tuple[Annotation, ...] = ()
    summary: str | None = None  # `report.Summary`, as JSON
    findings: tuple[str, ...] = ()  # ids that `accept` takes
    accepted: dict[str, str] = field(default_factory=dict)  # what it was judged with

    def stored(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "StoredVerdict":
        typed: dict[str, Any] = {
            "verdict": Conclusion(stored["verdict"]),
            "annotations": tuple(Annotation(**each) for each in stored["annotations"]),
            "findings": tuple(stored["findings"]),
        }
        return cls(**stored | typed)
