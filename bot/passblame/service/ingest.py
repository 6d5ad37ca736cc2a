"""Moves a finished job's output into the database, and reads it back."""

from passblame.results import Artifact, Results, Section, read_results
from passblame.service.context import Turn
from passblame.service.redaction import redaction
from passblame.store import jobs
from passblame.store.database import Database
from passblame.store.model import Job, JobState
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
