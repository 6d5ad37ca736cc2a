"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
    )
    op.create_index("ix_deliveries_received_at", "deliveries", ["received_at"])
    op.create_table(
        "replicas",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("alive_until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_replicas"),
    )
    op.create_table(
        "repositories",
        sa.Column("id", Serial, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("watched_since", sa.Double(), nullable=False),
        sa.Column("synced_until", sa.Double()),
        sa.Column("paused_until", sa.Double(), nullable=False),
        sa.Column("public_at", sa.Double()),
        sa.Column("url", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_repositories"),
        sa.UniqueConstraint("name", name="uq_repositories_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("repository_id", sa.BigInteger(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("config", sa.LargeBinary(), nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("untrusted", sa.Boolean(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("url", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["repositories.id"], name="fk_jobs_repository_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
    )
    op.create_index("ix_jobs_repository_id", "jobs", ["repository_id"])
    op.create_table(
        "subjects",
        sa.Column("id", Serial, nullable=False),
        sa.Column("repository_id", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("open", sa.Boolean(), nullable=False),
        sa.Column("head_commit", sa.Text()),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.Column("dormant", sa.Boolean(), nullable=False),
        sa.Column("rerun", sa.Boolean(), nullable=False),
        sa.Column("approved_commit", sa.Text()),
        sa.Column("approved_by", sa.Text()),
        sa.Column("comment_number", sa.Integer(), nullable=False),
        sa.Column("alarmed", sa.Boolean(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_subjects_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_subjects"),
        sa.UniqueConstraint(
            "repository_id", "kind", "key", name="uq_subjects_repository_id_kind_key"
        ),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_subjects_head_commit", "subjects", ["head_commit"])
    op.create_table(
        "tasks",
        sa.Column("repository_id", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double()),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("replica", sa.Text()),
        sa.Column("fence", sa.Text()),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_tasks_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("repository_id", "kind", "key", name="pk_tasks"),
    )
    op.create_index("ix_tasks_due_at", "tasks", ["due_at"])
    op.create_table(
        "acceptances",
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("finding", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name="fk_acceptances_subject_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("subject_id", "finding", name="pk_acceptances"),
    )
    op.create_table(
        "attempts",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("handle", sa.Text()),
        sa.Column("replica", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("starts", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_attempts_job_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", "number", name="pk_attempts"),
    )
    op.create_index("ix_attempts_replica", "attempts", ["replica"])
    op.create_table(
        "baselines",
        sa.Column("repository_id", sa.BigInteger(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("cell", sa.Text(), nullable=False),
        sa.Column("config_hash", sa.Text(), nullable=False),
        sa.Column("runner_version", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_baselines_job_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["repositories.id"],
            name="fk_baselines_repository_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(
            "repository_id", "commit", "cell", "config_hash", "runner_version", name="pk_baselines"
        ),
    )
    op.create_index("ix_baselines_job_id", "baselines", ["job_id"])
    op.create_table(
        "files",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("deflated", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_files_job_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", "name", name="pk_files"),
    )
    op.create_table(
        "posts",
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("nonce", sa.Text(), nullable=False),
        sa.Column("github_id", sa.BigInteger()),
        sa.Column("url", sa.Text()),
        sa.Column("digest", sa.Text()),
        sa.Column("written_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name="fk_posts_subject_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("subject_id", "key", name="pk_posts"),
    )
    op.create_table(
        "requests",
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("comment_id", sa.BigInteger(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("may_write", sa.Boolean()),
        sa.Column("replies", sa.JSON()),
        sa.Column("answered", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name="fk_requests_subject_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("subject_id", "comment_id", name="pk_requests"),
    )
    op.create_index("ix_requests_created_at", "requests", ["created_at"])
    op.create_table(
        "runs",
        sa.Column("id", Serial, nullable=False),
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("phase", sa.String(32), nullable=False),
        sa.Column("head_commit", sa.Text(), nullable=False),
        sa.Column("base_commit", sa.Text()),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("config", sa.LargeBinary(), nullable=False),
        sa.Column("untrusted", sa.Boolean(), nullable=False),
        sa.Column("filter", sa.JSON()),
        sa.Column("reason", sa.Text()),
        sa.Column("outcome", sa.JSON()),
        sa.Column("published", sa.Boolean(), nullable=False),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name="fk_runs_subject_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_runs_state", "runs", ["state"])
    op.create_index("ix_runs_subject_id", "runs", ["subject_id"])
    op.create_table(
        "run_jobs",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("cell", sa.Text(), nullable=False),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("plan", sa.JSON()),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_run_jobs_job_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name="fk_run_jobs_run_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "cell", "role", "job_id", name="pk_run_jobs"),
    )
    op.create_index("ix_run_jobs_job_id", "run_jobs", ["job_id"])
    op.create_table(
        "cell_runs",
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("cell", sa.Text(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("row", sa.Text(), nullable=False),
        sa.Column("column", sa.Text(), nullable=False),
        sa.Column("compiler_version", sa.Text()),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("broken", sa.Text()),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name="fk_cell_runs_subject_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("subject_id", "cell", "run_id", name="pk_cell_runs"),
    )
    op.create_table(
        "series",
        sa.Column("id", Serial, nullable=False),
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("cell", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("unit", sa.Text(), nullable=False),
        sa.Column("better", sa.Text()),
        sa.Column("gpu", sa.Text(), nullable=False),
        sa.Column("method", sa.Text(), nullable=False),
        sa.Column("level_run", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name="fk_series_subject_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_series"),
        sa.UniqueConstraint("subject_id", "cell", "key", name="uq_series_subject_id_cell_key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "points",
        sa.Column("series_id", sa.BigInteger(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["series_id"], ["series.id"], name="fk_points_series_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("series_id", "run_id", name="pk_points"),
    )
    op.create_table(
        "regressions",
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("turn", sa.JSON(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("evidence", sa.Text(), nullable=False),
        sa.Column("culprit", sa.Text()),
        sa.Column("cells", sa.JSON(), nullable=False),
        sa.Column("number", sa.BigInteger()),
        sa.Column("url", sa.Text()),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("posted_at", sa.Double()),
        sa.ForeignKeyConstraint(
            ["subject_id"], ["subjects.id"], name="fk_regressions_subject_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("subject_id", name="pk_regressions"),
    )
