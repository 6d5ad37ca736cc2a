"""A stored run: its report, its jobs and their files."""

import json
import threading
from collections import OrderedDict
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from passblame.report import CellResult, Report, View, render
from passblame.report.downloads import artifact_name, file_name
from passblame.report.html.page import Values
from passblame.report.html.report import report_values
from passblame.results.archive import ARTIFACT_NAME
from passblame.service.context import logger
from passblame.service.runs.stored_report import stored_report
from passblame.service.schedules import state
from passblame.spec import from_json
from passblame.store import history, jobs, rows
from passblame.store.database import Database
from passblame.store.model import Repository, Role, Run, RunState, Subject, SubjectKind
from passblame.web.pages.visit import NotShown, Visit
from passblame_runner.records import ARTIFACTS_FOLDER, RESULTS_FILE

KEPT_REPORTS = 8  # making one reads every result of its run

_kept: WeakKeyDictionary[Database, OrderedDict[str, Report]] = WeakKeyDictionary()
_making = threading.Lock()


@dataclass(frozen=True)
class _Stored:
    """A run that the visitor may see. It also serves the report's artifacts."""

    visit: Visit
    repository: Repository
    subject: Subject
    run: Run
    steps: list[jobs.Step]
    files: dict[str, set[str]]  # their names, by job

    def report(self) -> Report | None:
        """None for a run that compares nothing, or was stopped before it could."""
        compares = any(step.role is Role.HEAD for step in self.steps)
        if not compares or self.run.state not in (RunState.RUNNING, RunState.DONE):
            return None
        states = [(step.job.id, step.job.state) for step in self.steps]
        version = json.dumps([self.run.id, self.run.state, states, self.run.outcome])
        with _making:
            kept = _kept.setdefault(self.visit.database, OrderedDict())
            if version not in kept:
                kept[version] = stored_report(self.visit.database, self.run)
            kept.move_to_end(version)
            if len(kept) > KEPT_REPORTS:
                kept.popitem(last=False)
            return kept[version]

    def address(self, way: str, job: str, name: str, role: str = "") -> str:
        path = f"runs/{self.run.id}/{way}/{job}/{name}"
        return self.visit.link(self.repository, path, role=role)

    def read(self, cell: CellResult, name: str) -> bytes | None:
        job = self._holder(cell, name)
        with self.visit.database.read() as db:
            return jobs.read_file(db, job, f"{ARTIFACTS_FOLDER}/{name}") if job else None

    def download(self, cell: CellResult, name: str, role: str) -> str | None:
        job = self._holder(cell, name)
        return job and self.address("files", job, name, role)

    def frame(self, cell: CellResult, name: str) -> Values | None:
        job = self._holder(cell, name)
        return {"src": self.address("frames", job, name)} if job else None

    def series(self, cell: CellResult, keys: list[str]) -> dict[str, str]:
        """A pull request has none of its own: its rows are held against a schedule's."""
        with self.visit.database.read() as db:
            schedule: int | None = self.subject.id
            if self.subject.kind is not SubjectKind.SCHEDULE:
                schedule = history.schedule_measuring(db, self.subject.id, cell.name)
            among = rows.series.c.key.in_(keys)
            found = rows.series.all(db, among, subject_id=schedule, cell=cell.name)
        return {each.key: self.visit.link(self.repository, f"series/{each.id}") for each in found}

    def _holder(self, cell: CellResult, name: str) -> str | None:
        ours = (step.job.id for step in self.steps if step.cell == cell.name)
        return next((job for job in ours if f"{ARTIFACTS_FOLDER}/{name}" in self.files[job]), None)


def _enter(visit: Visit, db: sa.Connection, id: int) -> tuple[Repository, Subject, Run]:
    if (run := rows.runs.find(db, id=id)) is None:
        raise NotShown
    return *visit.subject(db, run.subject_id), run


def _load(visit: Visit, id: int) -> _Stored:
    with visit.database.read() as db:
        repository, subject, run = _enter(visit, db, id)
        steps = jobs.steps(db, run)
        files = {step.job.id: jobs.file_names(db, step.job.id) for step in steps}
    return _Stored(visit, repository, subject, run, steps, files)


def page(visit: Visit, id: int) -> Values:
    stored = _load(visit, id)
    run, c = stored.run, rows.runs.c
    with visit.database.read() as db:
        whole = (c.subject_id == run.subject_id, c.id > run.id, c.filter.is_(None))
        newer = db.scalar(sa.select(sa.func.max(c.id)).where(*whole))
        scheduled = stored.subject.kind is SubjectKind.SCHEDULE
        unfixed = state.open_regressions(db, [stored.repository.id]) if scheduled else []
    return _report_values(stored) | {
        "repository": stored.repository,
        "subject": stored.subject,
        "run": run,
        "newer": newer,
        "regressions": state.during(unfixed, run.subject_id, run.id),
        "steps": stored.steps,
        "commits": {
            s.job.id: [x.commit for x in from_json(s.job.spec).sides] for s in stored.steps
        },
        "results": {
            job: stored.address("files", job, RESULTS_FILE)
            for job, names in stored.files.items()
            if RESULTS_FILE in names
        },
    }


def _report_values(stored: _Stored) -> Values:
    try:
        report = stored.report()
    except sa.exc.SQLAlchemyError:
        raise
    except Exception:  # as the verdict did, most likely; then the jobs' files are wanted most
        logger.exception("could not make a report", extra={"fields": {"run": stored.run.id}})
        report = None
    if report is None:
        return {"report": None}
    on_pull = stored.subject.kind is not SubjectKind.SCHEDULE
    return report_values(report, stored, on_github=on_pull)


def report_json(visit: Visit, id: int) -> bytes:
    if (report := _load(visit, id).report()) is None:
        raise NotShown
    return render(report, View.JSON).encode()


def file(visit: Visit, id: int, job: str, name: str) -> tuple[bytes, str]:
    """With the name to save it under.

    Only of a job that this run has: the run is what the visitor's key was checked against.
    """
    if name != RESULTS_FILE and not ARTIFACT_NAME.fullmatch(name):
        raise NotShown
    with visit.database.read() as db:
        *_, run = _enter(visit, db, id)
        step = next((step for step in jobs.steps(db, run) if step.job.id == job), None)
        path = name if name == RESULTS_FILE else f"{ARTIFACTS_FOLDER}/{name}"
        if not step or (content := jobs.read_file(db, job, path)) is None:
            raise NotShown
    if name == RESULTS_FILE:
        return content, file_name("run", id, step.cell, step.role.name.lower(), name)
    return content, artifact_name(name, visit.query.get("role", ""))
