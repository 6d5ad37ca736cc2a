"""A run's report from the database alone, at any time."""

from collections.abc import Iterable, Mapping

from passblame.report import CellResult, Report
from passblame.service.runs.cells import RunCell, cells_of
from passblame.service.runs.planning import Filter
from passblame.service.runs.stored_verdict import StoredVerdict
from passblame.store.database import Database
from passblame.store.model import Run, RunState


def stored_report(database: Database, run: Run) -> Report:
    with database.read() as db:
        cells = cells_of(db, database, run)
    accepted = StoredVerdict.load(run.outcome).accepted if run.outcome else {}
    return report_of(run, cells, (cell_result(cell, accepted) for cell in cells))


def report_of(run: Run, cells: list[RunCell], results: Iterable[CellResult]) -> Report:
    only, matrix = Filter.of(run), cells[0].config.matrix if cells else ()
    scheduled = any(cell.scheduled for cell in cells)
    return Report(
        cells=tuple(results),
        head_commit=run.head_commit,
        base_commit=run.base_commit,
        base_branch=None if scheduled else run.target,
        test_filter=only.keyword,
        cells_left_out=tuple(cell.name for cell in matrix if not only.takes(cell)),
    )


def cell_result(cell: RunCell, accepted: Mapping[str, str]) -> CellResult:
    job, running = cell.job, cell.run.state is RunState.RUNNING
    if cell.failed:
        return CellResult(cell.name, failure=job.error, url=job.url)
    if running and not cell.over:
        unfinished = next(step.job for step in cell.steps if not step.job.state.over)
        return CellResult(cell.name, progress=unfinished.state.value, url=job.url)
    if not running and cell.run.state is not RunState.DONE:
        return CellResult(cell.name, failure=cell.run.state.value, url=job.url)
    return CellResult(cell.name, cell.compare(accepted), url=job.url)
