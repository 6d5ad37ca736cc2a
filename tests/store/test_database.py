"""The schema and its migration, on both databases."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from passblame.store import inbox, rows, tables
from passblame.store.database import Database, DatabaseError
from passblame.store.model import SubjectKind


def test_the_migration_makes_the_tables(database_url):
    with Database(database_url).read() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []
        for table in tables.metadata.tables.values():  # Alembic does not compare these
            key = sa.inspect(db).get_pk_constraint(table.name)["constrained_columns"]
            assert key == [column.name for column in table.primary_key]


def test_replicas_can_start_together(database_url):
    script = (
        "import sys; from passblame.store.database import Database;"
        "print(flush=True); input(); Database(sys.argv[1])"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", script, database_url]
    replicas = [subprocess.Popen(command, **pipes) for _ in range(3)]
    for replica in replicas:
        replica.stdout.readline()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda replica: replica.communicate(b"\n"), replicas))
    assert [replica.returncode for replica in replicas] == [0, 0, 0]


def test_a_newer_schema_is_refused(database_url):
    with Database(database_url).write() as db:
        db.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(DatabaseError, match="schema 9999, from a newer passblame"):
        Database(database_url)


def test_writers_of_one_repository_take_turns(database_url):
    replicas = [Database(database_url) for _ in range(2)]
    with replicas[0].write() as db:
        repository = inbox.watch(db, "kernels/attention")

    def count(turn):
        with replicas[turn % 2].write(repository.id) as db:
            subject = inbox.subject(db, repository.id, SubjectKind.PULL, 1)
            rows.subjects.change(db, subject, comment_number=subject.comment_number + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(40)))
    with replicas[0].read() as db:
        assert [subject.comment_number for subject in rows.subjects.all(db)] == [40]


def test_any_text_can_be_stored(database_url):
    with Database(database_url).write() as db:
        repository = inbox.watch(db, "kernels/attention")
        odd = "a\0b\ud800'; --"
        subject = inbox.subject(db, repository.id, SubjectKind.PULL, odd, details={"ref": odd})
        assert (subject.key, subject.details) == ("a\ufffdb?'; --", {"ref": odd})


def test_sqlite_is_in_wal_mode(tmp_path):
    with Database(f"sqlite:///{tmp_path}/new/folder/a.db").read() as db:
        assert db.scalar(sa.text("PRAGMA journal_mode")) == "wal"


@pytest.mark.parametrize("url", ["", "a.db", "sqlite://", "mysql://u:hunter2@127.0.0.1:9/d"])
def test_other_databases_are_refused(url):
    with pytest.raises(DatabaseError, match="must be `sqlite:///FILE` or `postgresql://"):
        Database(url)


def test_a_file_that_is_no_database_is_left_as_it_is(tmp_path):
    (path := tmp_path / "notes.txt").write_text("words " * 100)
    with pytest.raises(DatabaseError, match="not a database"):
        Database(f"sqlite:///{path}")
    assert path.read_text() == "words " * 100


def test_an_error_holds_no_password():
    with pytest.raises(DatabaseError) as caught:
        Database("postgres://user:hunter2@127.0.0.1:9/passblame")
    assert "hunter2" not in str(caught.value)
