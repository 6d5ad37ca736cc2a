"""The schema. A change here needs a migration; a test holds the two equal."""

from enum import Enum
from typing import Any

import sqlalchemy as sa

from passblame.spec import Phase
from passblame.store import model

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)
# SQLite counts up only a column that is called INTEGER, and there it has 64 bits.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Json = sa.JSON(none_as_null=True)


class Text(sa.TypeDecorator[str]):
    """Any text: PostgreSQL refuses NUL, and both drivers refuse a lone surrogate."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd").encode(errors="replace").decode()


def _word(words: type[Enum]) -> sa.Enum:
    """Stored as plain text, so that a new word needs no migration."""
    return sa.Enum(
        words, native_enum=False, length=32, values_callable=lambda e: [w.value for w in e]
    )


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _part_of(name: str, kind: Any, parent: str, **options: Any) -> sa.Column[Any]:
    key = sa.ForeignKey(f"{parent}.id", ondelete="CASCADE")
    return sa.Column(name, kind, key, nullable=False, **options)


deliveries = sa.Table(
    "deliveries",
    metadata,
    _required("id", Text, primary_key=True),
    _required("received_at", sa.Double, index=True),
)

repositories = sa.Table(
    "repositories",
    metadata,
    _required("id", Serial, primary_key=True),
    _required("name", Text, unique=True),
    _required("watched_since", sa.Double),
    sa.Column("synced_until", sa.Double),
    _required("paused_until", sa.Double, default=0.0),
    sa.Column("public_at", sa.Double),
    sa.Column("url", Text),
    sqlite_autoincrement=True,
)

# One lease for all that a replica holds.
replicas = sa.Table(
    "replicas",
    metadata,
    _required("id", Text, primary_key=True),
    _required("alive_until", sa.Double),
)

tasks = sa.Table(
    "tasks",
    metadata,
    _part_of("repository_id", sa.BigInteger, "repositories", primary_key=True),
    _required("kind", _word(model.TaskKind), primary_key=True),
    _required("key", Text, primary_key=True),
    sa.Column("due_at", sa.Double, index=True),
    _required("failures", sa.Integer, default=0),
    sa.Column("replica", Text),
    sa.Column("fence", Text),
)

subjects = sa.Table(
    "subjects",
    metadata,
    _required("id", Serial, primary_key=True),
    _part_of("repository_id", sa.BigInteger, "repositories"),
    _required("kind", _word(model.SubjectKind)),
    _required("key", Text),
    _required("open", sa.Boolean, default=True),
    sa.Column("head_commit", Text, index=True),
    sa.Column("fingerprint", Text),
    _required("details", Json, default={}),
    _required("dormant", sa.Boolean, default=False),
    _required("rerun", sa.Boolean, default=False),
    sa.Column("approved_commit", Text),
    sa.Column("approved_by", Text),
    _required("comment_number", sa.Integer, default=0),
    _required("alarmed", sa.Boolean, default=False),
    _required("updated_at", sa.Double),
    sa.UniqueConstraint("repository_id", "kind", "key"),
    sqlite_autoincrement=True,
)

runs = sa.Table(
    "runs",
    metadata,
    _required("id", Serial, primary_key=True),
    _part_of("subject_id", sa.BigInteger, "subjects", index=True),
    _required("state", _word(model.RunState), index=True),
    _required("phase", _word(Phase), default=Phase.VALIDATE),
    _required("head_commit", Text),
    sa.Column("base_commit", Text),
    _required("target", Text),
    _required("config", sa.LargeBinary),
    _required("untrusted", sa.Boolean),
    sa.Column("filter", Json),
    sa.Column("reason", Text),
    sa.Column("outcome", Json),
    _required("published", sa.Boolean, default=False),
    _required("asked_at", sa.Double),
    _required("created_at", sa.Double),
    sqlite_autoincrement=True,
)

jobs = sa.Table(
    "jobs",
    metadata,
    _required("id", Text, primary_key=True),
    _part_of("repository_id", sa.BigInteger, "repositories", index=True),
    _required("spec", Text),
    _required("config", sa.LargeBinary),
    _required("pool", Text, default=""),
    _required("untrusted", sa.Boolean),
    _required("state", _word(model.JobState), default=model.JobState.QUEUED),
    sa.Column("error", Text),
    sa.Column("url", Text),
    _required("created_at", sa.Double),
)

# Many to many: one baseline job serves every run with that merge base.
run_jobs = sa.Table(
    "run_jobs",
    metadata,
    _part_of("run_id", sa.BigInteger, "runs", primary_key=True),
    _required("cell", Text, primary_key=True),
    _required("role", _word(model.Role), primary_key=True),
    _part_of("job_id", Text, "jobs", primary_key=True, index=True),
    sa.Column("plan", Json),
)

attempts = sa.Table(
    "attempts",
    metadata,
    _part_of("job_id", Text, "jobs", primary_key=True),
    _required("number", sa.Integer, primary_key=True),
    _required("state", _word(model.AttemptState), default=model.AttemptState.ACTIVE),
    sa.Column("handle", Text),
    sa.Column("replica", Text, index=True),
    sa.Column("error", Text),
    _required("starts", sa.Integer, default=0),
    _required("created_at", sa.Double),
    _required("asked_at", sa.Double, default=0.0),
)

# In the database rather than on a disk, so that every replica can read them.
files = sa.Table(
    "files",
    metadata,
    _part_of("job_id", Text, "jobs", primary_key=True),
    _required("name", Text, primary_key=True),
    _required("deflated", sa.LargeBinary),
)

baselines = sa.Table(
    "baselines",
    metadata,
    _part_of("repository_id", sa.BigInteger, "repositories", primary_key=True),
    _required("commit", Text, primary_key=True),
    _required("cell", Text, primary_key=True),
    _required("config_hash", Text, primary_key=True),
    _required("runner_version", Text, primary_key=True),
    _part_of("job_id", Text, "jobs", index=True),
)

requests = sa.Table(
    "requests",
    metadata,
    _part_of("subject_id", sa.BigInteger, "subjects", primary_key=True),
    _required("comment_id", sa.BigInteger, primary_key=True),
    _required("author", Text),
    _required("body", Text),
    _required("created_at", sa.Double, index=True),
    sa.Column("may_write", sa.Boolean),
    sa.Column("replies", Json),
    _required("answered", sa.Boolean, default=False),
)

acceptances = sa.Table(
    "acceptances",
    metadata,
    _part_of("subject_id", sa.BigInteger, "subjects", primary_key=True),
    _required("finding", Text, primary_key=True),
    _required("author", Text),
    _required("reason", Text),
)

posts = sa.Table(
    "posts",
    metadata,
    _part_of("subject_id", sa.BigInteger, "subjects", primary_key=True),
    _required("key", Text, primary_key=True),
    _required("nonce", Text),
    sa.Column("github_id", sa.BigInteger),
    sa.Column("url", Text),
    sa.Column("digest", Text),
    _required("written_at", sa.Double),
)

# History outlives the runs and jobs that it names, so those are no foreign keys.
cell_runs = sa.Table(
    "cell_runs",
    metadata,
    _part_of("subject_id", sa.BigInteger, "subjects", primary_key=True),
    _required("cell", Text, primary_key=True),
    _required("run_id", sa.BigInteger, primary_key=True),
    _required("at", sa.Double),
    _required("commit", Text),
    _required("row", Text),
    _required("column", Text),
    sa.Column("compiler_version", Text),
    _required("fingerprint", Text),
    _required("job_id", Text),
    _required("verdict", Text),
    sa.Column("broken", Text),
    _required("findings", Json),
)

series = sa.Table(
    "series",
    metadata,
    _required("id", Serial, primary_key=True),
    _part_of("subject_id", sa.BigInteger, "subjects"),
    _required("cell", Text),
    _required("key", Text),
    _required("name", Text),
    _required("metric", Text),
    _required("unit", Text),
    sa.Column("better", Text),
    _required("gpu", Text),
    _required("method", Text),
    _required("level_run", sa.BigInteger, default=0),
    sa.UniqueConstraint("subject_id", "cell", "key"),
    sqlite_autoincrement=True,
)

points = sa.Table(
    "points",
    metadata,
    _part_of("series_id", sa.BigInteger, "series", primary_key=True),
    _required("run_id", sa.BigInteger, primary_key=True),
    _required("at", sa.Double),
    _required("commit", Text),
    _required("value", sa.Double),
)

regressions = sa.Table(
    "regressions",
    metadata,
    _part_of("subject_id", sa.BigInteger, "subjects", primary_key=True),
    _required("state", _word(model.RegressionState), default=model.RegressionState.OPEN),
    _required("turn", Json, default={}),
    _required("run_id", sa.BigInteger),
    _required("title", Text),
    _required("evidence", Text),
    sa.Column("culprit", Text),
    _required("cells", Json, default={}),
    sa.Column("number", sa.BigInteger),
    sa.Column("url", Text),
    _required("opened_at", sa.Double),
    sa.Column("posted_at", sa.Double),
)
