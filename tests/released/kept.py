"""What release 0.1.0 wrote, and how to put its database and its GitHub back."""

import gzip
import json
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from tests.github_standin.checks import Check
from tests.github_standin.pulls import Comment

KEPT = Path(__file__).with_name("0.1.0")
SCHEMA = "0001"
GITHUB = json.loads((KEPT / "github.json").read_text())


def assert_holds(read, written, where=""):
    """Later releases may add fields."""
    if isinstance(written, dict):
        assert written.keys() <= read.keys(), where
        for key, value in written.items():
            assert_holds(read[key], value, f"{where}.{key}")
    elif isinstance(written, list):
        assert len(read) == len(written), where
        for at, value in enumerate(written):
            assert_holds(read[at], value, f"{where}[{at}]")
    else:
        assert read == written, where


def unpack_database(path):
    path.write_bytes(gzip.decompress((KEPT / "database.sqlite.gz").read_bytes()))
    return f"sqlite:///{path}"


def rows_in(url):
    """By table, in the order of its key. The schema is the database's own, not today's."""
    with _engine(url).connect() as db:
        return {
            table.name: [row._asdict() for row in _sorted(db.execute(table.select()), table)]
            for table in _tables(db)
        }


def restore_database(url, rows):
    """Leaves the empty database at `url` as the release would have."""
    if url.startswith("sqlite"):
        unpack_database(Path(sa.make_url(url).database))
        return
    with _engine(url).begin() as db:
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", "passblame.store:migrations")
        command.upgrade(config, SCHEMA)
        for table in _tables(db):
            for row in rows[table.name]:
                # In a JSON column, None would become JSON's null.
                db.execute(table.insert(), {k: v for k, v in row.items() if v is not None})
            if (serial := table.autoincrement_column) is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, serial.name)
                db.execute(sa.select(sa.func.setval(sequence, sa.func.max(serial))))


def restore_github(hub):
    """Returns the repository. Call it before a bot listens."""
    repo = hub.create_repo("kernels/attention")
    pull = repo.open_pull({})
    repo.git.run("fetch", KEPT / "repository.git-bundle", "+refs/*:refs/*")
    for ref in repo.git.refs:
        repo.git.refs[ref] = repo.git.run("rev-parse", ref).decode().strip()
    pull.base_sha, pull.head_sha = GITHUB["pull"]["base"], GITHUB["pull"]["head"]
    issues = [repo.open_issue(it["title"], it["body"], it["author"]) for it in GITHUB["issues"]]
    for thread, kept in zip([pull, *issues], [GITHUB["pull"], *GITHUB["issues"]], strict=True):
        assert thread.number == kept["number"]
        for each in kept["comments"]:
            repo.comments[each["id"]] = Comment(thread, **each, updated_at=each["created_at"])
            thread.comments.append(repo.comments[each["id"]])
    repo.checks |= {each["id"]: Check(repo, **each) for each in GITHUB["checks"]}
    while hub.new_id() < max(*repo.comments, *repo.checks):
        pass
    return repo


def _engine(url):
    return sa.create_engine(
        url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
    )


def _tables(db):
    metadata = sa.MetaData()
    metadata.reflect(db)
    return [table for table in metadata.sorted_tables if table.name != "alembic_version"]


def _sorted(rows, table):
    """Here, since the two databases may sort text differently."""
    return sorted(rows, key=lambda row: [row._mapping[column] for column in table.primary_key])
