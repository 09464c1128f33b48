"""Child jobs, jobs that wait for a person, effects and memories."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for column in ("parent_id", "root_id"):
        op.add_column("redraft_jobs", sa.Column(column, sa.String))
    for column in ("reason", "parent_id", "root_id"):
        has_value = sa.text(f"{column} IS NOT NULL")
        op.create_index(
            f"ix_redraft_jobs_{column}", "redraft_jobs", [column], sqlite_where=has_value, postgresql_where=has_value
        )
    op.create_table(
        "redraft_effects",
        sa.Column("root_id", sa.String, sa.ForeignKey("redraft_jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("call", sa.String, primary_key=True),
        sa.Column("holder", sa.String, nullable=False),
    )
    op.create_table(
        "redraft_memories",
        sa.Column("id", sa.String, primary_key=True, nullable=False),
        sa.Column("name", sa.Text, nullable=False, index=True),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("importance", sa.Integer, nullable=False),
        sa.Column("job_id", sa.String, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("embedder", sa.Text),
        sa.Column("vector", sa.LargeBinary),
    )
