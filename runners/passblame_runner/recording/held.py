"""Failed tests whose records wait for a rerun, and what the rerun changes in them."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from passblame_runner.decode import Decoder
from passblame_runner.recording.journal import Entry
from passblame_runner.recording.settings import Settings
from passblame_runner.records import Culprit, Launch, Location, to_line

RERUN = "passblame_runner.worker.rerun"
CASES, AMENDMENTS = "cases.json", "amendments.jsonl"


@dataclass(frozen=True)
class Case:
    test: str
    died: bool
    location: Location | None
    seconds: float


@dataclass(frozen=True)
class Amendment:
    test: str
    reason: str  # why its compiles are not judged
    launches: list[Launch] | None = None  # in place of its compiles
    culprit: Culprit | None = None

    def write(self, settings: Settings) -> None:
        fields = vars(self) | {
            "launches": [to_line(launch) for launch in self.launches or ()],
            "culprit": self.culprit and dataclasses.asdict(self.culprit),
        }
        with Path(settings.journals, AMENDMENTS).open("a", encoding="utf-8") as file:
            file.write(json.dumps(fields) + "\n")


def write_cases(settings: Settings, held: Sequence[Entry]) -> None:
    """One case of each test function comes first, in case the time does not last for all."""
    seen: Counter[str] = Counter()
    ranked = []
    for entry in held:
        function, test = entry.id.partition("[")[0], entry.tests[0]
        ranked.append((seen[function], [entry.id, not entry.ended, test.location, test.seconds]))
        seen[function] += 1
    cases = [case for _, case in sorted(ranked, key=lambda pair: pair[0])]
    Path(settings.journals, CASES).write_text(json.dumps(cases, default=vars), encoding="utf-8")


def read_cases(settings: Settings) -> list[Case]:
    cases = json.loads(Path(settings.journals, CASES).read_bytes())
    return [Case(test, died, at and Location(**at), seconds) for test, died, at, seconds in cases]


def amended(settings: Settings, held: Sequence[Entry]) -> Iterator[Entry]:
    file = Path(settings.journals, AMENDMENTS)
    whole = file.read_text(encoding="utf-8").split("\n")[:-1] if file.exists() else []
    amendments = {each["test"]: each for each in map(json.loads, whole)}
    for entry in held:
        yield _amend(entry, amendments[entry.id]) if entry.id in amendments else entry


def _amend(entry: Entry, amendment: dict[str, Any]) -> Entry:
    launches = [json.loads(line) for line in entry.launches]
    if amendment["launches"]:
        launches = [launch for launch in launches if not launch["stages"]]
        launches += map(json.loads, amendment["launches"])
    else:
        for launch in launches:
            if launch["stages"]:
                launch["reason"] = amendment["reason"]
    culprit = amendment["culprit"] and Decoder().check_for(Culprit)(amendment["culprit"])
    return dataclasses.replace(
        entry,
        launches=[json.dumps(launch, separators=(",", ":")) + "\n" for launch in launches],
        tests=[dataclasses.replace(entry.tests[0], culprit=culprit), *entry.tests[1:]],
    )
