"""A person's answer to a job that has ended, and the queue of jobs that need one."""

from sqlalchemy import ColumnElement, Text, cast, func, select, tuple_, update

from redraft.schemas.errors import InputError
from redraft.schemas.history import Correction, History, Retries
from redraft.schemas.result import UNFINISHED, Reason, Status
from redraft.schemas.tables import jobs
from redraft.store import blobs, states
from redraft.store.batches import Batch
from redraft.store.database import Database

_TO_REVIEW = (jobs.c.status == Status.UNRESOLVED) & states.IS_LISTED
# That of the index which starts with the status.
_ORDER = jobs.c["batch_id", "rank", "position"]


class StaleReview(InputError):
    """What a person acts on is no longer as they saw it."""


def add(db: Database, job_id: str, correction: Correction, cursor: int | None) -> None:
    """Queue the job to have it checked. `cursor` is the one that the job had when it was read."""
    with db.write() as connection, blobs.packing(db, connection) as pack:
        row = blobs.first(connection, select(jobs).where(jobs.c.id == job_id).with_for_update())
        if not row or row.status in UNFINISHED or row.cursor != cursor:
            raise StaleReview("the job has changed meanwhile, so nothing was done; look at it again")
        history = History.model_validate(row.history)
        history.correction, history.retries = correction, Retries()
        values = pack.row(job_id, states.reopened() | {"history": history.as_stored()})
        connection.execute(update(jobs).where(jobs.c.id == job_id), values)


def listed(db: Database, batch: Batch) -> set[str]:
    """The ids of the batch's results that have a person's answer, whether or not that passes."""
    may_have_one = (jobs.c.status != Status.PASSED) | (jobs.c.reason == Reason.CORRECTED)
    query = select(*jobs.c["id", "history"]).where(
        jobs.c.batch_id == batch.id, states.IS_LISTED, may_have_one, cast(jobs.c.history, Text).contains('"correction"')
    )
    with db.read() as connection:
        return {job_id for job_id, history in connection.execute(query) if "correction" in history}


def count_to_review(db: Database, batch_id: int | None) -> int:
    with db.read() as connection:
        return connection.execute(select(func.count()).where(_to_review(batch_id))).scalar_one()


def next_to_review(db: Database, batch_id: int | None, after: str | None) -> str | None:
    """After the last comes the first."""
    queue = select(jobs.c.id).where(_to_review(batch_id), jobs.c.id != (after or "")).order_by(*_ORDER).limit(1)
    with db.read() as connection:
        place = connection.execute(select(*_ORDER).where(jobs.c.id == after, states.IS_LISTED)).first()
        found: str | None = connection.scalar(queue.where(tuple_(*_ORDER) > tuple(place))) if place else None
        return found or connection.scalar(queue)


def _to_review(batch_id: int | None) -> ColumnElement[bool]:
    return _TO_REVIEW & (jobs.c.batch_id == batch_id) if batch_id else _TO_REVIEW
