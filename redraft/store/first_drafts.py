"""Handing a first attempt that one batch paid for to the same job in another batch."""

from collections.abc import Collection
from decimal import Decimal

from sqlalchemy import ColumnElement, Connection, exists, func, insert, literal, select, update

from redraft.schemas.moves import End
from redraft.schemas.result import UNFINISHED, Reason, Status, Usage
from redraft.schemas.tables import jobs, reservations, steps
from redraft.store import blobs, states
from redraft.store.batches import Batch
from redraft.store.chunks import chunks
from redraft.store.comparisons import OWN_FAILURES
from redraft.store.database import AnyRow, Database
from redraft.store.locks import lock_batches

_COPIED = ("history", "attempts", "cost_usd", *Usage.model_fields)
_UNTOUCHED = (jobs.c.status == Status.QUEUED) & (jobs.c.step == 1)


def ids_by_match(db: Database, drafts: Batch, matches: Collection[str]) -> dict[str, str]:
    wanted = select(jobs.c.match, jobs.c.id).where(_listed(drafts, matches))
    with db.read() as connection:
        return dict(connection.execute(wanted).all())


def share(db: Database, drafts: Batch, batch: Batch, with_fallback: Collection[str] = ()) -> None:
    """Start each of the batch's untouched jobs where its ended twin in `drafts` stands.

    The job gets the twin's trace, usage and cost. The batch's own spending, which its cap is held to, does not grow.
    A refusal or too long a prompt is no end for the matches `with_fallback`, which have another model to ask. Those
    start by themselves.
    """
    with db.read() as connection:
        matches = connection.scalars(select(jobs.c.match).where(jobs.c.batch_id == batch.id, _UNTOUCHED)).all()
    for chunk in chunks(matches):
        with db.write() as connection:
            lock_batches(connection, [drafts.id, batch.id])
            untouched = select(jobs.c.match, jobs.c.id).where(_listed(batch, chunk))
            heirs = dict(connection.execute(untouched.where(_UNTOUCHED).order_by(jobs.c.id).with_for_update()).all())
            # Locked, so that pruning cannot free their blobs before the copies use them.
            twins = select(jobs).where(_listed(drafts, heirs), jobs.c.status.not_in(UNFINISHED)).order_by(jobs.c.id)
            for draft in connection.execute(twins.with_for_update()).all():
                if draft.reason not in OWN_FAILURES or draft.match not in with_fallback:
                    _copy(connection, draft, heirs[draft.match])
                    blobs.share(db, connection, draft.id, with_job=heirs[draft.match])


def drop_outdated(db: Database, drafts: Batch, batch: Batch) -> None:
    """Take out the copies of drafts that ended with no attempt and have been retried since, to be copied anew."""
    twin = jobs.alias("twin")
    went_on = exists().where(twin.c.batch_id == drafts.id, twin.c.match == jobs.c.match, twin.c.step > jobs.c.step)
    empty = (jobs.c.batch_id == batch.id) & (jobs.c.attempts == 0) & jobs.c.status.not_in(UNFINISHED)
    with db.write() as connection:
        lock_batches(connection, [batch.id])
        connection.execute(update(jobs).where(empty, went_on).values(position=None, match=None))


def _listed(batch: Batch, matches: Collection[str]) -> ColumnElement[bool]:
    return (jobs.c.batch_id == batch.id) & jobs.c.match.in_(matches) & states.IS_LISTED


def _copy(connection: Connection, draft: AnyRow, job_id: str) -> None:
    # A draft that only lacked attempts goes on: its last step, the decision to stop, is taken anew.
    goes_on = draft.reason == Reason.MAX_ATTEMPTS
    step = draft.step - goes_on
    columns = [column for column in steps.c if column.name != "job_id"]
    trace = select(literal(job_id), *columns).where(steps.c.job_id == draft.id, steps.c.number < step)
    connection.execute(insert(steps).from_select([steps.c.job_id, *columns], trace))

    unknown = connection.scalar(select(func.sum(reservations.c.usd)).where(reservations.c.job_id == draft.id))
    standing = {"step": step, "spent_usd": draft.spent_usd + (unknown or Decimal(0))}
    copied = {name: getattr(draft, name) for name in _COPIED}
    connection.execute(update(jobs).where(jobs.c.id == job_id), copied | standing)
    if not goes_on:
        states.finish(connection, {job_id: End(draft.status, draft.reason, draft.detail or "")})
