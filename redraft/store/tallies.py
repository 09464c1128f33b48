"""The report's tallies, one for each span of the feed of finished jobs."""

from sqlalchemy import ColumnElement, func, select, true

from redraft.schemas.tables import jobs
from redraft.store.batches import Batch
from redraft.store.database import Database

SPAN = 500


def jobs_of(batch: Batch | None, span: int | None = None) -> ColumnElement[bool]:
    which = jobs.c.batch_id == batch.id if batch else true()
    return which if span is None else which & jobs.c.cursor.between(span * SPAN, (span + 1) * SPAN - 1)


def listed_jobs(db: Database, batch: Batch | None) -> int:
    with db.read() as connection:
        return connection.execute(select(func.count()).where(jobs_of(batch), jobs.c.position.is_not(None))).scalar_one()


def stamps(db: Database) -> range:
    with db.read() as connection:
        return range((connection.scalar(select(func.max(jobs.c.cursor))) or 0) // SPAN + 1)
