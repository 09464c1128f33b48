"""The report's tallies, the trigger that notes when a job file changes a finished job, and comparisons' caps."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# Workers set neither column, so their claims and saves never run it.
_TRIGGER = """
    CREATE TRIGGER redraft_note_amendment AFTER UPDATE OF spec, position ON redraft_jobs FOR EACH ROW
    WHEN (NEW.cursor IS NOT NULL AND (NEW.spec <> OLD.spec OR (NEW.position IS NULL) <> (OLD.position IS NULL)))
"""
_NOTE = """
    INSERT INTO redraft_amendments (cursor, times) VALUES (NEW.cursor, 1)
    ON CONFLICT (cursor) DO UPDATE SET times = redraft_amendments.times + 1;
"""


def upgrade() -> None:
    op.create_table(
        "redraft_tallies",
        sa.Column("batch_id", sa.Integer, primary_key=True, nullable=False),
        sa.Column("span", sa.BigInteger, primary_key=True, nullable=False),
        sa.Column("method", sa.Integer, nullable=False),
        sa.Column("jobs", sa.Integer, nullable=False),
        sa.Column("last_cursor", sa.BigInteger, nullable=False),
        sa.Column("amendments", sa.BigInteger, nullable=False),
        sa.Column("counts", sa.Text, nullable=False),
    )
    op.create_table(
        "redraft_amendments",
        sa.Column("cursor", sa.BigInteger, primary_key=True, nullable=False, autoincrement=False),
        sa.Column("times", sa.Integer, nullable=False),
    )
    op.create_table(
        "redraft_comparisons",
        sa.Column("file", sa.Text, primary_key=True, nullable=False),
        sa.Column("max_usd", sa.BigInteger),
    )
    if op.get_bind().dialect.name == "sqlite":
        op.execute(f"{_TRIGGER} BEGIN {_NOTE} END")
    else:
        body = f"$$ BEGIN {_NOTE} RETURN NULL; END $$"
        op.execute(f"CREATE FUNCTION redraft_note_amendment() RETURNS trigger LANGUAGE plpgsql AS {body}")
        op.execute(f"{_TRIGGER} EXECUTE FUNCTION redraft_note_amendment()")
