"""What one cell of a scheduled run came to, and what is kept of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa

from passblame import history
from passblame.compare import Comparison, Conclusion, Finding, Status
from passblame.compare.model import Gap
from passblame.config import ScheduledCell
from passblame.history.series import Reading, readings
from passblame.service.runs.cells import RunCell
from passblame.service.schedules.broken import BROKEN_RUNS
from passblame.spec import Phase
from passblame.store import history as stored
from passblame.store import rows
from passblame.store.model import Role
from passblame_runner.records import PAIRING, Better, Measurement

_ON_HEAD = (Status.NEW, Status.SUSPECTED, Status.EXISTING)


@dataclass(frozen=True)
class ScheduledCellRun:
    cell: RunCell
    place: ScheduledCell
    comparison: Comparison | None  # None when it broke: then it opens and closes nothing
    broken: str | None
    numbers: Mapping[history.Series, Reading]

    @classmethod
    def of(
        cls, cell: RunCell, place: ScheduledCell, accepted: Mapping[str, str]
    ) -> "ScheduledCellRun":
        if error := cell.job.error or _lost_later_job(cell):
            return cls(cell, place, None, error, {})
        comparison = cell.compare(accepted)
        empty_shard = place.shard is not None and not cell.head.tests
        for doubt in comparison.doubts:
            nothing_ran = doubt.gap is Gap.NO_TEST and not empty_shard
            if doubt.side != "base" and (nothing_ran or doubt.gap in (Gap.BROKE, Gap.DAMAGED)):
                return cls(cell, place, None, doubt.detail or doubt.gap.value, {})
        return cls(cell, place, comparison, None, readings([*_numbers(cell), *_times(comparison)]))

    @cached_property
    def findings(self) -> list[Finding]:
        """All that show on head, old ones too."""
        found = self.comparison.findings if self.comparison else ()
        return [finding for finding in found if finding.status in _ON_HEAD]

    def keep(self, db: sa.Connection) -> None:
        cell, comparison, step = self.cell, self.comparison, self.cell.step(Role.HEAD)
        assert step and step.plan
        rows.cell_runs.add(
            db,
            subject_id=cell.run.subject_id,
            cell=cell.name,
            run_id=cell.run.id,
            at=cell.run.created_at,
            commit=cell.run.head_commit,
            row=self.place.row,
            column=self.place.column,
            compiler_version=comparison and comparison.head and comparison.head.compiler_version,
            fingerprint=step.plan["fingerprint"],
            job_id=cell.job.id,
            verdict=(comparison.verdict if comparison else Conclusion.INCONCLUSIVE).value,
            broken=self.broken,
            findings=[finding.id for finding in self.findings],
        )
        stored.add_points(db, cell.run, cell.name, self.numbers)


def _lost_later_job(cell: RunCell) -> str | None:
    """Were such a night kept, the next would take its suspects as normal.

    It is let pass once the schedule's issue has told of it, as base may be what cannot be run.
    """
    error = next((step.job.error for step in cell.later_steps if step.job.error), None)
    if error is None:
        return None
    with cell.database.read() as db:
        last = stored.last_runs(db, cell.run.subject_id, cell.name, BROKEN_RUNS)
    return None if sum(each.broken is not None for each in last) == BROKEN_RUNS else error


def _times(comparison: Comparison) -> Iterator[Measurement]:
    gpu = comparison.head.gpu if comparison.head else None
    for call in (comparison.profile.calls or ()) if comparison.profile else ():
        if time := call.timing.head_us if call.timing else call.alone_us:
            name = f"{call.test} {call.function}#{call.ordinal}"
            yield Measurement(name, time, "us", Better.LOWER, call.function, gpu=gpu, method="call")


def _numbers(cell: RunCell) -> list[Measurement]:
    found = list(history.measurements(cell.head))
    follow_up = cell.progress.results.get(Phase.FOLLOW_UP)
    if follow_up and (pairing := follow_up.side(PAIRING)).complete:
        gpu = pairing.environment.gpu if pairing.environment else None
        found += history.measurements(pairing)
        for pair in pairing.pairs:
            if pair.timing:
                name, time = f"{pair.test} {pair.kernel}#{pair.ordinal}", pair.timing.head_us
                row = Measurement(
                    name, time, "us", Better.LOWER, pair.kernel, gpu=gpu, method="replay"
                )
                found.append(row)
    return found
