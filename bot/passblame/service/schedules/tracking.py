"""From a scheduled run to the regressions that it opens, keeps open, closes and reopens."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from passblame.bisection.target import Sight
from passblame.compare import Basis, Finding, Status
from passblame.service.schedules import evidence
from passblame.service.schedules.cell_runs import Night
from passblame.service.schedules.tracked import Sighting
from passblame.service.subject_turn import Case
from passblame.store import history, inbox, rows
from passblame.store.model import Regression, RegressionState, Run, Subject, SubjectKind

MAX_NEW = 50  # regressions that one run may open; its report lists every finding
_FOLLOWED = (RegressionState.OPEN, RegressionState.ACCEPTED)


@dataclass(frozen=True)
class News:
    """What a run says of one finding."""

    sightings: dict[str, Sighting]  # by their keys
    opening: evidence.Opening | None = None  # set if it has just come


def sightings_of(regression: Regression) -> dict[str, Sighting]:
    return {key: Sighting.load(each) for key, each in regression.cells.items()}


def accepted(db: sa.Connection, repository_id: int) -> dict[str, str]:
    """An accepted number has no sightings left: it has a new level, and can regress from that."""
    return {
        subject.key: f"{it.turn['reason']} ({it.turn['by']})"
        for subject, it in history.regressions(db, repository_id)
        if it.state is RegressionState.ACCEPTED and it.cells
    }


def observe(case: Case, run: Run, nights: list[Night]) -> dict[str, News]:
    """By finding. It reads results and renders, so call it before the transaction."""
    with case.look.read() as db:
        known = history.regressions(db, case.look.repository.id)
    followed = {s.key: sightings_of(it) for s, it in known if it.state in _FOLLOWED and it.cells}
    sound = [night for night in nights if night.comparison]
    # A cell's first run sets its baseline, though it can join what other cells opened.
    came = dict.fromkeys(
        finding.id
        for night in sound
        for finding in _fresh(night)
        if finding.basis is not Basis.NO_BASE and finding.accepted is None
    )
    news = {}
    for id in [*followed, *[id for id in came if id not in followed][:MAX_NEW]]:
        before = followed.get(id, {})
        seen = filter(None, (_sighting(night, id, before) for night in sound))
        if sightings := {each.key: each for each in seen}:
            news[id] = News(
                sightings, evidence.opening(case, run, sound, id) if id in came else None
            )
    return news


def _fresh(night: Night) -> list[Finding]:
    """A fault that the last run could not judge is no less there now."""
    return [f for f in night.findings if f.status is Status.NEW or f.basis is Basis.BASE_NOT_JUDGED]


def _sighting(night: Night, id: str, before: Mapping[str, Sighting]) -> Sighting | None:
    earlier = before.get(f"{night.cell.run.subject_id}/{night.cell.name}")
    earlier = earlier.after(night) if earlier else None
    finding = next((each for each in _fresh(night) if each.id == id), None)
    if finding is None:
        return earlier
    fresh = Sighting.first(night, finding)
    return fresh.widened(earlier) if earlier and earlier.sight is Sight.WRONG else fresh


def apply(
    db: sa.Connection, case: Case, run: Run, news: Mapping[str, News], known: Mapping[str, str]
) -> None:
    """`known` holds the config's reasons, by finding."""
    for id, each in news.items():
        subject = inbox.subject(db, case.look.repository.id, SubjectKind.REGRESSION, id)
        regression = rows.regressions.find(db, subject_id=subject.id)
        sightings = each.sightings
        if regression and regression.state in _FOLLOWED and regression.cells:
            sightings = sightings_of(regression) | sightings
        elif each.opening:
            regression = _open(db, subject, regression, run, each.opening)
        else:  # it was closed while this run was being judged
            continue
        regression = _settle(db, subject, regression, sightings, run.head_commit)
        if id in known and regression.state is RegressionState.OPEN:
            accept(db, subject, regression, "the config", known[id])


def drop_cells(db: sa.Connection, case: Case, kept: Collection[str]) -> None:
    """Cells that have left the schedule can show nothing any more."""
    for subject, regression in history.regressions(db, case.look.repository.id):
        sightings = sightings_of(regression) if regression.state in _FOLLOWED else {}
        gone = {
            key: replace(each, sight=Sight.ABSENT)
            for key, each in sightings.items()
            if each.schedule == case.subject.id and each.cell not in kept
            if each.sight is Sight.WRONG
        }
        if gone:
            _settle(db, subject, regression, sightings | gone, None)


def accept(db: sa.Connection, subject: Subject, it: Regression, by: str, reason: str) -> None:
    """A number's present level becomes its normal one. A fault is followed until its fix."""
    sightings = sightings_of(it)
    for each in sightings.values():
        if each.memory and "levels" in each.memory:
            history.reset_level(db, each.schedule, each.cell, [*each.memory["levels"]], each.run)
    cells = {key: it.cells[key] for key, each in sightings.items() if each.memory is None}
    it = rows.regressions.change(db, it, cells=cells)
    _turn(db, subject, it, RegressionState.ACCEPTED, by=by, reason=reason)


def _open(
    db: sa.Connection, subject: Subject, earlier: Regression | None, run: Run, how: evidence.Opening
) -> Regression:
    values = {"title": how.title, "evidence": how.text, "run_id": run.id, "culprit": how.culprit}
    if earlier is None:
        return rows.regressions.add(db, subject_id=subject.id, opened_at=time.time(), **values)
    again = rows.regressions.change(db, earlier, opened_at=time.time(), **values)
    return _turn(db, subject, again, RegressionState.OPEN, commit=run.head_commit)


def _settle(
    db: sa.Connection,
    subject: Subject,
    regression: Regression,
    sightings: Mapping[str, Sighting],
    commit: str | None,
) -> Regression:
    cells = {key: each.stored() for key, each in sightings.items()}
    regression = rows.regressions.change(db, regression, cells=cells)
    sights = {each.sight for each in sightings.values()}
    inbox.wake(db, subject)
    if Sight.WRONG in sights:
        return regression
    state = RegressionState.FIXED if Sight.RIGHT in sights else RegressionState.GONE
    return _turn(db, subject, regression, state, commit=commit)


def _turn(
    db: sa.Connection, subject: Subject, it: Regression, state: RegressionState, **facts: Any
) -> Regression:
    """Each turn is told once, in a comment, and only a turn opens or closes the issue."""
    rows.subjects.change(db, subject, open=state in _FOLLOWED, updated_at=time.time())
    inbox.wake(db, subject)
    turn = {"number": it.turn.get("number", 0) + 1, **facts}
    return rows.regressions.change(db, it, state=state, turn=turn)
