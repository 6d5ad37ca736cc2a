"""Opens SQLite or PostgreSQL, brings its schema up to date and hands out transactions."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

SCHEMA_LOCK = 0  # no repository has this id
BUSY_SECONDS = 30


class DatabaseError(Exception):
    """The database cannot be used. The message says why and holds no password."""


class Database:
    def __init__(self, url: str, connections: int = 8) -> None:
        parsed = _parse(url)
        self._sqlite = parsed.get_backend_name() == "sqlite"
        self.engine = (_sqlite if self._sqlite else _postgresql)(parsed, connections)
        ends = ("", "-wal", "-shm") if self._sqlite else ()
        self.files = tuple(Path(f"{parsed.database}{end}").resolve() for end in ends)
        # SQLite's own wait for a writer is a sleep of up to 100 ms; a lock wakes at once.
        self._writer: AbstractContextManager[object] = (
            threading.Lock() if self._sqlite else nullcontext()
        )
        try:
            self._migrate()
        except sa.exc.DBAPIError as error:
            self.close()
            raise DatabaseError(f"Cannot use the database {parsed}: {error.orig}") from None

    def read(self) -> sa.Connection:
        """For `with`. Each query sees what was committed before it."""
        return self.engine.connect()

    @contextmanager
    def write(self, *repository_ids: int) -> Iterator[sa.Connection]:
        """One transaction, which no other that names one of these repositories overlaps.

        So code may read, decide and write without a race on either database. Keep it short,
        and never call GitHub inside it.
        """
        with self._writer, self.engine.begin() as db:
            if self._sqlite:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                for key in sorted(set(repository_ids)):
                    lock = sa.func.pg_advisory_xact_lock(sa.literal(key, sa.BigInteger))
                    db.execute(sa.select(lock))
            yield db

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self) -> None:
        config = Config()
        folder = str(Path(__file__).with_name("migrations"))
        config.set_main_option("script_location", folder.replace("%", "%%"))
        known = {script.revision for script in ScriptDirectory(folder).walk_revisions()}
        with self.write(SCHEMA_LOCK) as db:
            found = MigrationContext.configure(db).get_current_revision()
            if found is not None and found not in known:
                raise DatabaseError(
                    f"The database has schema {found}, from a newer passblame; this one knows "
                    f"up to {max(known)}. Upgrade passblame. Nothing was changed."
                )
            config.attributes["connection"] = db
            command.upgrade(config, "head")


def _parse(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = sa.URL.create("unknown")
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return parsed
    raise DatabaseError(
        "PASSBLAME_DATABASE_URL must be `sqlite:///FILE` or `postgresql://USER@HOST/NAME`."
    )


def _sqlite(url: sa.URL, connections: int) -> sa.Engine:
    try:
        Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DatabaseError(f"Cannot make the database's folder: {error}") from None
    engine = sa.create_engine(
        url, pool_size=connections, connect_args={"timeout": BUSY_SECONDS}, hide_parameters=True
    )

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # `write` says BEGIN itself
        _switch_to_wal(connection)
        # What was acknowledged to GitHub must outlast a power cut.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """This one statement ignores the busy timeout when two processes open a new file."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _postgresql(url: sa.URL, connections: int) -> sa.Engine:
    try:
        engine = sa.create_engine(
            url.update_query_dict({"connect_timeout": "10", **url.query}),
            pool_size=connections,
            pool_pre_ping=True,
            hide_parameters=True,
        )
    except ImportError:
        raise DatabaseError("PostgreSQL needs the extra `passblame[postgres]`.") from None

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: sa.engine.interfaces.DBAPIConnection, _: object) -> None:
        # A replica that freezes inside a transaction must not keep a repository's lock.
        limit = f"SET idle_in_transaction_session_timeout = '{2 * BUSY_SECONDS}s'"
        connection.cursor().execute(limit)
        connection.commit()

    return engine
