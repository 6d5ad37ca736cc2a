"""An answer as plain data: the JSON view prints it, and the templates are handed it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from passblame.bisection.inquiry import Answer, Point, Probe, Stretch
from passblame.bisection.search import Ending
from passblame.bisection.target import Sight, Target
from passblame.compare.coverage import differences

JSON_VERSION = 1
MAX_CANDIDATES = 50

Facts = dict[str, Any]


@dataclass(frozen=True)
class Described:
    subject: str | None = None
    pull: int | None = None


def facts_of(answer: Answer, target: Target, describe: Callable[[str], Described]) -> Facts:
    first, second = answer.first, answer.releases
    found = first.ending is Ending.FOUND
    narrowed = second if second and second.ending in (Ending.FOUND, Ending.RANGE) else None
    last, before, after = narrowed or first, first.points[0], first.points[-1]
    blamed = after.commit if found and after.commit != before.commit else None
    culprit = last.bad.seen.culprit if first.ending in (Ending.FOUND, Ending.RANGE) else None
    unsettled = last.points[1:] if last.ending is Ending.RANGE else ()
    return empty_facts(first.ending) | {
        "finding": {
            "id": target.id,
            "kind": target.kind.value,
            "kernel": target.kernel and target.kernel.rpartition(".")[2],
            "function": target.function,
            "tests": list(target.tests),
        },
        "commit": blamed and {"sha": blamed, **asdict(describe(blamed))},
        "release": _release(last),
        "culprit": culprit and {"pass": culprit.name, "confidence": culprit.confidence.value},
        "added": bool(found and first.good and first.good.seen.sight is Sight.ABSENT),
        "last_good": _point(last.points[0]),
        "first_bad": _point(last.points[-1]),
        "candidates": [_point(point) for point in unsettled[:MAX_CANDIDATES]],
        "candidate_count": len(unsettled),
        "releases_outcome": second and second.ending.value,
        "differences": _differences(first) if found else [],
        "probes": [_probe(probe) for probe in answer.probes],
        "error": answer.note,
    }


def empty_facts(ending: str, error: str | None = None) -> Facts:
    """For a bisection that had nothing to search for, or could not begin."""
    unknown = ("finding", "commit", "release", "culprit", "last_good", "first_bad")
    return {
        "version": JSON_VERSION,
        "outcome": str(ending),
        **dict.fromkeys(unknown),
        "added": False,
        "candidates": [],
        "candidate_count": 0,
        "releases_outcome": None,
        "differences": [],
        "probes": [],
        "other_findings": [],
        "error": error,
    }


def _release(stretch: Stretch) -> Facts | None:
    before, after = stretch.points[0].release, stretch.points[-1].release
    if stretch.ending is not Ending.FOUND or not (before and after):
        return None
    return {"package": after[0], "version": after[1], "last_good": before[1]}


def _point(point: Point) -> Facts:
    package, version = point.release or (None, None)
    return {"commit": point.commit, "package": package, "version": version}


def _probe(probe: Probe) -> Facts:
    seen = probe.environment
    return _point(probe.point) | {
        "compiler": seen and seen.compiler_version and f"{seen.compiler} {seen.compiler_version}",
        "second_run": probe.turn > 1,
        "mark": probe.mark.value,
        "why": probe.seen.why,
    }


def _differences(stretch: Stretch) -> list[Facts]:
    before = stretch.good.environment if stretch.good else None
    return [asdict(each) for each in differences(before, stretch.bad.environment)]
