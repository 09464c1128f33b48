"""The first tables."""

import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, *details: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *details, nullable=False, **options)


def _meters() -> list[sa.Column[Any]]:
    tokens = ("input_tokens", "output_tokens", "cache_write_tokens", "cache_read_tokens")
    return [*(_required(name, sa.BigInteger) for name in tokens), sa.Column("cost_usd", sa.BigInteger)]


def upgrade() -> None:
    database = op.create_table(
        "redraft_database",
        _required("identity", sa.String, primary_key=True),
        _required("last_cursor", sa.BigInteger),
    )
    op.bulk_insert(database, [{"identity": uuid.uuid4().hex, "last_cursor": 0}])
    op.create_table(
        "redraft_blobs",
        _required("digest", sa.String, primary_key=True),
        _required("content", sa.LargeBinary),
    )
    op.create_table(
        "redraft_workspaces",
        _required("id", sa.String, primary_key=True),
        _required("manifest", sa.Text),
        _required("stored_at", sa.Double),
    )
    op.create_table(
        "redraft_workers",
        _required("id", sa.String, primary_key=True),
        _required("crew", sa.String),
        _required("host", sa.String),
        _required("pid", sa.Integer),
        _required("slots", sa.Text),
        _required("checks", sa.Text),
        _required("alive_until", sa.Double),
    )
    op.create_table(
        "redraft_batches",
        _required("id", sa.Integer, primary_key=True),
        _required("name", sa.Text, unique=True),
        sa.Column("file", sa.Text, unique=True),
        sa.Column("inputs", sa.Text),
        _required("crew", sa.String, index=True),
        _required("sealed", sa.Boolean),
        sa.Column("paused", sa.Text),
        sa.Column("max_usd", sa.BigInteger),
        _required("spent_usd", sa.BigInteger),
        _required("created_at", sa.Double),
    )
    op.create_table(
        "redraft_jobs",
        _required("id", sa.String, primary_key=True),
        _required("batch_id", sa.Integer, sa.ForeignKey("redraft_batches.id")),
        sa.Column("name", sa.Text, index=True),
        sa.Column("key", sa.Text, unique=True),
        sa.Column("match", sa.String),
        sa.Column("position", sa.BigInteger),
        sa.Column("file", sa.Text),
        sa.Column("file_digest", sa.String),
        _required("rank", sa.Integer),
        _required("spec", sa.Text),
        sa.Column("workspace_id", sa.String, sa.ForeignKey("redraft_workspaces.id")),
        _required("task_digest", sa.String),
        _required("check_digest", sa.String),
        _required("status", sa.String),
        sa.Column("reason", sa.String),
        sa.Column("detail", sa.Text),
        _required("history", sa.Text),
        _required("attempts", sa.Integer),
        _required("spent_usd", sa.BigInteger),
        _required("created_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("cursor", sa.BigInteger, unique=True),
        _required("step", sa.Integer),
        _required("stage", sa.String),
        _required("queue", sa.String),
        sa.Column("token", sa.String),
        sa.Column("worker", sa.String),
        _required("lost_leases", sa.Integer),
        sa.Column("due_at", sa.Double),
        sa.Column("sent_at", sa.Double),
        *_meters(),
        sa.Index("ix_redraft_jobs_match", "batch_id", "match", unique=True),
        sa.Index("ix_redraft_jobs_listing", "batch_id", "position"),
        sa.Index("ix_redraft_jobs_line", "status", "batch_id", "rank", "position"),
    )
    op.create_table(
        "redraft_steps",
        _required("job_id", sa.String, sa.ForeignKey("redraft_jobs.id", ondelete="CASCADE"), primary_key=True),
        _required("number", sa.Integer, primary_key=True),
        _required("stage", sa.String),
        _required("attempt", sa.Integer),
        _required("worker", sa.String),
        _required("started_at", sa.Double),
        _required("seconds", sa.Double),
        sa.Column("model", sa.Text),
        _required("decision", sa.String),
        _required("why", sa.Text),
        _required("body", sa.Text),
        *_meters(),
    )
    op.create_table(
        "redraft_reservations",
        _required("token", sa.String, primary_key=True),
        _required("job_id", sa.String, sa.ForeignKey("redraft_jobs.id"), index=True),
        _required("batch_id", sa.Integer, index=True),
        _required("usd", sa.BigInteger),
    )
    op.create_table(
        "redraft_paces",
        _required("model", sa.Text, primary_key=True),
        *(_required(name, sa.Double) for name in ("next_request_at", "next_tokens_at", "line_ends_at", "held_until")),
        _required("errors", sa.Integer),
    )
