"""Failed tests whose records wait for a rerun, and what the rerun changes in them."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from passblame_runner.recording.settings import Settings
from passblame_runner.records import Culprit, Launch, Location, to_line

RERUN = "passblame_runner.worker.rerun"
CASES, AMENDMENTS = "cases.json", "amendments.jsonl"

Lines = list[str]  # one test's records, its own last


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


def write_cases(settings: Settings, held: Mapping[str, Lines], died: list[str]) -> None:
    """One case of each test function comes first, in case the time does not last for all."""
    seen: Counter[str] = Counter()
    ranked = []
    for test, lines in held.items():
        function, record = test.partition("[")[0], json.loads(lines[-1])
        ranked.append((seen[function], [test, test in died, record["location"], record["seconds"]]))
        seen[function] += 1
    cases = [case for _, case in sorted(ranked, key=lambda pair: pair[0])]
    Path(settings.journals, CASES).write_text(json.dumps(cases), encoding="utf-8")


def read_cases(settings: Settings) -> list[Case]:
    cases = json.loads(Path(settings.journals, CASES).read_bytes())
    return [Case(test, died, at and Location(**at), seconds) for test, died, at, seconds in cases]


def amended(settings: Settings, held: Mapping[str, Lines]) -> Iterator[Lines]:
    file = Path(settings.journals, AMENDMENTS)
    whole = file.read_text(encoding="utf-8").split("\n")[:-1] if file.exists() else []
    amendments = {each["test"]: each for each in map(json.loads, whole)}
    for test, lines in held.items():
        yield _amend(lines, amendments[test]) if test in amendments else lines


def _amend(lines: Lines, amendment: dict[str, Any]) -> Lines:
    *launches, test = map(json.loads, lines)
    if amendment["launches"]:
        launches = [launch for launch in launches if not launch["stages"]]
        launches += map(json.loads, amendment["launches"])
    else:
        for launch in launches:
            if launch["stages"]:
                launch["reason"] = amendment["reason"]
    test["culprit"] = amendment["culprit"]
    return [json.dumps(record, separators=(",", ":")) + "\n" for record in (*launches, test)]
