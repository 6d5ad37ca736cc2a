"""Moves a finished job's output into the database, and reads it back."""

from functools import partial

from passblame.engines import Evidence
from passblame.results import Artifact, Results, Section, read_results
from passblame.service.context import Turn
from passblame.service.redaction import redaction
from passblame.store import jobs, rows
from passblame.store.database import Database
from passblame.store.model import Job, JobState, Role
from passblame_runner.artifacts import EVIDENCE_SUFFIX
from passblame_runner.records import ARTIFACTS_FOLDER, RESULTS_FILE


def keep(turn: Turn, job: Job, output: Artifact) -> None:
    """A transaction for each file, so that a large output keeps no webhook waiting."""
    files = {f"{ARTIFACTS_FOLDER}/{name}": content for name, content in output.files.items()}
    for name, content in {**files, RESULTS_FILE: output.content}.items():
        packed = jobs.pack(redaction(turn.settings).data(content))
        with turn.write() as db:
            jobs.put_file(db, job.id, name, packed)


def results_of(database: Database, job: Job) -> Results | None:
    """None for a job that left none."""
    with database.read() as db:
        content = jobs.read_file(db, job.id, RESULTS_FILE) if job.state is JobState.DONE else None
    return None if content is None else read_results(content)


def side_of(database: Database, job: Job, name: str) -> Section:
    results = results_of(database, job)
    return results.side(name) if results else Section(damage=job.error or job.state.value)


def evidence_for(database: Database, head: Job) -> list[Evidence]:
    """From the base jobs of its own cell and run, which hold no code of the pull request."""

    def content(job: Job, name: str) -> bytes | None:
        with database.read() as db:
            return jobs.read_file(db, job.id, name)

    found = []
    with database.read() as db:
        steps = [step for run in jobs.waiting_runs(db, head.id) for step in jobs.steps(db, run)]
        cells = {step.cell for step in steps if step.job.id == head.id and step.role is Role.HEAD}
        for job in (s.job for s in steps if s.cell in cells and s.role is Role.BASE):
            if job.state is JobState.DONE and not job.untrusted:
                last = max(rows.attempts.all(db, job_id=job.id), key=lambda each: each.number)
                found += [
                    Evidence(
                        name.rpartition("/")[2], last.handle or "", partial(content, job, name)
                    )
                    for name in sorted(jobs.file_names(db, job.id))
                    if name.endswith(EVIDENCE_SUFFIX)
                ]
    return found
