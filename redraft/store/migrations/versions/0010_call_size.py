"""A call's request may now name blobs, so its size as sent has a column."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    # SQLite reads through a long value to reach the columns behind it, so there the table is rebuilt.
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    with op.batch_alter_table(
        "redraft_calls", recreate="always" if is_sqlite else "never", partial_reordering=[("size", "content")]
    ) as calls:
        calls.add_column(sa.Column("size", sa.Integer, nullable=False, server_default="0"))
    op.execute("UPDATE redraft_calls SET size = length(content) WHERE state = 'unsent'")
