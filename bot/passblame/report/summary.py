"""What is kept of a report, so that the next one can say what changed."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from passblame.compare import Conclusion

SUMMARY_VERSION = 1
MAX_IDS = 1000


@dataclass(frozen=True)
class Summary:
    commit: str | None
    verdict: Conclusion
    findings: tuple[str, ...]  # ids of the new and suspected ones
    whole: bool  # whether `findings` is all that a full run would have found

    @classmethod
    def of(
        cls, commit: str | None, verdict: Conclusion, ids: Iterable[str], whole: bool
    ) -> "Summary":
        found = tuple(ids)
        return cls(commit, verdict, found[:MAX_IDS], whole and len(found) <= MAX_IDS)

    def to_json(self) -> str:
        return json.dumps({"version": SUMMARY_VERSION, **vars(self)})

    @classmethod
    def from_json(cls, text: str) -> "Summary":
        fields = json.loads(text)
        verdict = Conclusion(fields["verdict"])
        return cls(fields["commit"], verdict, tuple(fields["findings"]), fields["whole"])
