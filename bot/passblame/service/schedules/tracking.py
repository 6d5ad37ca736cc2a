"""From a scheduled run to the regressions that it opens, keeps open, closes and reopens."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from passblame.bisection.target import Sight
from passblame.compare import Basis, Finding, Status
from passblame.compare.identity import by_name
from passblame.compare.lost import GONE
from passblame.compare.shifts import Loss
from passblame.service.schedules import evidence
from passblame.service.schedules.cell_runs import ScheduledCellRun
from passblame.service.schedules.tracked import TrackedFinding
from passblame.service.subject_turn import SubjectTurn
from passblame.store import history, inbox, rows
from passblame.store.model import Regression, RegressionState, Run, Subject, SubjectKind

MAX_NEW = 50  # regressions that one run may open; its report lists every finding
_FOLLOWED = (RegressionState.OPEN, RegressionState.ACCEPTED)


@dataclass(frozen=True)
class News:
    """What a run says of one finding."""

    tracked: dict[str, TrackedFinding]  # by their keys
    opening: evidence.Opening | None = None  # set if it has just come

    @property
    def shows(self) -> bool:
        return any(each.sight is Sight.WRONG for each in self.tracked.values())


def tracked_in(regression: Regression) -> dict[str, TrackedFinding]:
    return {key: TrackedFinding.load(each) for key, each in regression.cells.items()}


def accepted(db: sa.Connection, repository_id: int) -> dict[str, str]:
    """An accepted number is tracked in no cell: it has a new level, and can regress from that."""
    return {
        id: f"{it.turn['reason']} ({it.turn['by']})"
        for subject, it in history.regressions(db, repository_id)
        if it.state is RegressionState.ACCEPTED and it.cells
        for id in ids_of(subject, it)
    }


def ids_of(subject: Subject, it: Regression) -> list[str]:
    """The ids that its finding has had. Its key is the first, and stays."""
    return list(dict.fromkeys([subject.key, *(cell["target"]["id"] for cell in it.cells.values())]))


def observe(turn: SubjectTurn, run: Run, cell_runs: list[ScheduledCellRun]) -> dict[str, News]:
    """By the regression's key. It reads results and renders, so call it before the transaction."""
    with turn.read() as db:
        known = history.regressions(db, turn.repository.id)
    followed = {s.key: tracked_in(it) for s, it in known if it.state in _FOLLOWED and it.cells}
    keys = {by_name(id): subject.key for subject, it in known for id in ids_of(subject, it)}

    def key_of(finding: Finding) -> str:
        ids = finding.spread_from or (finding.id, *finding.aliases)
        return next((keys[name] for name in map(by_name, ids) if name in keys), ids[0])

    sound = [cell_run for cell_run in cell_runs if cell_run.comparison]
    fresh = [{key_of(finding): finding for finding in _fresh(each)} for each in sound]
    came: dict[str, set[str]] = {}
    for key, finding in (item for each in fresh for item in each.items()):
        # A cell's first run sets its baseline, though it can join what other cells opened.
        if finding.basis is not Basis.NO_BASE and finding.accepted is None:
            came.setdefault(key, set()).add(finding.id)
    # Its cell may come back, and would not call new what its last run had too.
    gone = ((s.key, it) for s, it in known if it.state is RegressionState.GONE)
    followed |= {key: tracked_in(it) for key, it in gone if key not in came}
    news = {}
    for key in [*followed, *[key for key in came if key not in followed][:MAX_NEW]]:
        before = followed.get(key, {})
        seen = (_tracked(c, own.get(key), before) for c, own in zip(sound, fresh, strict=True))
        if tracked := {each.key: each for each in seen if each}:
            opening = evidence.opening(turn, run, sound, came[key]) if key in came else None
            news[key] = News(tracked, opening)
    return news


def _fresh(cell_run: ScheduledCellRun) -> list[Finding]:
    """A fault that the last run could not judge is no less there now.

    Nor would the next run miss a test or a row that was lost in this one, which is its base, nor a
    suspect that could not be measured again.
    """
    unmeasured = any(step.job.error for step in cell_run.cell.later_steps)
    return [
        f
        for f in cell_run.findings
        if f.status is Status.NEW
        or f.basis is Basis.BASE_NOT_JUDGED
        or (f.basis is Basis.NOMINATED and unmeasured)
        or (f.basis is Basis.RETRY_UNSURE and f.retried is not None and f.retried.head.failed > 0)
        or (f.basis is Basis.LOST and f.problem.fault not in (*GONE, Loss.INCOMPARABLE))
    ]


def _tracked(
    cell_run: ScheduledCellRun, finding: Finding | None, before: Mapping[str, TrackedFinding]
) -> TrackedFinding | None:
    earlier = before.get(f"{cell_run.cell.run.subject_id}/{cell_run.cell.name}")
    earlier = earlier.after(cell_run) if earlier else None
    if finding is None:
        return earlier
    fresh = TrackedFinding.first(cell_run, finding)
    return fresh.widened(earlier) if earlier and earlier.sight is Sight.WRONG else fresh


def apply(
    db: sa.Connection,
    turn: SubjectTurn,
    run: Run,
    news: Mapping[str, News],
    known: Mapping[str, str],
) -> None:
    """`known` holds the config's reasons, by finding."""
    for id, each in news.items():
        subject = inbox.subject(db, turn.repository.id, SubjectKind.REGRESSION, id)
        regression = rows.regressions.find(db, subject_id=subject.id)
        tracked = each.tracked
        if regression and regression.state in _FOLLOWED and regression.cells:
            tracked = tracked_in(regression) | tracked
        elif each.opening:
            regression = _open(db, subject, regression, run, each.opening)
        elif regression and regression.state is RegressionState.GONE and each.shows:
            regression = _turn(
                db, subject, regression, RegressionState.OPEN, commit=run.head_commit
            )
        else:  # it is still gone, or was closed while this run was being judged
            continue
        regression = _settle(db, subject, regression, tracked, run.head_commit)
        ids = set(map(by_name, ids_of(subject, regression)))
        reason = next((reason for id, reason in known.items() if by_name(id) in ids), None)
        if reason is not None and regression.state is RegressionState.OPEN:
            accept(db, subject, regression, "the config", reason)


def drop_cells(db: sa.Connection, turn: SubjectTurn, kept: Collection[str]) -> None:
    """Cells that have left the schedule can show nothing any more."""
    for subject, regression in history.regressions(db, turn.repository.id):
        tracked = tracked_in(regression) if regression.state in _FOLLOWED else {}
        gone = {
            key: replace(each, sight=Sight.ABSENT)
            for key, each in tracked.items()
            if each.schedule == turn.subject.id and each.cell not in kept
            if each.sight is Sight.WRONG
        }
        if gone:
            _settle(db, subject, regression, tracked | gone, None)


def accept(db: sa.Connection, subject: Subject, it: Regression, by: str, reason: str) -> None:
    """A number's present level becomes its normal one. A fault is followed until its fix."""
    tracked = tracked_in(it)
    for each in tracked.values():
        if each.memory and "levels" in each.memory:
            history.reset_level(db, each.schedule, each.cell, [*each.memory["levels"]], each.run)
    cells = {key: it.cells[key] for key, each in tracked.items() if each.memory is None}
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
    tracked: Mapping[str, TrackedFinding],
    commit: str | None,
) -> Regression:
    cells = {key: each.stored() for key, each in tracked.items()}
    regression = rows.regressions.change(db, regression, cells=cells)
    sights = {each.sight for each in tracked.values()}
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
