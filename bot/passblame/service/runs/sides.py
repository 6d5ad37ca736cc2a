"""The jobs of a cell's two sides: its shards, and what a stored baseline lets head leave out."""

import secrets
from dataclasses import replace

import sqlalchemy as sa

from passblame.config import Config, MatrixCell, job_spec
from passblame.github.errors import Refused, TooLarge
from passblame.github.repo import Repo
from passblame.phases import selection, shards
from passblame.results import Section
from passblame.service import ingest
from passblame.spec import JobSpec, Shard, baseline_key, selecting
from passblame.store import jobs
from passblame.store.database import Database
from passblame.store.model import BaselineKey, Job, JobState, Repository
from passblame_runner import __version__


def base_specs(
    config: Config, cell: MatrixCell, repository: str, commit: str, keyword: str | None = None
) -> list[JobSpec]:
    spec = job_spec(config, cell, id="", repository=repository, base=commit, keyword=keyword)
    spec = replace(spec, reduce=False)
    if cell.recipe.command:
        return _each(spec, [])
    spec = replace(spec, reuse=config.reuse, select=config.select and not keyword)
    return _each(spec, shards.split(config.shards))


def head_specs(
    spec: JobSpec, config: Config, base: Section | None, changes: selection.Changes | None
) -> list[JobSpec]:
    if spec.sides[0].recipe.command:
        return _each(spec, [])
    spec, part = replace(spec, reuse=config.reuse), base
    if base and (chosen := selecting(spec, selection.select(base, changes))).only_tests:
        spec, (part, _) = replace(chosen, select=True), selection.narrowed(base, chosen.only_tests)
    return _each(spec, shards.split(config.shards, part, base))


def _each(spec: JobSpec, parts: list[Shard]) -> list[JobSpec]:
    # Actions remembers ids that a new database would count out again.
    each = parts if len(parts) > 1 else [None]
    return [replace(spec, id=secrets.token_hex(8), shard=shard) for shard in each]


def key_of(repository: Repository, config: Config, spec: JobSpec) -> BaselineKey:
    (side,) = spec.sides
    assert side.commit is not None
    config_hash = f"{config.engine}-{baseline_key(spec, side)}"
    return BaselineKey(repository.id, side.commit, spec.cell.name, config_hash, __version__)


def stored_baselines(
    database: Database, repository: Repository, config: Config, commit: str
) -> dict[str, Section]:
    """By cell, where all of its jobs have ended, and head's jobs depend on it."""

    def ended(db: sa.Connection, cell: MatrixCell) -> list[Job]:
        specs = base_specs(config, cell, repository.name, commit)
        found = (jobs.baseline(db, key_of(repository, config, spec)) for spec in specs)
        done = [job for job in found if job and job.state is JobState.DONE]
        return done if len(done) == len(specs) else []

    if not config.select and config.shards == 1:
        return {}
    with database.read() as db:
        made = {cell.name: done for cell in config.matrix if (done := ended(db, cell))}
    return {
        name: shards.joined([ingest.side_of(database, job, "base") for job in done])
        for name, done in made.items()
    }


def changes_between(repo: Repo, config: Config, base: str, head: str) -> selection.Changes | None:
    try:
        return selection.trace(
            config,
            repo.changed_between(base, head),
            lambda path: (repo.file(path, base), repo.file(path, head)),
        )
    except (Refused, TooLarge):
        return None
